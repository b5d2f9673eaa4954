"""Heads for examples that each belong to one class."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..export import ExportOutput, PredictOutput, RegressionOutput
from . import checks, metric_definitions, metrics
from .base import MetricDefinition, SingleHead
from .classes import Classes
from .keys import (
    CLASSIFY_SIGNATURE,
    DEFAULT_SIGNATURE,
    PREDICT_SIGNATURE,
    REGRESS_SIGNATURE,
    MetricKeys,
    PredictionKeys,
)
from .training import SUM_OVER_BATCH_SIZE
from .types import Features, Labels, Logits, LossFn, Predictions, WeightColumn


class ClassifierHead(SingleHead):
    """The base of the heads that predict classes."""

    def _set_classes(self, classes: Classes) -> None:
        self._classes = classes
        # Subclasses that were written for TensorFlow 2.15 read these two.
        self._n_classes = classes.count
        self._label_vocabulary = classes.vocabulary

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_classes" not in state:  # TensorFlow 2.15 pickled it. Its binary head had no count.
            n_classes = state.get("_n_classes")
            self._logits_dimension = checks.static_int(n_classes) if n_classes is not None else 1
            count = self._logits_dimension if n_classes is not None else 2
            self._set_classes(Classes(count, state["_label_vocabulary"], exact=False))

    def _class_predictions(self, class_logits: tf.Tensor) -> Predictions:
        """Returns the predictions that follow from one logit for each class."""
        # Clients of an exported graph fetch the ids by the default name of the ExpandDims op.
        ids = tf.expand_dims(tf.argmax(class_logits, -1, name="class_ids"), -1)
        return {
            PredictionKeys.PROBABILITIES: tf.nn.softmax(class_logits, name="probabilities"),
            PredictionKeys.CLASS_IDS: ids,
            PredictionKeys.CLASSES: self._classes.names(ids),
            PredictionKeys.ALL_CLASS_IDS: self._classes.all_ids(class_logits),
            PredictionKeys.ALL_CLASSES: self._classes.all_names(class_logits),
        }

    def _export_outputs(
        self, features: Features, logits: Logits, predictions: Predictions
    ) -> dict[str, ExportOutput]:
        classify = self._classes.classification_output(predictions[PredictionKeys.PROBABILITIES])
        return {
            DEFAULT_SIGNATURE: classify,
            CLASSIFY_SIGNATURE: classify,
            PREDICT_SIGNATURE: PredictOutput(predictions),
        }


class BinaryClassHead(ClassifierHead):
    """Chooses between two classes from one logit. The loss is sigmoid cross-entropy.

    Logits have the shape `[batch, ..., 1]`. Labels have that shape too, and are numbers from 0 to 1
    or strings of `label_vocabulary`.

    The predictions are `logits`, `logistic` (the probability of class 1), `probabilities`,
    `class_ids`, `classes`, `all_class_ids` and `all_classes`. The metrics are `average_loss`,
    `accuracy`, `accuracy_baseline`, `precision`, `recall`, `auc`, `auc_precision_recall`,
    `label/mean` and `prediction/mean`.

    Args:
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        thresholds: Probabilities at which to also report accuracy, precision and recall, under keys
            such as `recall/positive_threshold_0.9`.
        label_vocabulary: The names of class 0 and class 1, if the labels are strings.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        loss_fn: Replaces the cross-entropy. It takes `labels`, `logits` and optionally `features`,
            and returns unreduced losses of shape `[batch, ..., 1]`. String labels reach it as ids.
        name: A suffix for the metric keys and summary tags, as in `average_loss/<name>`.

    Raises:
        ValueError: A threshold is not between 0 and 1, `label_vocabulary` is not a list or tuple,
            `loss_reduction` is unknown, or `loss_fn` takes other arguments.

    Example:
        head = tf.estimator.BinaryClassHead(label_vocabulary=["ham", "spam"], thresholds=[0.9])
        model = tf.estimator.DNNEstimator(head, [32], columns)
    """

    def __init__(
        self,
        weight_column: WeightColumn = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(Classes(2, label_vocabulary, exact=False))
        self._thresholds = checks.checked_thresholds(thresholds)

    def _processed_labels(self, logits: tf.Tensor, labels: Labels) -> tf.Tensor:
        return self._classes.ids(checks.checked_labels(labels, logits, 1), allow_fractions=True)

    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)

    def _all_predictions(self, logits: tf.Tensor) -> Predictions:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.LOGISTIC: tf.sigmoid(logits, name="logistic"),
            **self._class_predictions(tf.concat([tf.zeros_like(logits), logits], -1)),
        }

    def _own_metrics(self) -> dict[str, MetricDefinition]:
        class_ids, logistic = PredictionKeys.CLASS_IDS, PredictionKeys.LOGISTIC
        return {
            MetricKeys.ACCURACY: metric_definitions.against_labels(class_ids, metrics.Accuracy),
            MetricKeys.PRECISION: metric_definitions.against_labels(class_ids, metrics.Precision),
            MetricKeys.RECALL: metric_definitions.against_labels(class_ids, metrics.Recall),
            MetricKeys.PREDICTION_MEAN: metric_definitions.mean_of(logistic),
            MetricKeys.LABEL_MEAN: metric_definitions.LABEL_MEAN,
            MetricKeys.ACCURACY_BASELINE: metric_definitions.ACCURACY_BASELINE,
            **metric_definitions.for_probabilities(logistic, self._auc, self._thresholds),
        }

    def _export_outputs(
        self, features: Features, logits: Logits, predictions: Predictions
    ) -> dict[str, ExportOutput]:
        outputs = super()._export_outputs(features, logits, predictions)
        return outputs | {REGRESS_SIGNATURE: RegressionOutput(predictions[PredictionKeys.LOGISTIC])}


class MultiClassHead(ClassifierHead):
    """Chooses one of three or more classes. The loss is softmax cross-entropy.

    Logits have the shape `[batch, ..., n_classes]`. Labels have the shape `[batch, ..., 1]`, and
    are class ids or strings of `label_vocabulary`.

    The predictions are `logits`, `probabilities`, `class_ids`, `classes`, `all_class_ids` and
    `all_classes`. The metrics are `average_loss` and `accuracy`.

    Args:
        n_classes: The number of classes, as an integer or a scalar tensor.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        loss_fn: Replaces the cross-entropy. It takes `labels`, `logits` and optionally `features`,
            and returns unreduced losses of shape `[batch, ..., 1]`. String labels reach it as ids.
        name: A suffix for the metric keys and summary tags, as in `average_loss/<name>`.

    Raises:
        ValueError: `n_classes` is below 3, `label_vocabulary` does not name each class,
            `loss_reduction` is unknown, or `loss_fn` takes other arguments.

    Example:
        head = tf.estimator.MultiClassHead(n_classes=3, weight_column="importance")
        model = tf.estimator.DNNEstimator(head, [32], columns)
    """

    def __init__(
        self,
        n_classes: int | tf.Tensor,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn | None = None,
        name: str | None = None,
    ) -> None:
        if is_binary(n_classes):
            raise ValueError("n_classes must be 3 or more. For 2, use the binary head.")
        n_classes = checks.checked_n_classes(n_classes)
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(Classes(n_classes, label_vocabulary))

    def _processed_labels(self, logits: tf.Tensor, labels: Labels) -> tf.Tensor:
        return self._classes.ids(checks.checked_labels(labels, logits, 1))

    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        ids = tf.cast(tf.squeeze(labels, -1), tf.int64)
        return tf.expand_dims(tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits), -1)

    def _all_predictions(self, logits: tf.Tensor) -> Predictions:
        return {PredictionKeys.LOGITS: logits, **self._class_predictions(logits)}

    def _own_metrics(self) -> dict[str, MetricDefinition]:
        accuracy = metric_definitions.against_labels(PredictionKeys.CLASS_IDS, metrics.Accuracy)
        return {MetricKeys.ACCURACY: accuracy}


def is_binary(n_classes: int | tf.Tensor) -> bool:
    """Whether `n_classes` is known to be 2."""
    count = checks.static_int(n_classes)
    return not tf.is_tensor(count) and count == 2


def classifier_head(
    n_classes: int | tf.Tensor,
    weight_column: WeightColumn,
    label_vocabulary: Sequence[str] | None,
    loss_reduction: str,
) -> SingleHead:
    """Returns the head of a ready-made classifier: binary for two classes, else multi-class."""
    if is_binary(n_classes):
        return BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)
