"""An optimizer for large embedding tables, and warm-up for any learning rate."""

from collections.abc import Callable

import tensorflow as tf

from .._tf import recipes as private
from .checks import check_count, check_graph_mode


class LazyAdamOptimizer(tf.compat.v1.train.AdamOptimizer):
    """Adam that, given a sparse gradient, changes only the rows in the batch and their moments.

        minimize(loss, LazyAdamOptimizer(0.01))

    It treats dense gradients as `AdamOptimizer` does, and has the same names in checkpoints.

    Args:
        learning_rate: A number or a tensor.
        beta1: The decay rate of the gradient's moving average.
        beta2: The decay rate of the squared gradient's moving average.
        epsilon: A small number that is added to the denominator.
        use_locking: Whether dense updates lock their variables.
        name: The name of the optimizer's ops and slots.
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


def warm_up(
    schedule: float | tf.Tensor | Callable[[tf.Tensor], tf.Tensor], steps: int
) -> tf.Tensor:
    """Returns a learning rate that rises linearly to `schedule` over the first `steps` updates.

        AdamOptimizer(warm_up(lambda step: cosine_decay(0.01, step, 10_000), steps=500))

    Args:
        schedule: The full rate: a number, a tensor, or a function of the global step, such as a
            Keras schedule.
        steps: The length of the warm-up. The first update has `1 / steps` of the full rate.

    Returns:
        A scalar tensor.

    Raises:
        ValueError: If `steps` is negative.
        RuntimeError: If called eagerly.
    """
    check_graph_mode("recipes.warm_up")
    check_count("steps", steps, 0)
    step = tf.convert_to_tensor(tf.compat.v1.train.get_or_create_global_step())
    rate = tf.convert_to_tensor(
        schedule(step) if callable(schedule) else schedule, None, tf.float32
    )
    return rate * tf.cast(tf.minimum((step + 1) / max(steps, 1), 1.0), rate.dtype)
