"""Arithmetic that works on dense and sparse gradients alike."""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
Gradients = list[tuple[Gradient, tf.Variable]]


def map_values(function: Callable[[tf.Tensor], tf.Tensor], gradient: Gradient) -> Gradient:
    """Applies `function` to a dense gradient, or to the rows of a sparse one."""
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(function(gradient.values), gradient.indices, gradient.dense_shape)
    return function(gradient)


def values_of(gradient: Gradient) -> tf.Tensor:
    """A dense gradient itself, or the rows of a sparse one."""
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


def at_least_float32(dtype: tf.DType) -> tf.DType:
    """The type to compute in. Half precision cannot hold a long sum, or a large loss scale."""
    return tf.float64 if dtype == tf.float64 else tf.float32


def scaled(gradient: Gradient, factor: float | tf.Tensor) -> Gradient:
    """Multiplies a gradient by `factor`, and keeps its type."""

    def scale(values: tf.Tensor) -> tf.Tensor:
        wide = at_least_float32(values.dtype)
        product = tf.cast(values, wide) * tf.cast(tf.convert_to_tensor(factor, None, wide), wide)
        return tf.cast(product, values.dtype)

    return map_values(scale, gradient)
