"""The linear and deep classifiers of `tf.contrib.learn`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
import tf_slim as slim
from tensorflow.compat import v1

from ....config import RunConfig
from ..column_layers import input_from_feature_columns, weighted_sum_from_feature_columns
from ..feature_columns import Column, Features, RealValuedColumn, real_valued_column
from ..wrapping_optimizers import clip_gradients_by_norm
from .estimator import Estimator, InputFn
from .keys import ModeKeys, PredictionKey, ProblemType
from .specs import Arrays, FeatureEngineering, ModelFnOps, Tensors

Optimizer: TypeAlias = v1.train.Optimizer | Callable[[], v1.train.Optimizer] | str | None
_LARGE_SLICE = 64 << 20


def infer_real_valued_columns_from_input(x: Arrays) -> list[RealValuedColumn]:
    """Describes the `x` of `fit`.

    Args:
        x: An array with a row for each example, or a dict of such arrays.

    Returns:
        A column for each array. That of a lone array has the empty name.
    """
    arrays = {key: np.asarray(x[key]) for key in x} if isinstance(x, dict) else {"": np.asarray(x)}
    return [
        real_valued_column(key, a[0].size, dtype=tf.as_dtype(a.dtype)) for key, a in arrays.items()
    ]


class _Classifier(Estimator):
    """What the two classifiers share: everything but the logits and the training step."""

    def __init__(
        self, scope: str, n_classes: int, weight_key: str | None, **arguments: Any
    ) -> None:
        if n_classes < 2:
            raise ValueError(f"`n_classes` must be 2 or more. Received: {n_classes}")
        self._scope, self._weight_key = scope, weight_key
        self._size = 1 if n_classes == 2 else n_classes
        super().__init__(self._model, **arguments)

    def predict(  # type: ignore[override]
        self,
        x: Arrays | None = None,
        input_fn: InputFn | None = None,
        batch_size: int | None = None,
        outputs: Sequence[str] | None = None,
        as_iterable: bool = True,
    ) -> Any:
        """Predicts classes, or the `outputs` that are named.

        Args:
            x: As for `Estimator.predict`.
            input_fn: As for `Estimator.predict`.
            batch_size: As for `Estimator.predict`.
            outputs: Some of `classes`, `probabilities`, `logits` and `logistic`.
            as_iterable: As for `Estimator.predict`.

        Returns:
            The classes, or dicts if `outputs` is given.
        """
        if outputs:
            return super().predict(x, input_fn, batch_size, outputs, as_iterable)
        return self.predict_classes(x, input_fn, batch_size, as_iterable)

    def predict_classes(
        self,
        x: Arrays | None = None,
        input_fn: InputFn | None = None,
        batch_size: int | None = None,
        as_iterable: bool = True,
    ) -> Any:
        """Predicts classes.

        Args:
            x: As for `Estimator.predict`.
            input_fn: As for `Estimator.predict`.
            batch_size: As for `Estimator.predict`.
            as_iterable: As for `Estimator.predict`.

        Returns:
            The likeliest class of each example.
        """
        return self._predict_one_output(PredictionKey.CLASSES, x, input_fn, batch_size, as_iterable)

    def predict_proba(
        self,
        x: Arrays | None = None,
        input_fn: InputFn | None = None,
        batch_size: int | None = None,
        as_iterable: bool = True,
    ) -> Any:
        """Predicts probabilities.

        Args:
            x: As for `Estimator.predict`.
            input_fn: As for `Estimator.predict`.
            batch_size: As for `Estimator.predict`.
            as_iterable: As for `Estimator.predict`.

        Returns:
            The probability of each class, for each example.
        """
        return self._predict_one_output(
            PredictionKey.PROBABILITIES, x, input_fn, batch_size, as_iterable
        )

    def _predict_one_output(
        self,
        key: str,
        x: Arrays | None,
        input_fn: InputFn | None,
        batch_size: int | None,
        as_iterable: bool,
    ) -> Any:
        found = super().predict(x, input_fn, batch_size, [key], as_iterable)
        return (example[key] for example in found) if as_iterable else found[key]

    def _logits(self, features: Features, mode: str) -> tf.Tensor:
        raise NotImplementedError

    def _train_op(self, loss: tf.Tensor) -> tf.Operation:
        raise NotImplementedError

    def _partitioner(self, min_slice_size: int = 256 << 10) -> Callable[..., list[int]]:
        return v1.min_max_variable_partitioner(self.config.num_ps_replicas, 0, min_slice_size)

    def _model(self, features: Tensors, labels: tf.Tensor, mode: str) -> ModelFnOps:
        features = features if isinstance(features, dict) else {"": features}
        is_binary = self._size == 1
        with v1.variable_scope(self._scope):
            logits = self._logits(features, mode)
            scores = tf.pad(logits, [[0, 0], [1, 0]]) if is_binary else logits
            predictions = {
                PredictionKey.LOGITS: logits,
                PredictionKey.PROBABILITIES: tf.nn.softmax(scores),
                PredictionKey.CLASSES: tf.argmax(scores, 1),
                **({PredictionKey.LOGISTIC: tf.sigmoid(logits)} if is_binary else {}),
            }
            if mode == ModeKeys.INFER:
                served: dict[str | None, Any] = {None: (ProblemType.CLASSIFICATION, predictions)}
                return ModelFnOps(mode, predictions, output_alternatives=served)
            labels = tf.reshape(labels, [-1])
            if is_binary:
                losses = tf.nn.sigmoid_cross_entropy_with_logits(
                    tf.cast(labels, tf.float32), logits[:, 0]
                )
            else:
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            weights = tf.ones_like(losses)
            if self._weight_key:
                weights = tf.reshape(tf.cast(features[self._weight_key], tf.float32), [-1])
            if mode == ModeKeys.EVAL:
                loss = tf.reduce_sum(losses * weights) / tf.reduce_sum(weights)
                return ModelFnOps(
                    mode, predictions, loss, None, _metrics(predictions, labels, weights)
                )
            loss = tf.reduce_mean(losses * weights)
            # The optimizer's variables are named after this scope.
            with v1.variable_scope("binary_logistic_head" if is_binary else "multi_class_head"):
                return ModelFnOps(mode, predictions, loss, self._train_op(loss))


def _metrics(
    predictions: dict[str, tf.Tensor], labels: tf.Tensor, weights: tf.Tensor
) -> dict[str, Any]:
    accuracy = v1.metrics.accuracy(labels, predictions[PredictionKey.CLASSES], weights)
    if PredictionKey.LOGISTIC not in predictions:
        return {"accuracy": accuracy}
    chance = predictions[PredictionKey.LOGISTIC][:, 0]
    label_mean = v1.metrics.mean(labels, weights)
    return {
        "accuracy": accuracy,
        "accuracy/baseline_label_mean": label_mean,
        "accuracy/threshold_0.500000_mean": v1.metrics.accuracy(labels, chance >= 0.5, weights),
        "auc": v1.metrics.auc(labels, chance, weights),
        "auc_precision_recall": v1.metrics.auc(labels, chance, weights, curve="PR"),
        "labels/actual_label_mean": label_mean,
        "labels/prediction_mean": v1.metrics.mean(chance, weights),
        "precision/positive_threshold_0.500000_mean": v1.metrics.precision(
            labels, chance > 0.5, weights
        ),
        "recall/positive_threshold_0.500000_mean": v1.metrics.recall(labels, chance > 0.5, weights),
    }


def _refuse(**arguments: object) -> None:
    if given := [name for name, value in arguments.items() if value]:
        raise NotImplementedError(f"`{given[0]}` is not provided. Use tf.estimator's classifiers.")


class LinearClassifier(_Classifier):
    """Logistic regression.

    Args:
        feature_columns: Real-valued and sparse columns of `tf.contrib.layers`.
        model_dir: As for `Estimator`.
        n_classes: The number of classes. Labels are their indexes.
        weight_column_name: The feature that holds each example's weight.
        optimizer: An optimizer, a function that makes one, or a name. The default is FTRL.
        gradient_clip_norm: The global norm to which gradients are cut.
        enable_centered_bias: Not supported.
        _joint_weight: Not supported.
        config: As for `Estimator`.
        feature_engineering_fn: As for `Estimator`.
        label_keys: Not supported.

    Raises:
        NotImplementedError: If an argument that is not supported is set.
    """

    def __init__(
        self,
        feature_columns: Iterable[Column],
        model_dir: str | None = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        optimizer: Optimizer = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        _joint_weight: bool = False,
        config: RunConfig | None = None,
        feature_engineering_fn: FeatureEngineering | None = None,
        label_keys: None = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, _joint_weight=_joint_weight)
        _refuse(label_keys=label_keys)
        self._columns = list(feature_columns)
        self._optimizer, self._clip_norm = optimizer or "Ftrl", gradient_clip_norm
        place = {"model_dir": model_dir, "config": config}
        super().__init__(
            "linear",
            n_classes,
            weight_column_name,
            feature_engineering_fn=feature_engineering_fn,
            **place,
        )

    def _logits(self, features: Features, mode: str) -> tf.Tensor:
        here = v1.get_variable_scope()
        with v1.variable_scope(here, partitioner=self._partitioner(_LARGE_SLICE)) as scope:
            return weighted_sum_from_feature_columns(
                features, self._columns, self._size, scope=scope
            )[0]

    def _train_op(self, loss: tf.Tensor) -> tf.Operation:
        optimizer = self._optimizer
        if isinstance(optimizer, str):
            optimizer = slim.OPTIMIZER_CLS_NAMES[optimizer](min(0.2, len(self._columns) ** -0.5))
        optimizer = optimizer() if callable(optimizer) else optimizer
        if self._clip_norm:
            optimizer = clip_gradients_by_norm(optimizer, self._clip_norm)
        return optimizer.minimize(loss, v1.train.get_global_step())


class DNNClassifier(_Classifier):
    """A network of fully connected layers.

    Args:
        hidden_units: The size of each hidden layer.
        feature_columns: Real-valued and embedding columns of `tf.contrib.layers`.
        model_dir: As for `Estimator`.
        n_classes: The number of classes. Labels are their indexes.
        weight_column_name: The feature that holds each example's weight.
        optimizer: An optimizer, a function that makes one, or a name. The default is Adagrad.
        activation_fn: The hidden layers' activation.
        dropout: The share of each hidden layer that training drops.
        gradient_clip_norm: The global norm to which gradients are cut.
        enable_centered_bias: Not supported.
        config: As for `Estimator`.
        feature_engineering_fn: As for `Estimator`.
        embedding_lr_multipliers: Not supported.
        input_layer_min_slice_size: The fewest bytes in a partition of an embedding table.
        label_keys: Not supported.

    Raises:
        NotImplementedError: If an argument that is not supported is set.
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Iterable[Column],
        model_dir: str | None = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        optimizer: Optimizer = None,
        activation_fn: Callable[[tf.Tensor], tf.Tensor] = tf.nn.relu,
        dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        config: RunConfig | None = None,
        feature_engineering_fn: FeatureEngineering | None = None,
        embedding_lr_multipliers: None = None,
        input_layer_min_slice_size: int | None = None,
        label_keys: None = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, label_keys=label_keys)
        _refuse(embedding_lr_multipliers=embedding_lr_multipliers)
        self._hidden_units, self._columns = hidden_units, list(feature_columns)
        self._activation, self._dropout = activation_fn, dropout
        self._optimizer, self._clip_norm = optimizer or "Adagrad", gradient_clip_norm
        self._min_slice_size = input_layer_min_slice_size or _LARGE_SLICE
        place = {"model_dir": model_dir, "config": config}
        super().__init__(
            "dnn",
            n_classes,
            weight_column_name,
            feature_engineering_fn=feature_engineering_fn,
            **place,
        )

    def _logits(self, features: Features, mode: str) -> tf.Tensor:
        tables = self._partitioner(self._min_slice_size)
        with v1.variable_scope("input_from_feature_columns", partitioner=tables) as scope:
            net = input_from_feature_columns(features, self._columns, scope=scope)
        with v1.variable_scope(v1.get_variable_scope(), partitioner=self._partitioner()):
            for index, units in enumerate(self._hidden_units):
                net = slim.fully_connected(
                    net, units, self._activation, scope=f"hiddenlayer_{index}"
                )
                if self._dropout and mode == ModeKeys.TRAIN:
                    net = tf.nn.dropout(net, self._dropout)
            return slim.fully_connected(net, self._size, None, scope="logits")

    def _train_op(self, loss: tf.Tensor) -> tf.Operation:
        optimizer = self._optimizer() if callable(self._optimizer) else self._optimizer
        step = v1.train.get_global_step()
        return slim.optimize_loss(
            loss, step, 0.05, optimizer, clip_gradients=self._clip_norm, name="dnn", summaries=[]
        )
