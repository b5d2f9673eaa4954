"""Streaming metrics in plain ops, with the interface and the formulas of Keras 2's.

Each metric is one variable of running sums, and a formula over them. Under a strategy, a replica
adds to its own copy of the variable, and `result` reads the sum of all the copies.
"""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from .checks import require
from .types import MetricOps, Metrics, TensorLike

_divide = tf.math.divide_no_nan


class Metric(abc.ABC):
    """A quantity measured over many batches, eagerly or in a graph.

    Example:
        mean = Mean()
        mean.update_state([1.0, 3.0])
        mean.result()  # 2.0
    """

    def __init__(self, shape: Sequence[int], name: str | None) -> None:
        self.name = name
        self.updates: list[tf.Tensor] = []
        keys = tf.compat.v1.GraphKeys
        with tf.init_scope():
            self._sums = tf.compat.v1.Variable(
                lambda: tf.zeros(shape, tf.float64),
                name="metric_sums",
                trainable=False,
                use_resource=True,
                collections=[keys.LOCAL_VARIABLES, keys.METRIC_VARIABLES],
                synchronization=tf.VariableSynchronization.ON_READ,
                aggregation=tf.VariableAggregation.SUM,
            )

    @property
    def variables(self) -> list[tf.Variable]:
        return [self._sums]

    def __call__(self, *args: TensorLike, **kwargs: TensorLike) -> tf.Tensor:
        return self.update_state(*args, **kwargs)

    @abc.abstractmethod
    def update_state(self, *args: TensorLike, **kwargs: TensorLike) -> tf.Tensor:
        """Counts a batch, and returns this replica's value after it."""

    def result(self) -> tf.Tensor:
        """The value over everything that any replica has seen."""

        def read_all_replicas(strategy: tf.distribute.Strategy) -> tf.Tensor:
            return self._value(strategy.extended.read_var(self._sums))

        if replica := tf.distribute.get_replica_context():
            return replica.merge_call(read_all_replicas)
        return read_all_replicas(tf.distribute.get_strategy())

    def reset_state(self) -> None:
        """Forgets every batch seen so far."""
        self._sums.assign(tf.zeros(self._sums.shape, tf.float64))

    reset_states = reset_state

    def _add(self, sums: tf.Tensor) -> tf.Tensor:
        update = self._value(tf.convert_to_tensor(self._sums.assign_add(sums)))
        if not tf.compat.v1.executing_eagerly_outside_functions():
            self.updates.append(update)
        return update

    def _value(self, sums: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._formula(sums), tf.float32)

    @abc.abstractmethod
    def _formula(self, sums: tf.Tensor) -> tf.Tensor:
        """Computes the metric's value from the running sums."""


def _broadcast_weights(values: tf.Tensor, weights: TensorLike | None) -> tf.Tensor:
    weights = tf.cast(1.0 if weights is None else weights, tf.float64)
    if weights.shape.rank and values.shape.rank == weights.shape.rank + 1:
        weights = weights[..., None]
    return tf.broadcast_to(weights, tf.shape(values))


class Mean(Metric):
    """The weighted mean of some values."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__([2], name)

    def update_state(
        self, values: TensorLike, sample_weight: TensorLike | None = None
    ) -> tf.Tensor:
        values = tf.cast(values, tf.float64)
        weights = _broadcast_weights(values, sample_weight)
        return self._add(tf.stack([tf.reduce_sum(values * weights), tf.reduce_sum(weights)]))

    def _formula(self, sums: tf.Tensor) -> tf.Tensor:
        return _divide(sums[0], sums[1])


class MajorityShare(Mean):
    """The accuracy of always predicting the commoner of the labels 0 and 1."""

    def _formula(self, sums: tf.Tensor) -> tf.Tensor:
        return _divide(tf.maximum(sums[0], sums[1] - sums[0]), sums[1])


class Accuracy(Mean):
    """The share of predictions that equal their label, once cut at `threshold` if there is one."""

    def __init__(self, threshold: float | None = None, name: str | None = None) -> None:
        super().__init__(name)
        self._threshold = threshold

    def update_state(  # type: ignore[override]
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> tf.Tensor:
        if self._threshold is not None:
            y_pred = tf.cast(y_pred, tf.float32) > self._threshold
        right = tf.equal(tf.cast(y_true, tf.float64), tf.cast(y_pred, tf.float64))
        return super().update_state(right, sample_weight)


class _Counts(NamedTuple):
    """Weighted counts of examples. The first two have an entry for each threshold."""

    true_positives: tf.Tensor
    false_positives: tf.Tensor
    positives: tf.Tensor
    negatives: tf.Tensor


class _Confusion(Metric):
    """The base of the metrics that are computed from a confusion matrix at some thresholds.

    The sums are two histograms of the scores, one for the negative examples and one for the
    positive ones, with the thresholds as the edges of the bins.
    """

    def __init__(self, thresholds: Sequence[float], name: str | None) -> None:
        self._thresholds = thresholds
        super().__init__([2, len(thresholds) + 1], name)

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> tf.Tensor:
        scores = tf.cast(y_pred, tf.float32)
        weights = tf.reshape(_broadcast_weights(scores, sample_weight), [-1])
        # A score of NaN is below every threshold.
        scores = tf.where(tf.math.is_nan(scores), -1.0, tf.clip_by_value(scores, 0, 1))
        bins = tf.searchsorted(tf.constant(self._thresholds, tf.float32), tf.reshape(scores, [-1]))
        rows = tf.cast(tf.cast(tf.reshape(y_true, [-1]), tf.bool), tf.int32)
        return self._add(tf.scatter_nd(tf.stack([rows, bins], 1), weights, self._sums.shape))

    def _formula(self, sums: tf.Tensor) -> tf.Tensor:
        # Entry i counts the examples in bin i or above, so entry 0 is the total.
        negatives, positives = tf.unstack(tf.cumsum(sums, axis=1, reverse=True))
        return self._score(_Counts(positives[1:], negatives[1:], positives[0], negatives[0]))

    @abc.abstractmethod
    def _score(self, counts: _Counts) -> tf.Tensor:
        """Computes the metric's value from the counts."""


