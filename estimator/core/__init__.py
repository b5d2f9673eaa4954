"""The Estimator, and the graphs that it builds to train, evaluate, predict and export."""

from .estimator import Estimator, EstimatorV1
from .extenders import add_metrics
from .warm_start import VocabInfo, WarmStartSettings

__all__ = ["Estimator", "EstimatorV1", "VocabInfo", "WarmStartSettings", "add_metrics"]
