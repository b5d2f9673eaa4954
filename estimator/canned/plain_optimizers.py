"""The optimizers that v2 models know by name. They are written in plain ops, and need no Keras.

They follow Keras 2's legacy optimizers in their arithmetic and in the names of their variables,
hyperparameters included, so that each can continue from a checkpoint of the other.
"""

import abc
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

import tensorflow as tf

from ..heads.types import TrainOp
from .weights import new_variable

_EPSILON = 1e-7
Hyperparameters = dict[str, tf.Tensor]
Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


class Optimizer(abc.ABC):
    """Applies gradients in a graph or eagerly, under any strategy.

    The methods are those of Keras 2's legacy optimizers, which heads in other programs call.

    Example:
        optimizer = Adam(learning_rate=0.01)
        optimizer.iterations = tf.compat.v1.train.get_global_step()
        train_op = optimizer.minimize(loss, variables)
    """

    # The hyperparameters other than the learning rate, with their values.
    _HYPER: ClassVar[dict[str, float]] = {}
    # The state that is kept for each trained variable, with its initial value.
    _SLOTS: ClassVar[dict[str, float]] = {}

    def __init__(self, learning_rate: float = 0.001) -> None:
        self.learning_rate: float | tf.Tensor = learning_rate
        self.clipnorm: float | None = None
        self.iterations: tf.Variable | None = None
        self._variables: dict[Hashable, tf.Variable] = {}

    @property
    def lr(self) -> float | tf.Tensor:
        return self.learning_rate

    @lr.setter
    def lr(self, rate: float | tf.Tensor) -> None:
        self.learning_rate = rate

    def get_config(self) -> dict[str, Any]:
        name = type(self).__name__
        return {"name": name, "learning_rate": self.learning_rate, "decay": 0.0, **self._HYPER}

    def variables(self) -> list[tf.Variable]:
        return list(self._variables.values())

    def get_gradients(self, loss: tf.Tensor, params: Sequence[tf.Variable]) -> list[Gradient]:
        gradients = tf.gradients(loss, list(params))
        if unused := [p.name for p, g in zip(params, gradients, strict=True) if g is None]:
            raise ValueError(f"The loss has no gradient for {unused}. Leave them out of training.")
        return gradients

    def get_updates(self, loss: tf.Tensor, params: Sequence[tf.Variable]) -> list[TrainOp]:
        return [self.apply_gradients(zip(self.get_gradients(loss, params), params, strict=True))]

    def minimize(self, loss: tf.Tensor | Callable, var_list: Sequence[tf.Variable]) -> TrainOp:
        if not callable(loss):
            return self.get_updates(loss, var_list)[0]
        with tf.GradientTape() as tape:
            value = loss()
        return self.apply_gradients(zip(tape.gradient(value, var_list), var_list, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]], name: str | None = None
    ) -> TrainOp:
        """Sums the gradients of all replicas, applies them, and adds 1 to `iterations`."""
        pairs = [pair for pair in grads_and_vars if pair[0] is not None]
        if not pairs:
            raise ValueError("No variable has a gradient. Does the loss depend on any of them?")
        with tf.name_scope(type(self).__name__):
            step = tf.distribute.get_replica_context().merge_call(
                self._apply_across_replicas, args=(pairs,)
            )
            return tf.group(step, name=name) if name else step

    def _apply_across_replicas(
        self, strategy: tf.distribute.Strategy, pairs: list[tuple[Gradient, tf.Variable]]
    ) -> TrainOp:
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
            apply = functools.partial(self._apply_to_variable, hyper)
            updates += extended.update(variable, apply, (gradient, *slots), group=False)
        with tf.control_dependencies([tf.group(updates)]):
            return tf.group(self.iterations.assign_add(1))

    def _hyper(self, name: str, value: float | tf.Tensor) -> tf.Tensor:
        """Reads a hyperparameter. A number is stored in a variable, so checkpoints hold it."""
        if tf.is_tensor(value):
            return tf.identity(value)
        return tf.identity(self._variable(name, name, value, [], tf.float32))

    def _slot(self, variable: tf.Variable, slot: str) -> tf.Variable:
        name = f"{variable.name.rpartition(':')[0]}/{slot}"
        key = (variable.ref(), slot)
        return self._variable(key, name, self._SLOTS[slot], variable.shape, variable.dtype)

    def _variable(
        self, key: Hashable, name: str, value: float, shape: Sequence[int], dtype: tf.DType
    ) -> tf.Variable:
        if key not in self._variables:
            with tf.init_scope():
                self._variables[key] = new_variable(
                    lambda: tf.fill(shape, tf.cast(value, dtype)),
                    trainable=False,
                    name=name,
                    aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
                )
        return self._variables[key]

    def _apply_to_variable(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
        hyper = {name: tf.cast(value, variable.dtype) for name, value in hyper.items()}
        if self.clipnorm is not None:
            gradient = tf.clip_by_norm(gradient, self.clipnorm)
        if isinstance(gradient, tf.IndexedSlices) and not _are_distinct(gradient.indices):
            rows, places = tf.unique(gradient.indices)
            summed = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
            gradient = tf.IndexedSlices(summed, rows, gradient.dense_shape)
        update = self._update(hyper, variable, gradient, *slots)
        if variable.constraint is None:
            return tf.group(update)
        with tf.control_dependencies([update]):
            return tf.group(variable.assign(variable.constraint(variable)))

    @abc.abstractmethod
    def _update(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
        """Returns the op that updates one variable. A sparse gradient has no repeated rows."""


def _are_distinct(rows: tf.Tensor) -> bool:
    """Whether the graph shows that no row is repeated, as it does for a sparse lookup."""
    if not tf.is_symbolic_tensor(rows):
        return False
    while rows.op.type in ("Identity", "Reshape"):
        rows = rows.op.inputs[0]
    return rows.op.type == "Unique" and rows.value_index == 0


def _dense_or_sparse_op(
    dense: Callable, sparse: Callable, gradient: Gradient, **arguments: tf.Tensor | float
) -> TrainOp:
    if isinstance(gradient, tf.IndexedSlices):
        return sparse(grad=gradient.values, indices=gradient.indices, **arguments)
    return dense(grad=gradient, **arguments)


def _densified(gradient: Gradient, variable: tf.Variable) -> tf.Tensor:
    """Makes a gradient dense, for optimizers whose moving averages decay in unused rows too."""
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])
    return gradient


