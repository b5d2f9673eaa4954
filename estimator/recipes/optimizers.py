"""An optimizer for large embedding tables, and warm-up for any learning rate."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .._tf import recipes as private
from .checks import check_count, check_graph_mode


class LazyAdamOptimizer(tf.compat.v1.train.AdamOptimizer):
    """Adam that, given a sparse gradient, changes only the rows in the batch and their moments.

        minimize(loss, LazyAdamOptimizer(0.01))

    Dense gradients, arguments and checkpoint names are those of `AdamOptimizer`.
    """

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        rate, beta1, beta2, epsilon, power1, power2 = (
            tf.cast(value, grad.dtype) for value in private.adam_coefficients(self)
        )
        first, second = self.get_slot(var, "m"), self.get_slot(var, "v")
        mean = beta1 * tf.gather(first, indices) + (1 - beta1) * grad
        square = beta2 * tf.gather(second, indices) + (1 - beta2) * tf.square(grad)
        change = rate * tf.sqrt(1 - power2) / (1 - power1) * mean / (tf.sqrt(square) + epsilon)
        return tf.group(
            tf.compat.v1.scatter_update(first, indices, mean).op,
            tf.compat.v1.scatter_update(second, indices, square).op,
            tf.compat.v1.scatter_sub(var, indices, change).op,
        )


def warm_up(schedule: float | tf.Tensor | Callable[[tf.Tensor], Any], steps: int) -> tf.Tensor:
    """A learning rate that rises linearly to `schedule` over the first `steps` updates.

        AdamOptimizer(warm_up(lambda step: cosine_decay(0.01, step, 10_000), steps=500))

    `schedule` is a number, a tensor, or a function of the global step, such as a Keras schedule.
    The first update has `1 / steps` of its rate.
    """
    check_graph_mode("recipes.warm_up")
    check_count("steps", steps, 0)
    step = tf.convert_to_tensor(tf.compat.v1.train.get_or_create_global_step())
    rate = tf.convert_to_tensor(
        schedule(step) if callable(schedule) else schedule, None, tf.float32
    )
    return rate * tf.cast(tf.minimum((step + 1) / max(steps, 1), 1.0), rate.dtype)
