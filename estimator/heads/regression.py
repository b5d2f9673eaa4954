"""Heads that predict numbers."""

from collections.abc import Callable

import tensorflow as tf

from ..export import ExportOutput, PredictOutput, RegressionOutput
from . import checks, metric_definitions
from .base import MetricDefinition, SingleHead
from .keys import (
    DEFAULT_SIGNATURE,
    PREDICT_SIGNATURE,
    REGRESS_SIGNATURE,
    MetricKeys,
    PredictionKeys,
)
from .training import SUM_OVER_BATCH_SIZE
from .types import Features, Labels, Logits, LossFn, Predictions, WeightColumn


class RegressionHead(SingleHead):
    """Predicts one or more numbers. The loss is the squared error.

    Logits and labels have the shape `[batch, ..., label_dimension]`.

    The predictions are `predictions` and, if there is an `inverse_link_fn`, `logits`. The metrics
    are `average_loss`, `label/mean` and `prediction/mean`.

    Args:
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example or
            each label in the loss and the metrics. By default, all weigh 1.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        loss_fn: Replaces the squared error. It takes `labels`, `logits` and optionally `features`,
            and returns unreduced losses in the shape of the logits.
        inverse_link_fn: Maps logits to predictions, as `tf.exp` does. It has no part in the loss.
        name: A suffix for the metric keys and summary tags, as in `average_loss/<name>`.

    Raises:
        ValueError: `label_dimension` is below 1, `loss_reduction` is unknown, or `loss_fn` takes
            other arguments.

    Example:
        head = tf.estimator.RegressionHead(loss_fn=lambda labels, logits: abs(labels - logits))
        model = tf.estimator.DNNEstimator(head, [32], columns)
    """

    _weights_per_logit = True

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn | None = None,
        inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        label_dimension = checks.static_int(label_dimension)
        if tf.is_tensor(label_dimension) or label_dimension < 1:
            raise ValueError(
                f"Invalid label_dimension {label_dimension}. It must be a known number, 1 or more."
            )
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def predictions(self, logits: Logits) -> Predictions:  # type: ignore[override]
        """Computes the predictions.

        Args:
            logits: The model's output, of shape `[batch, ..., label_dimension]`.

        Returns:
            A dict with `predictions` and, if the head has an `inverse_link_fn`, `logits`.

        Raises:
            ValueError: `logits` has the wrong shape.
        """
        return super().predictions(logits)

    def _processed_labels(self, logits: tf.Tensor, labels: Labels) -> tf.Tensor:
        return tf.cast(checks.checked_labels(labels, logits, self.logits_dimension), tf.float32)

    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.math.squared_difference(logits, labels)

    def _all_predictions(self, logits: tf.Tensor) -> Predictions:
        if self._inverse_link_fn is None:
            return {PredictionKeys.PREDICTIONS: logits}
        predicted = self._inverse_link_fn(logits)
        return {PredictionKeys.PREDICTIONS: predicted, PredictionKeys.LOGITS: logits}

    def _own_metrics(self) -> dict[str, MetricDefinition]:
        return {
            MetricKeys.PREDICTION_MEAN: metric_definitions.mean_of(PredictionKeys.PREDICTIONS),
            MetricKeys.LABEL_MEAN: metric_definitions.LABEL_MEAN,
        }

    def _export_outputs(
        self, features: Features, logits: Logits, predictions: Predictions
    ) -> dict[str, ExportOutput]:
        regress = RegressionOutput(predictions[PredictionKeys.PREDICTIONS])
        return {
            DEFAULT_SIGNATURE: regress,
            REGRESS_SIGNATURE: regress,
            PREDICT_SIGNATURE: PredictOutput(predictions),
        }


class PoissonRegressionHead(RegressionHead):
    """Predicts counts, as `exp(logits)`. The loss is the negative Poisson log-likelihood.

    Shapes, predictions and metrics are those of `RegressionHead`.

    Args:
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example or
            each label in the loss and the metrics. By default, all weigh 1.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        compute_full_loss: Whether the loss includes Stirling's estimate of `log(labels!)`. That
            term does not change the gradients.
        name: A suffix for the metric keys and summary tags, as in `average_loss/<name>`.

    Raises:
        ValueError: `label_dimension` is below 1, or `loss_reduction` is unknown.

    Example:
        model = tf.estimator.LinearEstimator(tf.estimator.PoissonRegressionHead(), columns)
    """

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, None, tf.exp, name)
        self._compute_full_loss = compute_full_loss

    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_poisson_loss(labels, logits, self._compute_full_loss)

    _poisson_loss = _default_loss  # Pickles from TensorFlow 2.15 refer to the method by this name.


class LogisticRegressionHead(RegressionHead):
    """Predicts a number from 0 to 1, as `sigmoid(logits)`. The loss is sigmoid cross-entropy.

    Logits and labels have the shape `[batch, ..., 1]`. Unlike `BinaryClassHead`, it reports the
    predictions and metrics of a regression.

    Args:
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        name: A suffix for the metric keys and summary tags, as in `average_loss/<name>`.

    Raises:
        ValueError: `loss_reduction` is unknown.

    Example:
        head = tf.estimator.LogisticRegressionHead(weight_column="impressions")
        model = tf.estimator.LinearEstimator(head, columns)
    """

    def __init__(
        self,
        weight_column: WeightColumn = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, None, tf.sigmoid, name)

    def _default_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = checks.labels_in_range(labels, 1, "they are probabilities")
        return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)

    _logistic_loss = _default_loss  # Pickles from TensorFlow 2.15 refer to the method by this name.