class Precision(_Confusion):
    """The share of the examples scored above `threshold` that are positive."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__([threshold], name)

    def _score(self, counts: _Counts) -> tf.Tensor:
        return _divide(counts.true_positives, counts.true_positives + counts.false_positives)[0]


class Recall(_Confusion):
    """The share of the positive examples that are scored above `threshold`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__([threshold], name)

    def _score(self, counts: _Counts) -> tf.Tensor:
        return _divide(counts.true_positives, counts.positives)[0]


def _trapezoid_area(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum((x[:-1] - x[1:]) * (y[:-1] + y[1:])) / 2


class AUC(_Confusion):
    """The area under the `"ROC"` or the precision-recall (`"PR"`) curve, at 200 thresholds."""

    def __init__(self, curve: str = "ROC", name: str | None = None) -> None:
        super().__init__([-1e-7, *(step / 199 for step in range(1, 199)), 1 + 1e-7], name)
        self._curve = curve

    def _score(self, counts: _Counts) -> tf.Tensor:
        tp, fp, positives, negatives = counts
        if self._curve == "ROC":
            return _trapezoid_area(_divide(fp, negatives), _divide(tp, positives))
        # Between two thresholds, the counts vary linearly but precision does not (Davis and
        # Goadrich, 2006). If n examples are predicted positive, then tp = slope * n + offset, and
        # the area is the integral of the precision tp / n over the recall.
        predicted = tp + fp
        gained = tp[:-1] - tp[1:]
        slope = _divide(gained, predicted[:-1] - predicted[1:])
        offset = tp[1:] - slope * predicted[1:]
        growth = tf.where(predicted[1:] > 0, _divide(predicted[:-1], predicted[1:]), 1)
        return _divide(tf.reduce_sum(slope * (gained + offset * tf.math.log(growth))), positives)


class TrapezoidAUC(AUC):
    """`AUC` as `tf.compat.v1.metrics.auc` has it: smoothed rates, joined by straight lines."""

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> tf.Tensor:
        in_range = tf.reduce_all((y_pred >= 0) & (y_pred <= 1))
        y_pred = require(y_pred, in_range, "Probabilities must lie in [0, 1]. Are the logits NaN?")
        return super().update_state(y_true, y_pred, sample_weight)

    def _score(self, counts: _Counts) -> tf.Tensor:
        tp, fp, positives, negatives = counts
        smoothing = 1e-6
        recall = (tp + smoothing) / (positives + smoothing)
        if self._curve == "ROC":
            return _trapezoid_area(fp / (negatives + smoothing), recall)
        return _trapezoid_area(recall, (tp + smoothing) / (tp + fp + smoothing))


def as_metric_ops(metrics: Metrics) -> MetricOps:
    """Turns the metrics of this module into `(value, update)` pairs, and leaves any other kind."""
    return {
        key: (metric.result(), _update_op(metric)) if isinstance(metric, Metric) else metric
        for key, metric in metrics.items()
    }


def _update_op(metric: Metric) -> tf.Tensor | tf.Operation:
    if not metric.updates:
        raise ValueError(
            f"The metric {metric.name!r} was given nothing to measure. A head's update_metrics "
            "must update everything that its metrics method returns."
        )
    return metric.updates[0] if len(metric.updates) == 1 else tf.group(metric.updates)
