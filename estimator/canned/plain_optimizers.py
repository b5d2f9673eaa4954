"""The optimizers that v2 models know by name, in plain ops.

They follow Keras 2's legacy optimizers in their arithmetic and in the names of their variables,
hyperparameters included, so that each can continue from a checkpoint of the other.
"""

import abc
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import tensorflow as tf

from .columns import saved_once

_EPSILON = 1e-7
Hyper = dict[str, tf.Tensor]


class Optimizer(abc.ABC):
    """Applies gradients in a graph or eagerly, under any strategy.

    optimizer = Adam(learning_rate=0.01)
    optimizer.iterations = tf.compat.v1.train.get_global_step()
    train_op = optimizer.minimize(loss, variables)
    """

    _HYPER: ClassVar[dict[str, float]] = {}
    _SLOTS: ClassVar[dict[str, float]] = {}  # Each with its initial value.

    def __init__(self, learning_rate: float = 0.001) -> None:
        self.learning_rate = learning_rate
        self.clipnorm: float | None = None
        self.iterations: tf.Variable | None = None
        self._variables: dict[Any, tf.Variable] = {}

    @property
    def lr(self) -> Any:
        return self.learning_rate

    @lr.setter
    def lr(self, rate: Any) -> None:
        self.learning_rate = rate

    def get_config(self) -> dict[str, Any]:
        name = type(self).__name__
        return {"name": name, "learning_rate": self.learning_rate, "decay": 0.0, **self._HYPER}

    def variables(self) -> list[tf.Variable]:
        return list(self._variables.values())

    def get_gradients(self, loss: tf.Tensor, params: Sequence[tf.Variable]) -> list[Any]:
        gradients = tf.gradients(loss, list(params))
        if unused := [p.name for p, g in zip(params, gradients, strict=True) if g is None]:
            raise ValueError(f"The loss has no gradient for {unused}. Leave them out of training.")
        return gradients

    def get_updates(self, loss: tf.Tensor, params: Sequence[tf.Variable]) -> list[Any]:
        return [self.apply_gradients(zip(self.get_gradients(loss, params), params, strict=True))]

    def minimize(self, loss: tf.Tensor | Callable, var_list: Sequence[tf.Variable]) -> Any:
        if not callable(loss):
            return self.get_updates(loss, var_list)[0]
        with tf.GradientTape() as tape:
            value = loss()
        return self.apply_gradients(zip(tape.gradient(value, var_list), var_list, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, tf.Variable]], name: str | None = None
    ) -> Any:
        """Sums the gradients of all replicas, applies them, and adds 1 to `iterations`."""
        pairs = [pair for pair in grads_and_vars if pair[0] is not None]
        if not pairs:
            raise ValueError("No variable has a gradient. Does the loss depend on any of them?")
        with tf.name_scope(type(self).__name__):
            step = tf.distribute.get_replica_context().merge_call(self._apply_all, args=(pairs,))
            return tf.group(step, name=name) if name else step

    def _apply_all(self, strategy: tf.distribute.Strategy, pairs: list[tuple[Any, Any]]) -> Any:
        if self.iterations is None:
            self.iterations = self._variable("iter", "iter", 0, [], tf.int64)
        config = self.get_config()
        hyper = {name: self._hyper(name, config[name]) for name in config if name != "name"}
        hyper["step"] = tf.cast(self.iterations, tf.float32) + 1
        extended, updates = strategy.extended, []
        gradients = extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)
        for gradient, (_, variable) in zip(gradients, pairs, strict=True):
            with extended.colocate_vars_with(variable):
                slots = [self._slot(variable, name) for name in self._SLOTS]
            apply = functools.partial(self._apply_one, hyper)
            updates += extended.update(variable, apply, (gradient, *slots), group=False)
        with tf.control_dependencies([tf.group(updates)]):
            return tf.group(self.iterations.assign_add(1))

    def _hyper(self, name: str, value: Any) -> tf.Tensor:
        """A number is kept in checkpoints. A tensor, such as a decaying rate, is read each step."""
        if tf.is_tensor(value):
            return tf.identity(value)
        return tf.identity(self._variable(name, name, value, [], tf.float32))

    def _slot(self, variable: tf.Variable, slot: str) -> tf.Variable:
        name = f"{variable.name.rpartition(':')[0]}/{slot}"
        key = (variable.ref(), slot)
        return self._variable(key, name, self._SLOTS[slot], variable.shape, variable.dtype)

    def _variable(self, key: Any, name: str, value: float, shape: Any, dtype: Any) -> tf.Variable:
        if key not in self._variables:
            with tf.init_scope():
                self._variables[key] = saved_once(
                    lambda: tf.fill(shape, tf.cast(value, dtype)),
                    trainable=False,
                    name=name,
                    aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
                )
        return self._variables[key]

    def _apply_one(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        hyper = {name: tf.cast(value, variable.dtype) for name, value in hyper.items()}
        if self.clipnorm is not None:
            gradient = tf.clip_by_norm(gradient, self.clipnorm)
        if isinstance(gradient, tf.IndexedSlices):
            rows, places = tf.unique(gradient.indices)
            summed = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
            gradient = tf.IndexedSlices(summed, rows, gradient.dense_shape)
        update = self._update(hyper, variable, gradient, *slots)
        if variable.constraint is None:
            return tf.group(update)
        with tf.control_dependencies([update]):
            return tf.group(variable.assign(variable.constraint(variable)))

    @abc.abstractmethod
    def _update(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        """Changes one variable. A sparse gradient names each row at most once."""


def _kernel(dense: Callable, sparse: Callable, gradient: Any, **arguments: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return sparse(grad=gradient.values, indices=gradient.indices, **arguments)
    return dense(grad=gradient, **arguments)


def _dense(gradient: Any, variable: tf.Variable) -> tf.Tensor:
    """For optimizers whose averages decay in every row, used or not."""
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])
    return gradient


class SGD(Optimizer):
    _HYPER: ClassVar = {"momentum": 0.0}

    def __init__(self, learning_rate: float = 0.01) -> None:
        super().__init__(learning_rate)

    def _update(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        rate = hyper["learning_rate"]
        if isinstance(gradient, tf.IndexedSlices):
            return variable.scatter_sub(tf.IndexedSlices(rate * gradient.values, gradient.indices))
        return tf.raw_ops.ResourceApplyGradientDescent(
            var=variable.handle, alpha=rate, delta=gradient
        )


class Adagrad(Optimizer):
    _SLOTS: ClassVar = {"accumulator": 0.1}

    def _update(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        return _kernel(
            tf.raw_ops.ResourceApplyAdagradV2,
            tf.raw_ops.ResourceSparseApplyAdagradV2,
            gradient,
            var=variable.handle,
            accum=slots[0].handle,
            lr=hyper["learning_rate"],
            epsilon=_EPSILON,
        )


class Ftrl(Optimizer):
    _HYPER: ClassVar = {
        "beta": 0.0,
        "l1_regularization_strength": 0.0,
        "l2_regularization_strength": 0.0,
        "learning_rate_power": -0.5,
    }
    _SLOTS: ClassVar = {"accumulator": 0.1, "linear": 0.0}

    def _update(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        rate = hyper["learning_rate"]
        return _kernel(
            tf.raw_ops.ResourceApplyFtrl,
            tf.raw_ops.ResourceSparseApplyFtrl,
            gradient,
            var=variable.handle,
            accum=slots[0].handle,
            linear=slots[1].handle,
            lr=rate,
            l1=hyper["l1_regularization_strength"],
            l2=hyper["l2_regularization_strength"] + hyper["beta"] / (2 * rate),
            lr_power=hyper["learning_rate_power"],
        )


class Adam(Optimizer):
    _HYPER: ClassVar = {"beta_1": 0.9, "beta_2": 0.999}
    _SLOTS: ClassVar = {"m": 0.0, "v": 0.0}

    def _update(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        return tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=slots[0].handle,
            v=slots[1].handle,
            beta1_power=hyper["beta_1"] ** hyper["step"],
            beta2_power=hyper["beta_2"] ** hyper["step"],
            lr=hyper["learning_rate"],
            beta1=hyper["beta_1"],
            beta2=hyper["beta_2"],
            epsilon=_EPSILON,
            grad=_dense(gradient, variable),
        )


class RMSprop(Optimizer):
    _HYPER: ClassVar = {"momentum": 0.0, "rho": 0.9}
    _SLOTS: ClassVar = {"rms": 0.0}

    def _update(self, hyper: Hyper, variable: tf.Variable, gradient: Any, *slots: Any) -> Any:
        gradient, rho = _dense(gradient, variable), hyper["rho"]
        mean_square = slots[0].assign(rho * slots[0] + (1 - rho) * tf.square(gradient))
        change = hyper["learning_rate"] * gradient / (tf.sqrt(mean_square) + _EPSILON)
        return variable.assign_sub(change)
