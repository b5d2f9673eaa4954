"""Heads that predict numbers."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..export import PredictOutput, RegressionOutput
from . import checks, measures
from .base import Measure, SingleHead, Tensors
from .keys import DEFAULT_SIGNATURE, PREDICT_SIGNATURE, MetricKeys, PredictionKeys
from .training import SUM_OVER_BATCH_SIZE


class RegressionHead(SingleHead):
    """`label_dimension` numbers, by squared error or by `loss_fn`.

        head = tf.estimator.RegressionHead(loss_fn=lambda labels, logits: abs(labels - logits))

    Labels have the shape of the logits. Weights are one for each example or for each label.
    `inverse_link_fn` maps logits to predictions, and has no part in the loss.
    """

    _weights_per_logit = True

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable | None = None,
        inverse_link_fn: Callable | None = None,
        name: str | None = None,
    ) -> None:
        if label_dimension < 1:
            raise ValueError(f"Invalid label_dimension {label_dimension}. It must be 1 or more.")
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def predictions(self, logits: Any) -> Tensors:  # type: ignore[override]
        return super().predictions(logits)  # This head has never taken `keys`.

    def _labels(self, labels: Any, logits: tf.Tensor) -> tf.Tensor:
        return tf.cast(checks.checked_labels(labels, logits, self.logits_dimension), tf.float32)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.math.squared_difference(logits, labels)

    def _predict(self, logits: tf.Tensor) -> Tensors:
        if self._inverse_link_fn is None:
            return {PredictionKeys.PREDICTIONS: logits}
        predicted = self._inverse_link_fn(logits)
        return {PredictionKeys.PREDICTIONS: predicted, PredictionKeys.LOGITS: logits}

    def _measures(self) -> dict[str, Measure]:
        return {
            MetricKeys.PREDICTION_MEAN: measures.mean_of(PredictionKeys.PREDICTIONS),
            MetricKeys.LABEL_MEAN: measures.LABEL_MEAN,
        }

    def _export_outputs(self, features: Any, logits: Any, predictions: Tensors) -> dict[str, Any]:
        regress = RegressionOutput(predictions[PredictionKeys.PREDICTIONS])
        return {
            DEFAULT_SIGNATURE: regress,
            "regression": regress,
            PREDICT_SIGNATURE: PredictOutput(predictions),
        }


class PoissonRegressionHead(RegressionHead):
    """Counts, by the Poisson log-likelihood. It predicts `exp(logits)`.

        head = tf.estimator.PoissonRegressionHead()

    `compute_full_loss` includes Stirling's estimate of the term that depends on the labels alone.
    """

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, None, tf.exp, name)
        self._compute_full_loss = compute_full_loss

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_poisson_loss(labels, logits, self._compute_full_loss)


class LogisticRegressionHead(RegressionHead):
    """A number in [0, 1], by sigmoid cross-entropy. It predicts `sigmoid(logits)`.

    head = tf.estimator.LogisticRegressionHead(weight_column="impressions")
    """

    def __init__(
        self,
        weight_column: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, None, tf.sigmoid, name)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = checks.in_range(labels, 1, "they are probabilities")
        return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
