"""The handlers for Keras 3 losses.

Keras 3 divides a mean loss by the number of replicas. A `model_fn` then adds other terms, such as
`model.losses`, which are not divided and so would count once for each replica. Here the loss stays
undivided, as a v1 loss does, and the gradients are divided instead.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .._tf import keras as private
from .build import GraphBuild, current_build


def as_in_fit() -> contextlib.AbstractContextManager[None]:
    """Lets Keras 3 divide a training loss as `fit` does. Use it where Keras adds every term."""
    if build := current_build():
        is_training = build.thread.mode == "train"
        return build.thread_state(keras_divides_loss=is_training, compares_values=True)
    return contextlib.nullcontext()


def call(build: GraphBuild, original: Callable, *args: Any, **kwargs: Any) -> tf.Tensor:
    """Calls a loss object, with `==` comparing values."""
    with build.thread_state(compares_values=True):
        return original(*args, **kwargs)


def divide_by_replicas(build: GraphBuild, original: Callable, loss: tf.Tensor) -> tf.Tensor:
    """Leaves the loss undivided, except under `as_in_fit`."""
    return original(loss) if build.thread.keras_divides_loss else loss


def reduce(
    build: GraphBuild,
    original: Callable,
    values: tf.Tensor,
    sample_weight: tf.Tensor | None = None,
    reduction: str | None = "sum_over_batch_size",
) -> tf.Tensor:
    """Reduces one replica's losses, and records for the optimizers whether that took a mean."""
    if build.thread.keras_divides_loss or tf.distribute.get_strategy().num_replicas_in_sync == 1:
        return original(values, sample_weight, reduction)
    private.declare_reduction(summed=reduction == "sum")
    if reduction in (None, "none", "sum") or values.shape.rank == 0:
        return original(values, sample_weight, reduction)
    by_weight = reduction == "mean_with_sample_weight" and sample_weight is not None
    count = tf.reduce_sum(sample_weight) if by_weight else tf.size(values)

    # A loss that is only reported must not affect the optimizer, so the mean is recorded when
    # its gradient is taken.
    @tf.custom_gradient
    def record_when_differentiated(mean: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(gradient: tf.Tensor) -> tf.Tensor:
            build.minimizes_mean_loss = True
            return gradient

        return tf.identity(mean), backward

    mean = tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(count, values.dtype))
    return record_when_differentiated(mean)
