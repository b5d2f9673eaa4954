"""Streaming metrics in plain ops, with the interface and the formulas of Keras 2's.

Each is one variable of running sums and a formula over them. A replica adds to its own copy, and
`result` reads the sum of all the copies.
"""

import abc
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .checks import require

_divide = tf.math.divide_no_nan


class Metric(abc.ABC):
    """A quantity measured over many batches, eagerly or in a graph.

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

    def __call__(self, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self.update_state(*args, **kwargs)

    @abc.abstractmethod
    def update_state(self, *args: Any, **kwargs: Any) -> tf.Tensor:
        """Counts a batch, and returns this replica's value after it."""

    def result(self) -> tf.Tensor:
        """The value over everything that any replica has seen."""

        def across(strategy: tf.distribute.Strategy) -> tf.Tensor:
            return self._value(strategy.extended.read_var(self._sums))

        if replica := tf.distribute.get_replica_context():
            return replica.merge_call(across)
        return across(tf.distribute.get_strategy())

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
    def _formula(self, sums: tf.Tensor) -> tf.Tensor: ...


def _weights_for(values: tf.Tensor, weights: Any) -> tf.Tensor:
    weights = tf.cast(1.0 if weights is None else weights, tf.float64)
    if weights.shape.rank and values.shape.rank == weights.shape.rank + 1:
        weights = weights[..., None]
    return tf.broadcast_to(weights, tf.shape(values))


class Mean(Metric):
    """The weighted mean of some values."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__([2], name)

    def update_state(self, values: Any, sample_weight: Any = None) -> tf.Tensor:
        values = tf.cast(values, tf.float64)
        weights = _weights_for(values, sample_weight)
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
        self, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> tf.Tensor:
        if self._threshold is not None:
            y_pred = tf.cast(y_pred, tf.float32) > self._threshold
        right = tf.equal(tf.cast(y_true, tf.float64), tf.cast(y_pred, tf.float64))
        return super().update_state(right, sample_weight)


class _Confusion(Metric):
    """Sums the weight of negative and of positive examples between each two thresholds."""

    def __init__(self, thresholds: Sequence[float], name: str | None) -> None:
        self._thresholds = thresholds
        super().__init__([2, len(thresholds) + 1], name)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        scores = tf.cast(y_pred, tf.float32)
        weights = tf.reshape(_weights_for(scores, sample_weight), [-1])
        # A score of NaN is below every threshold.
        scores = tf.where(tf.math.is_nan(scores), -1.0, tf.clip_by_value(scores, 0, 1))
        bins = tf.searchsorted(tf.constant(self._thresholds, tf.float32), tf.reshape(scores, [-1]))
        rows = tf.cast(tf.cast(tf.reshape(y_true, [-1]), tf.bool), tf.int32)
        return self._add(tf.scatter_nd(tf.stack([rows, bins], 1), weights, self._sums.shape))

    def _formula(self, sums: tf.Tensor) -> tf.Tensor:
        false, true = tf.unstack(tf.cumsum(sums, axis=1, reverse=True))
        return self._score(true[1:], false[1:], positives=true[0], negatives=false[0])

    @abc.abstractmethod
    def _score(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> tf.Tensor:
        """The value, from the true and false positives at each threshold."""


class Precision(_Confusion):
    """The share of the examples scored above `threshold` that are positive."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__([threshold], name)

    def _score(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> tf.Tensor:
        return _divide(tp, tp + fp)[0]


class Recall(_Confusion):
    """The share of the positive examples that are scored above `threshold`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__([threshold], name)

    def _score(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> tf.Tensor:
        return _divide(tp, positives)[0]


def _area(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum((x[:-1] - x[1:]) * (y[:-1] + y[1:])) / 2


class AUC(_Confusion):
    """The area under the `"ROC"` or the precision-recall (`"PR"`) curve, at 200 thresholds."""

    def __init__(self, curve: str = "ROC", name: str | None = None) -> None:
        super().__init__([-1e-7, *(step / 199 for step in range(1, 199)), 1 + 1e-7], name)
        self._curve = curve

    def _score(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> tf.Tensor:
        if self._curve == "ROC":
            return _area(_divide(fp, negatives), _divide(tp, positives))
        # Between thresholds it is the counts that vary linearly, not precision (Davis and
        # Goadrich, 2006): with tp = slope * n + offset, integrate tp / n over the n chosen.
        chosen = tp + fp
        gained = tp[:-1] - tp[1:]
        slope = _divide(gained, chosen[:-1] - chosen[1:])
        offset = tp[1:] - slope * chosen[1:]
        growth = tf.where(chosen[1:] > 0, _divide(chosen[:-1], chosen[1:]), 1)
        return _divide(tf.reduce_sum(slope * (gained + offset * tf.math.log(growth))), positives)


class TrapezoidAUC(AUC):
    """`AUC` as `tf.compat.v1.metrics.auc` has it: smoothed rates, joined by straight lines."""

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        in_range = tf.reduce_all((y_pred >= 0) & (y_pred <= 1))
        y_pred = require(y_pred, in_range, "Probabilities must lie in [0, 1]. Are the logits NaN?")
        return super().update_state(y_true, y_pred, sample_weight)

    def _score(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> tf.Tensor:
        smoothing = 1e-6
        recall = (tp + smoothing) / (positives + smoothing)
        if self._curve == "ROC":
            return _area(fp / (negatives + smoothing), recall)
        return _area(recall, (tp + smoothing) / (tp + fp + smoothing))


def as_pairs(metrics: dict[str, Any]) -> dict[str, Any]:
    """Turns the metrics of this module into `(value, update)` pairs, and leaves any other kind."""
    return {
        key: (metric.result(), _one_update(metric)) if isinstance(metric, Metric) else metric
        for key, metric in metrics.items()
    }


def _one_update(metric: Metric) -> tf.Tensor | tf.Operation:
    if not metric.updates:
        raise ValueError(
            f"The metric {metric.name!r} was given nothing to measure. A head's update_metrics "
            "must update everything that its metrics method returns."
        )
    return metric.updates[0] if len(metric.updates) == 1 else tf.group(metric.updates)
