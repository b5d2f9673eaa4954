"""The types of the arguments that the ready-made models share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import tensorflow as tf

from ..core import WarmStartSettings
from ..heads.types import FeatureColumn, KerasOptimizer
from ..paths import PathLike

FeatureColumns: TypeAlias = Iterable[FeatureColumn]
Activation: TypeAlias = Callable[[tf.Tensor], tf.Tensor] | str | None
Initializer: TypeAlias = Callable[..., tf.Tensor]
# Takes a variable's `shape` and `dtype`, and returns the number of parts along each axis.
Partitioner: TypeAlias = Callable[..., Sequence[int]]
WarmStartFrom: TypeAlias = PathLike | WarmStartSettings | None

# An optimizer is given by name, as an instance, or as a function that returns one.
OptimizerArgument: TypeAlias = str | KerasOptimizer | Callable[[], KerasOptimizer]
V1OptimizerArgument: TypeAlias = (
    str | tf.compat.v1.train.Optimizer | Callable[[], tf.compat.v1.train.Optimizer]
)
