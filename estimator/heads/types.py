"""The types that heads and ready-made models use in their signatures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import tensorflow as tf

from .._tf import feature_columns

TensorLike: TypeAlias = tf.types.experimental.TensorLike
Feature: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor
Features: TypeAlias = Mapping[str, Feature]
# The logits and labels of a `MultiHead` are dicts, keyed by the names of its heads.
Logits: TypeAlias = tf.Tensor | Mapping[str, tf.Tensor]
Labels: TypeAlias = tf.Tensor | tf.SparseTensor | Mapping[str, tf.Tensor | tf.SparseTensor]
# The keys are strings, or `(head name, string)` for a `MultiHead`.
Predictions: TypeAlias = dict[Any, tf.Tensor]
RegularizationLosses: TypeAlias = Sequence[tf.Tensor] | None

FeatureColumn: TypeAlias = feature_columns.FeatureColumn
WeightColumn: TypeAlias = str | FeatureColumn | None
LossFn: TypeAlias = Callable[..., tf.Tensor]
TrainOp: TypeAlias = tf.Operation | tf.Tensor
TrainOpFn: TypeAlias = Callable[[tf.Tensor], TrainOp]


class KerasOptimizer(Protocol):
    """An optimizer of Keras 2 or Keras 3, or one of those that v2 models know by name."""

    def apply_gradients(self, grads_and_vars: Iterable[tuple[tf.Tensor, tf.Variable]]) -> TrainOp:
        """Returns an op that updates each variable from its gradient."""

    def get_config(self) -> dict[str, Any]:
        """Returns the optimizer's hyperparameters by name."""


class StatefulMetric(Protocol):
    """A Keras metric, or one of those in `metrics.py`."""

    def update_state(self, *args: TensorLike) -> TrainOp | None:
        """Adds one batch to the metric's state."""

    def result(self) -> tf.Tensor:
        """Returns the value over all the batches so far."""


Metrics: TypeAlias = dict[str, StatefulMetric]
# What `EstimatorSpec` takes as `eval_metric_ops`: each value is `(value, update op)` or a metric.
MetricOps: TypeAlias = dict[str, tuple[tf.Tensor, TrainOp] | StatefulMetric]
