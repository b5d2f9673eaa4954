"""Heads for examples that each belong to one class."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..export import ClassificationOutput, PredictOutput, RegressionOutput
from . import checks, measures, metrics
from .base import Measure, SingleHead, Tensors
from .classes import Classes
from .keys import DEFAULT_SIGNATURE, PREDICT_SIGNATURE, MetricKeys, PredictionKeys
from .training import SUM_OVER_BATCH_SIZE


class ClassifierHead(SingleHead):
    """What the heads that predict classes share."""

    _classes: Classes

    def _best_class(self, class_logits: tf.Tensor) -> Tensors:
        """The predictions that follow from one logit for each class."""
        # Clients of an exported graph fetch the ids by this op's default name.
        ids = tf.expand_dims(tf.argmax(class_logits, -1, name="class_ids"), -1)
        return {
            PredictionKeys.PROBABILITIES: tf.nn.softmax(class_logits, name="probabilities"),
            PredictionKeys.CLASS_IDS: ids,
            PredictionKeys.CLASSES: self._classes.names(ids),
            PredictionKeys.ALL_CLASS_IDS: self._classes.all_ids(class_logits),
            PredictionKeys.ALL_CLASSES: self._classes.all_names(class_logits),
        }

    def _export_outputs(self, features: Any, logits: Any, predictions: Tensors) -> dict[str, Any]:
        scores = predictions[PredictionKeys.PROBABILITIES]
        classify = ClassificationOutput(scores, self._classes.all_names(scores))
        return {
            DEFAULT_SIGNATURE: classify,
            "classification": classify,
            PREDICT_SIGNATURE: PredictOutput(predictions),
        }


class BinaryClassHead(ClassifierHead):
    """Two classes, from one logit, by sigmoid cross-entropy.

        head = tf.estimator.BinaryClassHead(label_vocabulary=["ham", "spam"], thresholds=[0.9])

    Labels have shape `[batch, ..., 1]` and lie in [0, 1], or are strings of `label_vocabulary`.
    Accuracy, precision and recall are also reported at each of `thresholds`.
    """

    def __init__(
        self,
        weight_column: Any = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._classes = Classes(2, label_vocabulary, exact=False)
        self._thresholds = checks.checked_thresholds(thresholds)

    def _labels(self, labels: Any, logits: tf.Tensor) -> tf.Tensor:
        return self._classes.ids(checks.checked_labels(labels, logits, 1), fractions=True)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)

    def _predict(self, logits: tf.Tensor) -> Tensors:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.LOGISTIC: tf.sigmoid(logits, name="logistic"),
            **self._best_class(tf.concat([tf.zeros_like(logits), logits], -1)),
        }

    def _measures(self) -> dict[str, Measure]:
        chosen, score = PredictionKeys.CLASS_IDS, PredictionKeys.LOGISTIC
        return {
            MetricKeys.ACCURACY: measures.against_labels(chosen, metrics.Accuracy),
            MetricKeys.PRECISION: measures.against_labels(chosen, metrics.Precision),
            MetricKeys.RECALL: measures.against_labels(chosen, metrics.Recall),
            MetricKeys.PREDICTION_MEAN: measures.mean_of(score),
            MetricKeys.LABEL_MEAN: measures.LABEL_MEAN,
            MetricKeys.ACCURACY_BASELINE: measures.LABEL_MEAN._replace(make=metrics.MajorityShare),
            **measures.of_scores(score, self._auc, self._thresholds),
        }

    def _export_outputs(self, features: Any, logits: Any, predictions: Tensors) -> dict[str, Any]:
        outputs = super()._export_outputs(features, logits, predictions)
        return outputs | {"regression": RegressionOutput(predictions[PredictionKeys.LOGISTIC])}


class MultiClassHead(ClassifierHead):
    """One of `n_classes` classes, by softmax cross-entropy.

        head = tf.estimator.MultiClassHead(n_classes=3, weight_column="importance")

    Labels have shape `[batch, ..., 1]` and are class ids, or strings of `label_vocabulary`.
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable | None = None,
        name: str | None = None,
    ) -> None:
        n_classes = checks.checked_n_classes(n_classes)
        if n_classes == 2:
            raise ValueError("n_classes must be 3 or more. For 2, use the binary head.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._classes = Classes(n_classes, label_vocabulary)

    def _labels(self, labels: Any, logits: tf.Tensor) -> tf.Tensor:
        return self._classes.ids(checks.checked_labels(labels, logits, 1))

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        ids = tf.cast(tf.squeeze(labels, -1), tf.int64)
        return tf.expand_dims(tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits), -1)

    def _predict(self, logits: tf.Tensor) -> Tensors:
        return {PredictionKeys.LOGITS: logits, **self._best_class(logits)}

    def _measures(self) -> dict[str, Measure]:
        accuracy = measures.against_labels(PredictionKeys.CLASS_IDS, metrics.Accuracy)
        return {MetricKeys.ACCURACY: accuracy}


def classifier_head(
    n_classes: int, weight_column: Any, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> SingleHead:
    """The head of a ready-made classifier: binary for two classes, and multi-class for more."""
    if n_classes == 2:
        return BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)
