"""The `Head` interface, and the code that all the built-in heads share."""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from ..export import ExportOutput
from ..spec import EstimatorSpec, ModeKeys
from ..tpu import TPUEstimatorSpec
from . import checks, metrics, training
from .keys import MetricKeys
from .types import (
    Features,
    KerasOptimizer,
    Labels,
    Logits,
    LossFn,
    MetricOps,
    Metrics,
    Predictions,
    RegularizationLosses,
    TrainOp,
    TrainOpFn,
    WeightColumn,
)

_V1_REDUCTIONS = {
    "auto": tf.compat.v1.losses.Reduction.SUM_OVER_BATCH_SIZE,
    training.SUM_OVER_BATCH_SIZE: tf.compat.v1.losses.Reduction.SUM_OVER_BATCH_SIZE,
    training.SUM: tf.compat.v1.losses.Reduction.SUM,
}


class Head(abc.ABC):
    """Turns a model's logits into predictions, a loss, metrics and an `EstimatorSpec`.

    Give a head to `DNNEstimator` or `LinearEstimator`, or use it in a `model_fn` of your own. To
    write a new kind of head, define the three properties, the four abstract methods and
    `create_estimator_spec`.

    Example:
        def model_fn(features, labels, mode):
            head = tf.estimator.MultiClassHead(n_classes=3)
            return head.create_estimator_spec(
                features, mode, network(features), labels, train_op_fn=minimize
            )
    """

    @property
    @abc.abstractmethod
    def name(self) -> str | None:
        """The suffix of this head's metric keys and summary tags."""

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int:
        """The size of the last axis of the logits."""

    @property
    @abc.abstractmethod
    def loss_reduction(self) -> str:
        """How the losses of a batch become one: `"sum_over_batch_size"` or `"sum"`."""

    @abc.abstractmethod
    def loss(
        self,
        labels: Labels,
        logits: Logits,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> tf.Tensor:
        """Computes the loss that training minimizes.

        Args:
            labels: The labels of a batch, in the form that the head's class describes.
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            features: The features of the batch. They are needed if the head has a `weight_column`,
                or a `loss_fn` that takes them.
            mode: One of `ModeKeys`. The built-in heads ignore it.
            regularization_losses: Scalars to add to the loss.

        Returns:
            A scalar: the weighted and reduced loss, plus `regularization_losses`.

        Raises:
            ValueError: The logits, labels or weights have the wrong shape, type or range. In a
                graph, bad values raise `InvalidArgumentError` when the graph runs.
        """

    @abc.abstractmethod
    def predictions(self, logits: Logits, keys: Sequence[str] | None = None) -> Predictions:
        """Computes the predictions.

        Args:
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            keys: The predictions to return. By default, all of them.

        Returns:
            A dict of tensors. The head's class lists its keys.

        Raises:
            ValueError: `logits` has the wrong shape, or `keys` names an unknown prediction.
        """

    @abc.abstractmethod
    def metrics(self, regularization_losses: RegularizationLosses = None) -> Metrics:
        """Creates the head's metrics, which `update_metrics` then feeds.

        Args:
            regularization_losses: If there are any, a metric for their sum is included.

        Returns:
            New metric objects by key. Each has the methods `update_state` and `result`.
        """

    @abc.abstractmethod
    def update_metrics(
        self,
        eval_metrics: Metrics,
        features: Features,
        logits: Logits,
        labels: Labels,
        mode: str | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> Metrics:
        """Adds one batch to the head's metrics.

        Args:
            eval_metrics: What `metrics` returned.
            features: The features of the batch.
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            labels: The labels of the batch.
            mode: One of `ModeKeys`. The built-in heads do not take this argument.
            regularization_losses: The scalars that were given to `metrics`.

        Returns:
            `eval_metrics`.
        """

    def create_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: Logits,
        labels: Labels | None = None,
        optimizer: KerasOptimizer | None = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: TrainOpFn | None = None,
        update_ops: Sequence[TrainOp] | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> EstimatorSpec:
        """Builds what a `model_fn` returns.

        To train, give either `optimizer` and `trainable_variables`, or `train_op_fn`.

        Args:
            features: The features of the batch.
            mode: One of `ModeKeys`.
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            labels: The labels of the batch. They are needed to train and to evaluate.
            optimizer: A Keras optimizer. For it to advance the global step, first set its
                `iterations` to `tf.compat.v1.train.get_global_step()`.
            trainable_variables: The variables that `optimizer` trains.
            train_op_fn: A function that takes the loss and returns the op for one training step.
            update_ops: More ops to run with each training step, such as batch normalization's.
            regularization_losses: Scalars to add to the loss.

        Returns:
            An `EstimatorSpec` with the predictions, and what `mode` needs of the loss, metrics,
            train op and serving signatures.

        Raises:
            ValueError: `labels` are missing, a tensor has the wrong shape, or training was given
                both or neither of `optimizer` and `train_op_fn`.
            NotImplementedError: A subclass defines neither this method nor
                `_create_tpu_estimator_spec`.
        """
        create_tpu_spec = getattr(self, "_create_tpu_estimator_spec", None)
        if create_tpu_spec is None:
            raise NotImplementedError(f"{type(self).__name__} must define create_estimator_spec.")
        tpu_spec = create_tpu_spec(
            features,
            mode,
            logits,
            labels,
            optimizer,
            trainable_variables,
            train_op_fn,
            update_ops,
            regularization_losses,
        )
        return tpu_spec.as_estimator_spec()


class BuiltInHead(Head):
    """Builds the spec from the public methods, so that a subclass may override any of them."""

    def _create_tpu_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: Logits,
        labels: Labels | None = None,
        optimizer: KerasOptimizer | None = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: TrainOpFn | None = None,
        update_ops: Sequence[TrainOp] | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> TPUEstimatorSpec:
        """Does the work of `create_estimator_spec`. Other packages override it by this name."""
        with tf.name_scope("head"):
            predictions = self.predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._export_outputs(features, logits, predictions)
                return TPUEstimatorSpec(mode, predictions, export_outputs=outputs)

            batch = {
                "features": features,
                "logits": logits,
                "labels": labels,
                "regularization_losses": regularization_losses,
            }
            loss = self.loss(mode=mode, **batch)  # type: ignore[arg-type]
            if mode == ModeKeys.EVAL:
                eval_metrics = (self._metric_ops, batch)
                return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=eval_metrics)

            self._add_summaries(features, logits, labels, loss, regularization_losses)
            train_op = training.create_train_op(
                loss, self.loss_reduction, optimizer, trainable_variables, train_op_fn, update_ops
            )
            return TPUEstimatorSpec(mode, predictions, loss, train_op)

    def _metric_ops(
        self,
        features: Features,
        logits: Logits,
        labels: Labels,
        regularization_losses: RegularizationLosses,
    ) -> MetricOps:
        with tf.name_scope("head"):
            created = self.metrics(regularization_losses=regularization_losses)
            updated = self.update_metrics(
                created, features, logits, labels, regularization_losses=regularization_losses
            )
            return metrics.as_metric_ops(updated)

    def _add_summaries(
        self,
        features: Features,
        logits: Logits,
        labels: Labels,
        loss: tf.Tensor,
        regularization_losses: RegularizationLosses,
    ) -> None:
        training.add_loss_summaries(self._summary_key, loss, regularization_losses)

    def _summary_key(self, key: str) -> str:
        return training.summary_key(self.name, key)

    @abc.abstractmethod
    def _export_outputs(
        self, features: Features, logits: Logits, predictions: Predictions
    ) -> dict[str, ExportOutput]:
        """Returns the serving signatures by name."""


class Batch(NamedTuple):
    """The checked tensors of one batch. The losses are not yet weighted or reduced."""

    logits: tf.Tensor
    labels: tf.Tensor
    losses: tf.Tensor
    weights: tf.Tensor | float


class MetricDefinition(NamedTuple):
    """How to create one metric of a head, and how to pick the arguments of its `update_state`."""

    create: Callable[..., metrics.Metric]
    select_inputs: Callable[[Batch, Predictions], tuple]


class SingleHead(BuiltInHead):
    """A head with one objective. A subclass supplies the formulas, in four abstract methods."""

    # Whether the weights and losses may have one value for each logit, not just for each example.
    _weights_per_logit = False
    _auc: type[metrics.AUC] = metrics.AUC

    def __init__(
        self,
        logits_dimension: int,
        weight_column: WeightColumn,
        loss_reduction: str,
        loss_fn: LossFn | None,
        name: str | None,
    ) -> None:
        if loss_reduction not in _V1_REDUCTIONS:
            raise ValueError(
                f"Invalid loss_reduction {loss_reduction!r}. Use 'sum_over_batch_size' or 'sum'."
            )
        checks.check_loss_fn(loss_fn)
        self._logits_dimension = logits_dimension
        self._weight_column = weight_column
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name

    @abc.abstractmethod
    def _processed_labels(self, logits: tf.Tensor, labels: Labels) -> tf.Tensor:
        """Checks the labels, and converts them to what the loss and the metrics take."""

    @abc.abstractmethod
    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Returns the unreduced losses. It is used when there is no `loss_fn`."""

    @abc.abstractmethod
    def _all_predictions(self, logits: tf.Tensor) -> Predictions:
        """Returns every prediction, from logits that have been checked."""

    @abc.abstractmethod
    def _own_metrics(self) -> dict[str, MetricDefinition]:
        """Describes the metrics of this kind of head, apart from the losses."""

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._loss_reduction

    def loss(
        self,
        labels: Labels,
        logits: Logits,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> tf.Tensor:
        batch = self._checked_batch(features, logits, labels)
        # This call also records the reduction on the graph, which tells the Estimator whether to
        # sum or to average the losses of several replicas.
        loss = tf.compat.v1.losses.compute_weighted_loss(
            batch.losses,
            batch.weights,
            loss_collection=None,
            reduction=_V1_REDUCTIONS[self.loss_reduction],
        )
        return training.add_regularization(loss, regularization_losses)

    def predictions(self, logits: Logits, keys: Sequence[str] | None = None) -> Predictions:
        with tf.name_scope("predictions"):
            available = self._all_predictions(checks.checked_logits(logits, self.logits_dimension))
        if unknown := [key for key in keys or () if key not in available]:
            raise ValueError(
                f"keys holds {unknown}, but this head has no such prediction. Choose from "
                f"{list(available)}."
            )
        return {key: available[key] for key in keys or available}

    def metrics(self, regularization_losses: RegularizationLosses = None) -> Metrics:
        definitions = self._metric_definitions(regularization_losses)
        with tf.name_scope("metrics"):
            return {key: definition.create(name=key) for key, definition in definitions.items()}

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: Metrics,
        features: Features,
        logits: Logits,
        labels: Labels,
        regularization_losses: RegularizationLosses = None,
    ) -> Metrics:
        """Adds one batch to the head's metrics.

        Args:
            eval_metrics: What `metrics` returned.
            features: The features of the batch.
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            labels: The labels of the batch.
            regularization_losses: The scalars that were given to `metrics`.

        Returns:
            `eval_metrics`.
        """
        batch = self._checked_batch(features, logits, labels)
        predictions = self.predictions(logits)
        for key, definition in self._metric_definitions(regularization_losses).items():
            eval_metrics[key].update_state(*definition.select_inputs(batch, predictions))
        return eval_metrics

    def _checked_batch(self, features: Features | None, logits: Logits, labels: Labels) -> Batch:
        logits = checks.checked_logits(logits, self.logits_dimension)
        labels = self._processed_labels(logits, labels)
        return Batch(logits, labels, *self._unweighted_loss_and_weights(logits, labels, features))

    def _unweighted_loss_and_weights(
        self, logits: tf.Tensor, labels: tf.Tensor, features: Features | None
    ) -> tuple[tf.Tensor, tf.Tensor | float]:
        per_logit = self._weights_per_logit
        if self._loss_fn is None:
            losses = self._default_loss(labels, logits)
        else:
            width = self.logits_dimension if per_logit else 1
            losses = checks.call_loss_fn(self._loss_fn, labels, logits, features, width)
        return losses, checks.example_weights(features, self._weight_column, logits, per_logit)

    def _metric_definitions(
        self, regularization_losses: RegularizationLosses
    ) -> dict[str, MetricDefinition]:
        """Describes every metric of the head, under the key that `evaluate` reports it by."""
        definitions = {
            MetricKeys.LOSS_MEAN: MetricDefinition(
                metrics.Mean, lambda batch, _: (batch.losses, batch.weights)
            )
        }
        if regularization_losses:
            definitions[MetricKeys.LOSS_REGULARIZATION] = MetricDefinition(
                metrics.Mean, lambda *_: (tf.add_n(regularization_losses),)
            )
        definitions |= self._own_metrics()
        return {self._summary_key(key): definition for key, definition in definitions.items()}
