"""The `Head` interface, and the part of it that all the built-in heads share."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..spec import EstimatorSpec, ModeKeys
from . import checks, metrics, training
from .keys import MetricKeys

Tensors = dict[Any, tf.Tensor]
Losses = Sequence[Any] | None

_REDUCTIONS = {
    "auto": tf.compat.v1.losses.Reduction.SUM_OVER_BATCH_SIZE,
    training.SUM_OVER_BATCH_SIZE: tf.compat.v1.losses.Reduction.SUM_OVER_BATCH_SIZE,
    training.SUM: tf.compat.v1.losses.Reduction.SUM,
}


class Head(abc.ABC):
    """Turns logits into predictions, a loss, metrics and an `EstimatorSpec`.

        def model_fn(features, labels, mode):
            head = tf.estimator.MultiClassHead(n_classes=3)
            return head.create_estimator_spec(
                features, mode, network(features), labels, train_op_fn=minimize
            )

    A subclass defines the three properties, the four abstract methods and `create_estimator_spec`.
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
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Losses = None,
    ) -> tf.Tensor:
        """The scalar to minimize: the weighted, reduced loss plus `regularization_losses`."""

    @abc.abstractmethod
    def predictions(self, logits: Any, keys: Sequence[str] | None = None) -> Tensors:
        """The predictions named in `keys`, or all of them."""

    @abc.abstractmethod
    def metrics(self, regularization_losses: Losses = None) -> dict[str, Any]:
        """New metric objects by key, each with `update_state` and `result`."""

    @abc.abstractmethod
    def update_metrics(
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        mode: str | None = None,
        regularization_losses: Losses = None,
    ) -> dict[str, Any]:
        """Counts one batch in the objects that `metrics` made, and returns them."""

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: Callable | None = None,
        update_ops: Sequence[Any] | None = None,
        regularization_losses: Losses = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns in `mode`.

        To train, give either a Keras `optimizer` with its `trainable_variables`, or a
        `train_op_fn` from the loss to an op. `update_ops` run with each step.
        """
        for_tpu = getattr(self, "_create_tpu_estimator_spec", None)
        if for_tpu is None:
            raise NotImplementedError(f"{type(self).__name__} must define create_estimator_spec.")
        how = (optimizer, trainable_variables, train_op_fn, update_ops, regularization_losses)
        return for_tpu(features, mode, logits, labels, *how).as_estimator_spec()


class BuiltInHead(Head):
    """Builds the spec from the public methods, so that a subclass may override any of them."""

    @abc.abstractmethod
    def _export_outputs(self, features: Any, logits: Any, predictions: Tensors) -> dict[str, Any]:
        """The serving signatures by name."""

    def _summarize(self, features: Any, logits: Any, labels: Any, loss: Any, extra: Losses) -> None:
        training.summarize(self.name, loss, extra)

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: Callable | None = None,
        update_ops: Sequence[Any] | None = None,
        regularization_losses: Losses = None,
    ) -> EstimatorSpec:
        with tf.name_scope("head"):
            predictions = self.predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._export_outputs(features, logits, predictions)
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            extra: dict[str, Any] = {"regularization_losses": regularization_losses}
            loss = self.loss(labels=labels, logits=logits, features=features, mode=mode, **extra)
            if mode == ModeKeys.EVAL:
                measured = self.metrics(**extra)
                measured = self.update_metrics(measured, features, logits, labels, **extra)
                pairs = metrics.as_pairs(measured)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=pairs)
            self._summarize(features, logits, labels, loss, regularization_losses)
            step = training.train_op(
                loss, self.loss_reduction, optimizer, trainable_variables, train_op_fn, update_ops
            )
            return EstimatorSpec(mode, predictions, loss, step)


class Batch(NamedTuple):
    """A checked batch. The losses are not yet weighted or reduced."""

    logits: tf.Tensor
    labels: tf.Tensor
    losses: tf.Tensor
    weights: Any


class Measure(NamedTuple):
    """A metric of a head: how to make it, and what it counts of a batch and its predictions."""

    make: Callable[..., metrics.Metric]
    inputs: Callable[[Batch, Tensors], tuple]


class SingleHead(BuiltInHead):
    """A head with one objective. A subclass supplies the formulas."""

    _weights_per_logit = False
    _auc: type[metrics.AUC] = metrics.AUC

    def __init__(
        self,
        logits_dimension: int,
        weight_column: Any,
        loss_reduction: str,
        loss_fn: Callable | None,
        name: str | None,
    ) -> None:
        if loss_reduction not in _REDUCTIONS:
            raise ValueError(
                f"Invalid loss_reduction {loss_reduction!r}. Use 'sum_over_batch_size' or 'sum'."
            )
        checks.check_loss_fn(loss_fn)
        self._logits_dimension = logits_dimension
        self._weight_column = weight_column
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._loss_reduction

    @abc.abstractmethod
    def _labels(self, labels: Any, logits: tf.Tensor) -> tf.Tensor:
        """The labels as the loss and the metrics take them."""

    @abc.abstractmethod
    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """The unreduced losses, when there is no `loss_fn`."""

    @abc.abstractmethod
    def _predict(self, logits: tf.Tensor) -> Tensors:
        """Every prediction, from checked logits."""

    @abc.abstractmethod
    def _measures(self) -> dict[str, Measure]:
        """The metrics other than losses."""

    def _batch(self, features: Any, logits: Any, labels: Any) -> Batch:
        logits = checks.checked_logits(logits, self.logits_dimension)
        labels = self._labels(labels, logits)
        per_logit = self._weights_per_logit
        if self._loss_fn is None:
            losses = self._losses(labels, logits)
        else:
            width = self.logits_dimension if per_logit else 1
            losses = checks.custom_loss(self._loss_fn, labels, logits, features, width)
        weights = checks.example_weights(features, self._weight_column, logits, per_logit)
        return Batch(logits, labels, losses, weights)

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Losses = None,
    ) -> tf.Tensor:
        batch = self._batch(features, logits, labels)
        # This also tells the Estimator whether to sum or average the losses of replicas.
        loss = tf.compat.v1.losses.compute_weighted_loss(
            batch.losses,
            batch.weights,
            loss_collection=None,
            reduction=_REDUCTIONS[self.loss_reduction],
        )
        return training.regularized(loss, regularization_losses)

    def predictions(self, logits: Any, keys: Sequence[str] | None = None) -> Tensors:
        with tf.name_scope("predictions"):
            everything = self._predict(checks.checked_logits(logits, self.logits_dimension))
        if unknown := [key for key in keys or () if key not in everything]:
            raise ValueError(f"No prediction is called {unknown}. Choose from {list(everything)}.")
        return {key: everything[key] for key in keys or everything}

    def _all_measures(self, regularization_losses: Losses) -> dict[str, Measure]:
        measures = {MetricKeys.LOSS_MEAN: Measure(metrics.Mean, lambda b, _: (b.losses, b.weights))}
        if regularization_losses:
            measures[MetricKeys.LOSS_REGULARIZATION] = Measure(
                metrics.Mean, lambda *_: (tf.add_n(regularization_losses),)
            )
        measures |= self._measures()
        return {training.named(key, self.name): measure for key, measure in measures.items()}

    def metrics(self, regularization_losses: Losses = None) -> dict[str, Any]:
        measures = self._all_measures(regularization_losses)
        with tf.name_scope("metrics"):
            return {key: measure.make(name=key) for key, measure in measures.items()}

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        regularization_losses: Losses = None,
    ) -> dict[str, Any]:
        batch = self._batch(features, logits, labels)
        predictions = self.predictions(logits)
        for key, measure in self._all_measures(regularization_losses).items():
            eval_metrics[key].update_state(*measure.inputs(batch, predictions))
        return eval_metrics
