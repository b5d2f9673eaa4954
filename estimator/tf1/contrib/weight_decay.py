"""The optimizers of `tf.contrib.opt` that shrink weights apart from the gradient's update."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

Rate: TypeAlias = float | tf.Tensor | Callable[[], float | tf.Tensor]


class DecoupledWeightDecayExtension:
    """Multiplies each weight by `1 - weight_decay` before an optimizer updates it.

    Put it before the optimizer in a class's bases. With a sparse gradient, only the rows that the
    gradient has are decayed.

    Args:
        weight_decay: The fraction that a weight loses in a step, whatever the learning rate.
        **kwargs: The optimizer's arguments.
    """

    def __init__(self, weight_decay: Rate, **kwargs: Any) -> None:
        self._weight_decay = weight_decay
        self._decayed: set[Any] | None = None
        super().__init__(**kwargs)

    def minimize(
        self,
        loss: tf.Tensor,
        global_step: tf.Variable | None = None,
        var_list: Sequence[tf.Variable] | None = None,
        gate_gradients: int = v1.train.Optimizer.GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: tf.Tensor | None = None,
        decay_var_list: Iterable[tf.Variable] | None = None,
    ) -> tf.Operation:
        """`Optimizer.minimize`, with a choice of the variables to decay.

        Args:
            loss: As for `Optimizer.minimize`.
            global_step: As for `Optimizer.minimize`.
            var_list: As for `Optimizer.minimize`.
            gate_gradients: As for `Optimizer.minimize`.
            aggregation_method: As for `Optimizer.minimize`.
            colocate_gradients_with_ops: As for `Optimizer.minimize`.
            name: As for `Optimizer.minimize`.
            grad_loss: As for `Optimizer.minimize`.
            decay_var_list: Has no effect, as in 1.15: every variable is decayed. To choose the
                variables, call `apply_gradients`.

        Returns:
            The training op.
        """
        return super().minimize(  # type: ignore[misc]
            loss,
            global_step,
            var_list,
            gate_gradients,
            aggregation_method,
            colocate_gradients_with_ops,
            name,
            grad_loss,
        )

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[tf.Tensor | None, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
        decay_var_list: Iterable[tf.Variable] | None = None,
    ) -> tf.Operation:
        """`Optimizer.apply_gradients`, with a choice of the variables to decay.

        Args:
            grads_and_vars: As for `Optimizer.apply_gradients`.
            global_step: As for `Optimizer.apply_gradients`.
            name: As for `Optimizer.apply_gradients`.
            decay_var_list: The variables to decay. If it is None or empty, all of them are.

        Returns:
            The training op.
        """
        self._decayed = {variable.name for variable in decay_var_list or ()} or None
        return super().apply_gradients(grads_and_vars, global_step, name)  # type: ignore[misc]

    def _after_decay(
        self, var: tf.Variable, grad: tf.Tensor, rows: tf.Tensor | None = None
    ) -> AbstractContextManager[None]:
        """A context in which ops run after the variable, or its `rows`, has been decayed."""
        if self._decayed is not None and var.name not in self._decayed:
            return tf.control_dependencies([])
        rate = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        rate = tf.cast(rate, var.dtype.base_dtype)
        # The gradient may read the variable, so the decay has to wait for it.
        with tf.control_dependencies([grad]):
            if rows is None:
                decay = var.assign_sub(rate * var)
            else:
                decay = v1.scatter_sub(var, rows, rate * tf.gather(var, rows))
        return tf.control_dependencies([decay])

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._after_decay(var, grad):
            return super()._apply_dense(grad, var)  # type: ignore[misc]

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._after_decay(var, grad):
            return super()._resource_apply_dense(grad, var)  # type: ignore[misc]

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        with self._after_decay(var, grad.values, grad.indices):
            return super()._apply_sparse(grad, var)  # type: ignore[misc]

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        with self._after_decay(var, grad, indices):
            return super()._resource_apply_sparse(grad, var, indices)  # type: ignore[misc]


@functools.cache
def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """Adds decoupled weight decay to a class of optimizer.

    Args:
        base_optimizer: A subclass of `tf.compat.v1.train.Optimizer`.

    Returns:
        A subclass whose first argument is `weight_decay`, and whose others are the base's keywords.
    """
    bases = (DecoupledWeightDecayExtension, base_optimizer)
    return type("OptimizerWithDecoupledWeightDecay", bases, {})


class AdamWOptimizer(DecoupledWeightDecayExtension, v1.train.AdamOptimizer):
    """Adam with decoupled weight decay.

    Args:
        weight_decay: The fraction that a weight loses in a step.
        learning_rate: As for `AdamOptimizer`.
        beta1: As for `AdamOptimizer`.
        beta2: As for `AdamOptimizer`.
        epsilon: As for `AdamOptimizer`.
        use_locking: As for `AdamOptimizer`.
        name: The suffix of the slot variables' names.
    """

    def __init__(
        self,
        weight_decay: Rate,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        adam = {"learning_rate": learning_rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(weight_decay, use_locking=use_locking, name=name, **adam)


class MomentumWOptimizer(DecoupledWeightDecayExtension, v1.train.MomentumOptimizer):
    """Gradient descent with momentum and decoupled weight decay.

    Args:
        weight_decay: The fraction that a weight loses in a step.
        learning_rate: As for `MomentumOptimizer`.
        momentum: As for `MomentumOptimizer`.
        use_locking: As for `MomentumOptimizer`.
        name: The suffix of the slot variables' names.
        use_nesterov: As for `MomentumOptimizer`.
    """

    def __init__(
        self,
        weight_decay: Rate,
        learning_rate: Rate,
        momentum: Rate,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        base = {"learning_rate": learning_rate, "momentum": momentum, "use_nesterov": use_nesterov}
        super().__init__(weight_decay, use_locking=use_locking, name=name, **base)
