"""`tf.contrib.opt.NadamOptimizer`."""

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.recipes import adam_coefficients


class NadamOptimizer(v1.train.AdamOptimizer):
    """Adam with Nesterov momentum. Its arguments and variables are those of `AdamOptimizer`."""

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        _, beta1, beta2, *_ = self._coefficients(grad)
        first, second = self.get_slot(var, "m"), self.get_slot(var, "v")
        mean = beta1 * first + (1 - beta1) * grad
        square = beta2 * second + (1 - beta2) * tf.square(grad)
        change = self._change(grad, mean, square)
        return tf.group(first.assign(mean), second.assign(square), var.assign_sub(change))

    _resource_apply_dense = _apply_dense

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        _, beta1, beta2, *_ = self._coefficients(grad)
        first, second = self.get_slot(var, "m"), self.get_slot(var, "v")
        # The moments of all rows decay, but only the rows in the gradient move.
        mean = tf.tensor_scatter_nd_add(beta1 * first, indices[:, None], (1 - beta1) * grad)
        square = tf.tensor_scatter_nd_add(beta2 * second, indices[:, None], (1 - beta2) * grad**2)
        change = self._change(grad, tf.gather(mean, indices), tf.gather(square, indices))
        moved = v1.scatter_sub(var, indices, change)
        return tf.group(first.assign(mean), second.assign(square), moved)

    def _coefficients(self, grad: tf.Tensor) -> list[tf.Tensor]:
        return [tf.cast(value, grad.dtype) for value in adam_coefficients(self)]

    def _change(self, grad: tf.Tensor, mean: tf.Tensor, square: tf.Tensor) -> tf.Tensor:
        rate, beta1, _, epsilon, power1, power2 = self._coefficients(grad)
        ahead = beta1 * mean + (1 - beta1) * grad
        return rate * tf.sqrt(1 - power2) / (1 - power1) * ahead / (tf.sqrt(square) + epsilon)
