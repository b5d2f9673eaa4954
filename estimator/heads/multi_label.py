"""The head for examples that belong to any number of classes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from . import checks, metric_definitions, metrics
from .base import Batch, MetricDefinition
from .classes import Classes
from .classification import ClassifierHead
from .keys import MetricKeys, PredictionKeys
from .training import SUM_OVER_BATCH_SIZE
from .types import Labels, LossFn, Predictions, WeightColumn


class MultiLabelHead(ClassifierHead):
    """Decides for each class whether it applies. The loss is their mean sigmoid cross-entropy.

    Logits have the shape `[batch, ..., n_classes]`. Labels are multi-hot integers of that shape, or
    a `SparseTensor` of class ids or of strings of `label_vocabulary`.

    The predictions are `logits`, `probabilities` and `classes`, which names every class. The
    metrics are `average_loss`, `auc` and `auc_precision_recall`.

    Args:
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        thresholds: Probabilities at which to also report accuracy, precision and recall, under keys
            such as `recall/positive_threshold_0.9`.
        label_vocabulary: The name of each class, if the labels are strings.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        loss_fn: Replaces the cross-entropy. It takes multi-hot `labels`, `logits` and optionally
            `features`, and returns unreduced losses of shape `[batch, ..., 1]`.
        classes_for_class_based_metrics: The ids or names of classes for which to report
            `probability_mean`, `auc` and `auc_precision_recall` separately.
        name: A suffix for the metric keys and summary tags, as in `average_loss/<name>`.

    Raises:
        ValueError: `n_classes` is below 2, a threshold is not between 0 and 1, `label_vocabulary`
            does not name each class, `loss_reduction` or a class is unknown, or `loss_fn` takes
            other arguments.

    Example:
        head = tf.estimator.MultiLabelHead(n_classes=3, classes_for_class_based_metrics=[0])
        model = tf.estimator.DNNEstimator(head, [32], columns)
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn | None = None,
        classes_for_class_based_metrics: Sequence[int | str] | None = None,
        name: str | None = None,
    ) -> None:
        n_classes = checks.checked_n_classes(n_classes)
        if tf.is_tensor(n_classes):
            raise ValueError(f"n_classes must be known when the graph is built. Got {n_classes}.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(Classes(n_classes, label_vocabulary))
        self._thresholds = checks.checked_thresholds(thresholds)
        chosen = () if classes_for_class_based_metrics is None else classes_for_class_based_metrics
        self._classes_for_class_based_metrics = [self._class_id(entry) for entry in chosen]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_watched" in state:  # The attribute's name in pickles of format version 1.
            self._classes_for_class_based_metrics = state["_watched"]

    def _class_id(self, id_or_name: int | str) -> int:
        names, ids = self._classes.vocabulary or (), range(self._classes.count)
        known: Sequence[int | str] = names if isinstance(id_or_name, str) else ids
        if id_or_name not in known:
            raise ValueError(
                f"classes_for_class_based_metrics holds {id_or_name!r}, which is neither a class "
                f"id below {self._classes.count} nor a string of label_vocabulary."
            )
        return known.index(id_or_name)

    def _processed_labels(self, logits: tf.Tensor, labels: Labels) -> tf.Tensor:
        if isinstance(labels, tf.SparseTensor | tf.compat.v1.SparseTensorValue):
            labels = self._multi_hot(tf.SparseTensor.from_value(labels))
        dense = checks.checked_labels(labels, logits, self._classes.count)
        if dense.dtype == tf.string:
            raise ValueError("Give string labels as a SparseTensor. Dense ones must be multi-hot.")
        return checks.labels_in_range(dense, 1, "dense labels are multi-hot")

    def _multi_hot(self, labels: tf.SparseTensor) -> tf.Tensor:
        count = self._classes.count
        # Sparse labels may be ids even if the head has a vocabulary.
        classes = self._classes if labels.dtype == tf.string else Classes(count, None)
        ids = labels.with_values(classes.ids(labels.values))
        return tf.cast(tf.sparse.to_indicator(ids, count), tf.int64)

    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, tf.float32), logits)
        return tf.reduce_mean(losses, -1, keepdims=True)

    def _all_predictions(self, logits: tf.Tensor) -> Predictions:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: tf.sigmoid(logits, name="probabilities"),
            PredictionKeys.CLASSES: self._classes.all_names(logits),
        }

    def _own_metrics(self) -> dict[str, MetricDefinition]:
        definitions = metric_definitions.for_probabilities(
            PredictionKeys.PROBABILITIES, self._auc, self._thresholds
        )
        for class_id in self._classes_for_class_based_metrics:
            definitions |= self._metrics_of_class(class_id)
        return definitions

    def _metrics_of_class(self, class_id: int) -> dict[str, MetricDefinition]:
        def scores(batch: Batch, predictions: Predictions) -> tuple:
            return predictions[PredictionKeys.PROBABILITIES][..., class_id, None], batch.weights

        def labels_and_scores(batch: Batch, predictions: Predictions) -> tuple:
            return batch.labels[..., class_id, None], *scores(batch, predictions)

        vocabulary = self._classes.vocabulary
        name = vocabulary[class_id] if vocabulary else f"class{class_id}"
        roc, precision_recall = partial(self._auc, "ROC"), partial(self._auc, "PR")
        return {
            MetricKeys.PROBABILITY_MEAN_AT_NAME % name: MetricDefinition(metrics.Mean, scores),
            MetricKeys.AUC_AT_NAME % name: MetricDefinition(roc, labels_and_scores),
            MetricKeys.AUC_PR_AT_NAME % name: MetricDefinition(precision_recall, labels_and_scores),
        }
