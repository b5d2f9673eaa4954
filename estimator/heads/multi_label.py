"""The head for examples that belong to any number of classes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from . import checks, measures, metrics
from .base import Batch, Measure, Tensors
from .classes import Classes
from .classification import ClassifierHead
from .keys import MetricKeys, PredictionKeys
from .training import SUM_OVER_BATCH_SIZE


class MultiLabelHead(ClassifierHead):
    """Any number of `n_classes` classes, by the mean of their sigmoid cross-entropies.

        head = tf.estimator.MultiLabelHead(n_classes=3, classes_for_class_based_metrics=[0])

    Labels are multi-hot integers of shape `[batch, ..., n_classes]`, or a `SparseTensor` of class
    ids or of strings of `label_vocabulary`.
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable | None = None,
        classes_for_class_based_metrics: Sequence[int | str] | None = None,
        name: str | None = None,
    ) -> None:
        n_classes = checks.checked_n_classes(n_classes)
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._classes = Classes(n_classes, label_vocabulary)
        self._thresholds = checks.checked_thresholds(thresholds)
        watched = () if classes_for_class_based_metrics is None else classes_for_class_based_metrics
        self._watched = [self._class_id(entry) for entry in watched]

    def _class_id(self, entry: int | str) -> int:
        names, ids = self._classes.vocabulary or (), range(self._classes.count)
        known: Sequence[Any] = names if isinstance(entry, str) else ids
        if entry not in known:
            raise ValueError(
                f"classes_for_class_based_metrics holds {entry!r}, which is neither a class id "
                f"below {self._classes.count} nor a string of label_vocabulary."
            )
        return known.index(entry)

    def _labels(self, labels: Any, logits: tf.Tensor) -> tf.Tensor:
        count = self._classes.count
        if isinstance(labels, tf.SparseTensor | tf.compat.v1.SparseTensorValue):
            labels = tf.SparseTensor.from_value(labels)
            named = labels.dtype == tf.string
            classes = self._classes if named else Classes(count, None)
            ids = labels.with_values(classes.ids(labels.values))
            labels = tf.cast(tf.sparse.to_indicator(ids, count), tf.int64)
        labels = checks.checked_labels(labels, logits, count)
        if labels.dtype == tf.string:
            raise ValueError("Give string labels as a SparseTensor. Dense ones must be multi-hot.")
        return checks.in_range(labels, 1, "dense labels are multi-hot")

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, tf.float32), logits)
        return tf.reduce_mean(losses, -1, keepdims=True)

    def _predict(self, logits: tf.Tensor) -> Tensors:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: tf.sigmoid(logits, name="probabilities"),
            PredictionKeys.CLASSES: self._classes.all_names(logits),
        }

    def _measures(self) -> dict[str, Measure]:
        found = measures.of_scores(PredictionKeys.PROBABILITIES, self._auc, self._thresholds)
        for index in self._watched:
            found |= self._class_measures(index)
        return found

    def _class_measures(self, index: int) -> dict[str, Measure]:
        def column(batch: Batch, made: Tensors) -> tuple:
            scores = made[PredictionKeys.PROBABILITIES]
            return batch.labels[..., index, None], scores[..., index, None], batch.weights

        vocabulary = self._classes.vocabulary
        name = vocabulary[index] if vocabulary else f"class{index}"
        mean = Measure(metrics.Mean, lambda batch, made: column(batch, made)[1:])
        return {
            MetricKeys.PROBABILITY_MEAN_AT_NAME % name: mean,
            MetricKeys.AUC_AT_NAME % name: Measure(partial(self._auc, "ROC"), column),
            MetricKeys.AUC_PR_AT_NAME % name: Measure(partial(self._auc, "PR"), column),
        }
