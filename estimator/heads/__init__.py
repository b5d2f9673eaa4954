"""Heads, which turn a model's logits into predictions, a loss, metrics and a train op."""

from .base import Head
from .classification import BinaryClassHead, MultiClassHead, classifier_head
from .multi_head import MultiHead
from .multi_label import MultiLabelHead
from .regression import LogisticRegressionHead, PoissonRegressionHead, RegressionHead

__all__ = [
    "BinaryClassHead",
    "Head",
    "LogisticRegressionHead",
    "MultiClassHead",
    "MultiHead",
    "MultiLabelHead",
    "PoissonRegressionHead",
    "RegressionHead",
    "classifier_head",
]
