"""Keras 3 losses on several replicas.

Keras 3 divides a mean loss by the number of replicas. Programs for an Estimator add other terms to
it, such as `model.losses`, which would then count once for each replica. So the loss stays whole,
as a v1 loss does, and the optimizer divides.
"""

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from .._tf import keras as private
from .patching import Build, current_build, intercept


def patch_keras_3(keras: SimpleNamespace) -> None:
    intercept(keras.public.Loss, "__call__", _call_loss)
    intercept(keras.losses, "reduce_values", _reduce)
    intercept(keras.losses, "scale_loss_for_distribution", _scale)


def as_in_fit() -> contextlib.AbstractContextManager:
    """Spans a loss that Keras 3 puts together alone, and so can divide as usual for training."""
    if build := current_build():
        return build.at(dividing=build.thread.mode == "train", by_value=True)
    return contextlib.nullcontext()


def _call_loss(build: Build, original: Callable, *args: Any, **kwargs: Any) -> Any:
    with build.at(by_value=True):
        return original(*args, **kwargs)


def _scale(build: Build, original: Callable, loss: Any) -> Any:
    return original(loss) if build.thread.dividing else loss


def _reduce(
    build: Build,
    original: Callable,
    values: Any,
    sample_weight: Any = None,
    reduction: str | None = "sum_over_batch_size",
) -> Any:
    if build.thread.dividing or tf.distribute.get_strategy().num_replicas_in_sync == 1:
        return original(values, sample_weight, reduction)
    private.declare_reduction(summed=reduction == "sum")
    if reduction in (None, "none", "sum") or values.shape.rank == 0:
        return original(values, sample_weight, reduction)
    by_weight = reduction == "mean_with_sample_weight" and sample_weight is not None
    count = tf.reduce_sum(sample_weight) if by_weight else tf.size(values)

    @tf.custom_gradient
    def watched(mean: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(gradient: tf.Tensor) -> tf.Tensor:
            build.minimizes_mean = True  # A loss that is only reported does not get here.
            return gradient

        return tf.identity(mean), backward

    return watched(tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(count, values.dtype)))


def replica_share(build: Build, gradient: Any) -> Any:
    """What one replica hands to a Keras optimizer, which adds up the gradients of all."""
    if gradient is None or not tf.distribute.has_strategy():
        return gradient

    def share(part: Any) -> Any:
        if part is not None and build.minimizes_mean and part.dtype.is_floating:
            private.declare_loss(mean=True)
            part /= tf.distribute.get_strategy().num_replicas_in_sync
        # In a graph, `all_reduce` refuses values in which it can trace another replica's weights.
        return part if part is None else tf.stop_gradient(part)

    return tf.nest.map_structure(share, gradient, expand_composites=True)
