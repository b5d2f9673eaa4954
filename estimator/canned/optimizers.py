"""Resolves the `optimizer` argument of a ready-made model: a name, an instance or a callable."""

import copy
from collections.abc import Callable, Mapping, Sequence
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


def fresh_optimizer(opt: Any, learning_rate: float | None = None) -> Any:
    """`get_optimizer_instance_v2`, but an instance is copied, since each serves only one graph."""
    optimizer = get_optimizer_instance_v2(opt, learning_rate)
    if optimizer is not opt:
        return optimizer
    if hasattr(opt, "get_updates"):
        return copy.deepcopy(opt)
    return type(opt).from_config(opt.get_config())


def minimize_and_count(optimizer: Any, loss: tf.Tensor, variables: Sequence[tf.Variable]) -> Any:
    """One step of a `fresh_optimizer`, which also advances the global step."""
    global_step = tf.compat.v1.train.get_or_create_global_step()
    if hasattr(optimizer, "get_updates"):
        optimizer.iterations = global_step
        return training.minimize(optimizer, loss, variables)
    with tf.control_dependencies([training.minimize(optimizer, loss, variables)]):
        return tf.compat.v1.assign_add(global_step, 1)
