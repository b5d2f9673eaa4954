"""`tf.contrib.opt.LARSOptimizer`."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1


class LARSOptimizer(v1.train.Optimizer):
    """Momentum that scales each variable's learning rate by its norm over its gradient's norm.

    It is meant for very large batches. Sparse gradients get plain momentum.

    Args:
        learning_rate: The rate before that scaling.
        momentum: The share of the last step that is kept.
        weight_decay: The L2 penalty that is added to the gradients.
        eeta: The trust coefficient, which multiplies the ratio of the norms.
        epsilon: What is added to the ratio's denominator.
        name: The suffix of the slot variables' names.
        skip_list: Variables whose name contains one of these strings are not scaled or decayed.
        use_nesterov: Whether to use Nesterov momentum.

    Raises:
        ValueError: If `momentum` or `weight_decay` is negative.
    """

    def __init__(
        self,
        learning_rate: float | tf.Tensor,
        momentum: float = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Sequence[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        for argument, value in ("momentum", momentum), ("weight_decay", weight_decay):
            if value < 0:
                raise ValueError(f"`{argument}` must be 0 or more. Received: {value}")
        super().__init__(use_locking=False, name=name)
        self._learning_rate, self._momentum, self._use_nesterov = (
            learning_rate,
            momentum,
            use_nesterov,
        )
        self._weight_decay, self._eeta, self._epsilon = weight_decay, eeta, epsilon
        self._skip_list = skip_list or ()

    def compute_lr(self, grad: tf.Tensor, var: tf.Variable) -> tuple[tf.Tensor, tf.Tensor]:
        """Scales the learning rate for one variable.

        Args:
            grad: Its gradient.
            var: The variable.

        Returns:
            Its learning rate, and its gradient with the weight decay added.
        """
        if any(part in var.name for part in self._skip_list):
            return self._learning_rate, grad
        size, slope = tf.norm(var), tf.norm(grad)
        trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
        rate = self._learning_rate * tf.where((size > 0) & (slope > 0), trust, 1.0)
        return rate, grad + self._weight_decay * var

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "momentum", self.get_name())

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        rate, grad = self.compute_lr(grad, var)
        slot = self.get_slot(var, "momentum")
        velocity = self._momentum * slot + rate * grad
        step = self._momentum * velocity + rate * grad if self._use_nesterov else velocity
        return tf.group(slot.assign(velocity), var.assign_sub(step))

    _resource_apply_dense = _apply_dense

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        slot = self.get_slot(var, "momentum")
        velocity = self._momentum * tf.gather(slot, indices) + grad
        step = self._momentum * velocity + grad if self._use_nesterov else velocity
        return tf.group(
            v1.scatter_update(slot, indices, velocity),
            v1.scatter_sub(var, indices, self._learning_rate * step),
        )
