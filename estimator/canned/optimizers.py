"""Resolves the `optimizer` argument of a ready-made model: a name, an instance or a function."""

import copy
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from .._tf.legacy_optimizer import forward_later_settings
from ..heads import training
from ..heads.types import KerasOptimizer, TrainOp
from . import plain_optimizers as plain
from .types import OptimizerArgument, V1OptimizerArgument

v1 = tf.compat.v1

_V1_BY_NAME = {
    "Adagrad": v1.train.AdagradOptimizer,
    "Adam": v1.train.AdamOptimizer,
    "Ftrl": v1.train.FtrlOptimizer,
    "RMSProp": v1.train.RMSPropOptimizer,
    "SGD": v1.train.GradientDescentOptimizer,
}
_V2_BY_NAME = {
    "Adagrad": plain.Adagrad,
    "Adam": plain.Adam,
    "Ftrl": plain.Ftrl,
    "RMSProp": plain.RMSprop,
    "SGD": plain.SGD,
}

# Each legacy optimizer that has trained a graph, mapped to a copy from before that. If it could not
# be copied, the value is the reason.
_UNUSED_COPIES: weakref.WeakKeyDictionary[KerasOptimizer, KerasOptimizer | str] = (
    weakref.WeakKeyDictionary()
)


def get_optimizer_instance(
    opt: V1OptimizerArgument, learning_rate: float | None = None
) -> tf.compat.v1.train.Optimizer:
    """Returns the optimizer that a v1 model uses for its `optimizer` argument.

    Args:
        opt: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one.
        learning_rate: The learning rate. It is needed with a name, and ignored otherwise.

    Returns:
        A `tf.compat.v1.train.Optimizer`.

    Raises:
        ValueError: `opt` is an unknown name or another kind of optimizer, or it is a name and
            there is no `learning_rate`.
    """
    if isinstance(opt, str) and opt in _V1_BY_NAME and not learning_rate:
        raise ValueError(f"The optimizer {opt!r} needs a learning_rate. Got {learning_rate}.")
    optimizer = _instantiate(opt, learning_rate, _V1_BY_NAME)
    if not isinstance(optimizer, v1.train.Optimizer):
        raise ValueError(
            "The optimizer of a v1 model must be a tf.compat.v1.train.Optimizer, a function that "
            f"returns one, or a name from {list(_V1_BY_NAME)}. Got {optimizer!r}."
        )
    return optimizer


def get_optimizer_instance_v2(
    opt: OptimizerArgument, learning_rate: float | None = None
) -> KerasOptimizer:
    """Returns the optimizer that a v2 model uses for its `optimizer` argument.

    Args:
        opt: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one.
        learning_rate: The learning rate for a name. By default it is 0.001, or 0.01 for SGD.

    Returns:
        A Keras optimizer or, for a name, one with the interface of Keras 2's legacy optimizers.

    Raises:
        ValueError: `opt` is an unknown name or another kind of optimizer.
    """
    optimizer = _instantiate(opt, learning_rate, _V2_BY_NAME)
    if not training.is_keras_optimizer(optimizer):
        raise ValueError(
            "The optimizer of a v2 model must be a Keras optimizer, a function that returns one, "
            f"or a name from {list(_V2_BY_NAME)}. Got {optimizer!r}. Those of tf.compat.v1.train "
            "go with the models of tf.compat.v1.estimator."
        )
    return optimizer


def _instantiate(opt: object, learning_rate: float | None, by_name: Mapping[str, Callable]) -> Any:
    if not isinstance(opt, str):
        return opt() if callable(opt) else opt
    if opt not in by_name:
        raise ValueError(f"Unsupported optimizer name {opt!r}. Choose from {list(by_name)}.")
    return by_name[opt](learning_rate) if learning_rate else by_name[opt]()


def for_current_graph(
    opt: OptimizerArgument, learning_rate: float | None = None, advances_step: bool = True
) -> KerasOptimizer:
    """Returns a v2 optimizer whose variables will be created in the default graph.

    Args:
        opt: The model's `optimizer` argument.
        learning_rate: The learning rate, if `opt` is a name.
        advances_step: Whether each of the optimizer's steps adds 1 to the global step.
    """
    optimizer: Any = get_optimizer_instance_v2(opt, learning_rate)
    is_legacy = hasattr(optimizer, "get_updates")
    if optimizer is opt and is_legacy:
        return _legacy_instance_for_current_graph(optimizer, advances_step)
    if optimizer is opt:
        # Newer optimizers create variables in their constructor, which ran outside this graph.
        optimizer = _from_own_config(optimizer)
    if not advances_step:
        return optimizer
    global_step = v1.train.get_or_create_global_step()
    if not is_legacy:
        return _WithGlobalStep(optimizer, global_step)
    optimizer.iterations = global_step
    return optimizer


def _legacy_instance_for_current_graph(instance: Any, advances_step: bool) -> KerasOptimizer:
    """Returns the instance itself in the first graph that it trains, and a copy in later ones.

    Its variables tie it to that first graph. All the replicas in a graph share one optimizer.
    """
    # A collection whose key is not a string is left out of saved graphs.
    in_this_graph = v1.get_collection_ref(("ready_made_optimizer", id(instance)))
    is_new = not in_this_graph
    if is_new:
        in_this_graph.append(_unused(instance))
    [optimizer] = in_this_graph
    if advances_step:
        global_step = v1.train.get_or_create_global_step()
        if is_new or optimizer.iterations is not global_step:
            optimizer.iterations = global_step
    return optimizer


def _unused(instance: KerasOptimizer) -> KerasOptimizer:
    """Returns the instance the first time, and after that a copy that has not trained."""
    if instance not in _UNUSED_COPIES:
        try:
            _UNUSED_COPIES[instance] = copy.deepcopy(instance)
        except Exception as error:  # This matters only if there is a second graph to train.
            _UNUSED_COPIES[instance] = repr(error)
        else:
            forward_later_settings(instance, _UNUSED_COPIES[instance])
        return instance
    unused = _UNUSED_COPIES[instance]
    if isinstance(unused, str):
        kind = type(instance).__name__
        raise RuntimeError(
            f"This {kind} has trained another graph, and cannot be copied for a new one: {unused}. "
            f"As the optimizer, pass a function that makes it: lambda: {kind}(...)."
        )
    return copy.deepcopy(unused)


def _from_own_config(optimizer: Any) -> KerasOptimizer:
    kind = type(optimizer)
    try:
        return kind.from_config(optimizer.get_config())
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(
            f"Each graph needs its own optimizer, and Keras cannot copy this {kind.__name__}, as "
            "happens when the learning rate is a function or a schedule of your own. Pass a "
            f"function that makes it: lambda: {kind.__name__}(...)."
        ) from error


class _WithGlobalStep:
    """Wraps an optimizer that counts its own iterations, and advances the global step with it."""

    def __init__(self, optimizer: KerasOptimizer, global_step: tf.Variable) -> None:
        self._optimizer = optimizer
        self._global_step = global_step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[tf.Tensor, tf.Variable]], **options: Any
    ) -> TrainOp:
        with tf.control_dependencies([self._optimizer.apply_gradients(grads_and_vars, **options)]):
            return tf.group(self._global_step.assign_add(1))
