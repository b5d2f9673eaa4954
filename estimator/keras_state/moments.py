"""Has `tf.nn.moments`, on which normalization layers are built, compute as it did up to 2.15.

TensorFlow 2.22 corrects the variance for the rounding error of the mean. With its gradient, that
takes several more passes over the activations in every normalization, and changes the last digits.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .build import GraphBuild


def moments(
    build: GraphBuild,
    original: Callable[..., Any],
    x: Any,
    axes: Sequence[int] | int | None,
    shift: None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> Any:
    """The mean, and the mean squared distance from it. The arguments are `v1.nn.moments`'s."""
    is_ordinary = isinstance(x, tf.Tensor) and not tf.is_tensor(axes)
    if not is_ordinary or (keep_dims is not None and keepdims is not None):
        return original(x, axes, shift, name, keep_dims, keepdims)
    with tf.compat.v1.name_scope(name, "moments"):
        is_half = x.dtype == tf.float16  # Its squares would overflow.
        values = tf.cast(x, tf.float32) if is_half else x
        mean = tf.reduce_mean(values, axes, keepdims=True, name="mean")
        squares = tf.math.squared_difference(values, tf.stop_gradient(mean))
        results = [mean, tf.reduce_mean(squares, axes, keepdims=True, name="variance")]
        if not (keep_dims or keepdims):
            results = [tf.squeeze(result, axes) for result in results]
        return tuple(tf.cast(result, tf.float16) if is_half else result for result in results)
