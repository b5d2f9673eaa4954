"""Builders for the metrics that several heads report."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from . import metrics
from .base import Measure
from .keys import MetricKeys

LABEL_MEAN = Measure(metrics.Mean, lambda batch, _: (batch.labels, batch.weights))


def mean_of(prediction: str) -> Measure:
    return Measure(metrics.Mean, lambda batch, made: (made[prediction], batch.weights))


def against_labels(prediction: str, metric: Callable[..., metrics.Metric], *args: Any) -> Measure:
    return Measure(
        partial(metric, *args), lambda batch, made: (batch.labels, made[prediction], batch.weights)
    )


def of_scores(
    prediction: str, auc: type[metrics.AUC], thresholds: Sequence[float]
) -> dict[str, Measure]:
    """The areas under both curves, and accuracy, precision and recall at each threshold."""
    measures = {
        MetricKeys.AUC: against_labels(prediction, auc, "ROC"),
        MetricKeys.AUC_PR: against_labels(prediction, auc, "PR"),
    }
    for key, metric in (
        (MetricKeys.ACCURACY_AT_THRESHOLD, metrics.Accuracy),
        (MetricKeys.PRECISION_AT_THRESHOLD, metrics.Precision),
        (MetricKeys.RECALL_AT_THRESHOLD, metrics.Recall),
    ):
        measures |= {key % cut: against_labels(prediction, metric, cut) for cut in thresholds}
    return measures