class SGD(Optimizer):
    _HYPER: ClassVar = {"momentum": 0.0}

    def __init__(self, learning_rate: float = 0.01) -> None:
        super().__init__(learning_rate)

    def _update(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
        rate = hyper["learning_rate"]
        if isinstance(gradient, tf.IndexedSlices):
            return variable.scatter_sub(tf.IndexedSlices(rate * gradient.values, gradient.indices))
        return tf.raw_ops.ResourceApplyGradientDescent(
            var=variable.handle, alpha=rate, delta=gradient
        )


class Adagrad(Optimizer):
    _SLOTS: ClassVar = {"accumulator": 0.1}

    def _update(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
        return _dense_or_sparse_op(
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

    def _update(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
        rate = hyper["learning_rate"]
        return _dense_or_sparse_op(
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

    def _update(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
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
            grad=_densified(gradient, variable),
        )


class RMSprop(Optimizer):
    _HYPER: ClassVar = {"momentum": 0.0, "rho": 0.9}
    _SLOTS: ClassVar = {"rms": 0.0}

    def _update(
        self, hyper: Hyperparameters, variable: tf.Variable, gradient: Gradient, *slots: tf.Variable
    ) -> TrainOp:
        gradient, rho = _densified(gradient, variable), hyper["rho"]
        mean_square = slots[0].assign(rho * slots[0] + (1 - rho) * tf.square(gradient))
        change = hyper["learning_rate"] * gradient / (tf.sqrt(mean_square) + _EPSILON)
        return variable.assign_sub(change)
