"""The definitions of the metrics that several kinds of head report."""

from collections.abc import Callable, Sequence
from functools import partial

from . import metrics
from .base import MetricDefinition
from .keys import MetricKeys

LABEL_MEAN = MetricDefinition(metrics.Mean, lambda batch, _: (batch.labels, batch.weights))
ACCURACY_BASELINE = LABEL_MEAN._replace(create=metrics.MajorityShare)


def mean_of(prediction_key: str) -> MetricDefinition:
    """Defines the weighted mean of one prediction."""
    return MetricDefinition(
        metrics.Mean, lambda batch, predictions: (predictions[prediction_key], batch.weights)
    )


def against_labels(prediction_key: str, create: Callable[..., metrics.Metric]) -> MetricDefinition:
    """Defines a metric that compares one prediction with the labels."""
    return MetricDefinition(
        create,
        lambda batch, predictions: (batch.labels, predictions[prediction_key], batch.weights),
    )


def for_probabilities(
    prediction_key: str, auc: type[metrics.AUC], thresholds: Sequence[float]
) -> dict[str, MetricDefinition]:
    """Defines the areas under both curves, and accuracy, precision and recall at each threshold."""
    definitions = {
        MetricKeys.AUC: against_labels(prediction_key, partial(auc, "ROC")),
        MetricKeys.AUC_PR: against_labels(prediction_key, partial(auc, "PR")),
    }
    for key_format, metric in (
        (MetricKeys.ACCURACY_AT_THRESHOLD, metrics.Accuracy),
        (MetricKeys.PRECISION_AT_THRESHOLD, metrics.Precision),
        (MetricKeys.RECALL_AT_THRESHOLD, metrics.Recall),
    ):
        for threshold in thresholds:
            create = partial(metric, threshold)
            definitions[key_format % threshold] = against_labels(prediction_key, create)
    return definitions
