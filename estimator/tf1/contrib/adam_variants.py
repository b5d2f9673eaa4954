"""The variants of Adam in `tf.contrib.opt`. Their variables have the names of Adam's."""

import tensorflow as tf

from ..._tf.contrib import adam_powers, adam_settings

v1 = tf.compat.v1


class _AdamWithOwnRowUpdate(v1.train.AdamOptimizer):
    """Sends the sparse gradients of both kinds of variable to `_update_rows`."""

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._update_rows(var, grad.indices, grad.values)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        return self._update_rows(var, indices, grad)

    def _update_rows(self, var: tf.Variable, rows: tf.Tensor, grad: tf.Tensor) -> tf.Operation:
        raise NotImplementedError

    def _terms(self, var: tf.Variable) -> list[tf.Tensor]:
        """The two powers, the learning rate, the two betas and epsilon, in the variable's type."""
        terms = (*adam_powers(self), *adam_settings(self))
        return [tf.cast(term, var.dtype.base_dtype) for term in terms]

    def _step(self, var: tf.Variable, mean: tf.Tensor, square: tf.Tensor) -> tf.Tensor:
        """Adam's step for the given moments, with its correction of their bias."""
        power1, power2, rate, _, _, epsilon = self._terms(var)
        return rate * tf.sqrt(1 - power2) / (1 - power1) * mean / (tf.sqrt(square) + epsilon)


class LazyAdamOptimizer(_AdamWithOwnRowUpdate):
    """Adam that leaves a row and its moments alone in a step whose sparse gradient skips that row.

    That is much faster for large embeddings. The arguments are those of `AdamOptimizer`.
    """

    def _update_rows(self, var: tf.Variable, rows: tf.Tensor, grad: tf.Tensor) -> tf.Operation:
        *_, beta1, beta2, _ = self._terms(var)
        means, squares = self.get_slot(var, "m"), self.get_slot(var, "v")
        mean = beta1 * tf.gather(means, rows) + (1 - beta1) * grad
        square = beta2 * tf.gather(squares, rows) + (1 - beta2) * tf.square(grad)
        return tf.group(
            v1.scatter_update(means, rows, mean, self._use_locking),
            v1.scatter_update(squares, rows, square, self._use_locking),
            v1.scatter_sub(var, rows, self._step(var, mean, square), self._use_locking),
        )


class NadamOptimizer(_AdamWithOwnRowUpdate):
    """Adam with Nesterov momentum. The arguments are those of `AdamOptimizer`."""

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        *_, beta1, beta2, _ = self._terms(var)
        means, squares = self.get_slot(var, "m"), self.get_slot(var, "v")
        mean = beta1 * means + (1 - beta1) * grad
        square = beta2 * squares + (1 - beta2) * tf.square(grad)
        step = self._step(var, beta1 * mean + (1 - beta1) * grad, square)
        return tf.group(
            v1.assign(means, mean, use_locking=self._use_locking),
            v1.assign(squares, square, use_locking=self._use_locking),
            v1.assign_sub(var, step, self._use_locking),
        )

    _resource_apply_dense = _apply_dense

    def _update_rows(self, var: tf.Variable, rows: tf.Tensor, grad: tf.Tensor) -> tf.Operation:
        *_, beta1, beta2, _ = self._terms(var)
        mean = self._decay_and_add(self.get_slot(var, "m"), beta1, rows, grad)
        square = self._decay_and_add(self.get_slot(var, "v"), beta2, rows, tf.square(grad))
        step = self._step(var, beta1 * mean + (1 - beta1) * grad, square)
        return tf.group(v1.scatter_sub(var, rows, step, self._use_locking))

    def _decay_and_add(
        self, moment: tf.Variable, beta: tf.Tensor, rows: tf.Tensor, values: tf.Tensor
    ) -> tf.Tensor:
        """Decays all of a moment, adds the new values to `rows`, and returns those rows."""
        with tf.control_dependencies([v1.assign(moment, beta * moment)]):
            return tf.gather(v1.scatter_add(moment, rows, (1 - beta) * values), rows)
