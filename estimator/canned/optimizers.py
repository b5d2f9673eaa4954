"""Resolves the `optimizer` argument of a ready-made model: a name, an instance or a callable."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..heads import training
from . import plain_optimizers as plain

_V1 = {
    "Adagrad": tf.compat.v1.train.AdagradOptimizer,
    "Adam": tf.compat.v1.train.AdamOptimizer,
    "Ftrl": tf.compat.v1.train.FtrlOptimizer,
    "RMSProp": tf.compat.v1.train.RMSPropOptimizer,
    "SGD": tf.compat.v1.train.GradientDescentOptimizer,
}
_V2 = {
    "Adagrad": plain.Adagrad,
    "Adam": plain.Adam,
    "Ftrl": plain.Ftrl,
    "RMSProp": plain.RMSprop,
    "SGD": plain.SGD,
}


def _resolve(opt: Any, learning_rate: float | None, by_name: Mapping[str, Callable]) -> Any:
    if not isinstance(opt, str):
        return opt() if callable(opt) else opt
    if opt not in by_name:
        raise ValueError(f"Unsupported optimizer name {opt!r}. Choose from {list(by_name)}.")
    if not learning_rate and by_name is _V1:
        raise ValueError(f"The optimizer {opt!r} needs a learning_rate. Got {learning_rate}.")
    return by_name[opt](learning_rate) if learning_rate else by_name[opt]()


def get_optimizer_instance(opt: Any, learning_rate: float | None = None) -> Any:
    """Returns a `tf.compat.v1.train.Optimizer`. `learning_rate` applies only to a name.

    get_optimizer_instance("Adagrad", learning_rate=0.05)
    """
    optimizer = _resolve(opt, learning_rate, _V1)
    if not isinstance(optimizer, tf.compat.v1.train.Optimizer):
        raise ValueError(
            "A v1 model needs a tf.compat.v1.train.Optimizer, a function that returns one, or a "
            f"name from {list(_V1)}. Got {optimizer!r}."
        )
    return optimizer


def get_optimizer_instance_v2(opt: Any, learning_rate: float | None = None) -> Any:
    """Returns a Keras-style optimizer. `learning_rate` applies only to a name.

    get_optimizer_instance_v2("Adam")
    """
    optimizer = _resolve(opt, learning_rate, _V2)
    if not training.is_keras_style(optimizer):
        raise ValueError(
            "A v2 model needs a Keras optimizer, a function that returns one, or a name from "
            f"{list(_V2)}. Got {optimizer!r}. Those of tf.compat.v1.train go with the models of "
            "tf.compat.v1.estimator."
        )
    return optimizer


def for_graph(opt: Any, learning_rate: float | None = None, counts: bool = True) -> Any:
    """A v2 optimizer for the current graph. If it `counts`, each step advances the global step.

    An instance is copied, since its variables would tie it to the first graph that it trains.
    """
    optimizer = get_optimizer_instance_v2(opt, learning_rate)
    legacy = hasattr(optimizer, "get_updates")
    if optimizer is opt:
        optimizer = copy.deepcopy(opt) if legacy else _rebuilt(opt)
    if not counts:
        return optimizer
    global_step = tf.compat.v1.train.get_or_create_global_step()
    if not legacy:
        return _Counting(optimizer, global_step)
    optimizer.iterations = global_step
    return optimizer


def _rebuilt(optimizer: Any) -> Any:
    kind = type(optimizer)
    try:
        return kind.from_config(optimizer.get_config())
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(
            f"Each graph needs its own optimizer, and Keras cannot copy this {kind.__name__}, as "
            "happens when the learning rate is a function or a schedule of your own. Pass a "
            f"function that makes it: lambda: {kind.__name__}(...)."
        ) from error


class _Counting:
    """An optimizer that keeps its own count of iterations, and advances the global step too."""

    def __init__(self, optimizer: Any, global_step: tf.Variable) -> None:
        self._optimizer, self._global_step = optimizer, global_step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def apply_gradients(self, grads_and_vars: Any, **options: Any) -> Any:
        with tf.control_dependencies([self._optimizer.apply_gradients(grads_and_vars, **options)]):
            return tf.group(self._global_step.assign_add(1))
