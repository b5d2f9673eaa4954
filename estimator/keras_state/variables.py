"""Keras 3 variables as a graph needs them: well named, in the right collections, and assignable."""

import posixpath
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from .._tf import keras as private
from ..checkpoints.optional import mark_optional
from .ordering import after, ancestors, new_ops, writes_among
from .patching import Build, diverted, intercept

_Keys = tf.compat.v1.GraphKeys
_SEED_STATE = "seed_generator_state"
_STATISTICS = {"moving_mean", "moving_variance", "moving_stddev", "renorm_mean", "renorm_stddev"}
_LIVE_VALUES = {"VarHandleOp", "VariableV2", "IteratorGetNext", "Placeholder"}


def patch_keras_3(keras: SimpleNamespace) -> None:
    def create(build: Build, original: Callable, variable: Any, value: Any) -> None:
        owners = private.scope_owners()
        in_metric = bool(owners) and isinstance(owners[-1], keras.public.Metric)
        if not isinstance(value, tf.Variable):
            value = _new_variable(build, variable, value, in_metric)
        private.store(variable, value)

    intercept(keras.name_scope, "__enter__", _enter_name_scope)
    intercept(keras.Variable, private.CREATE, create)
    keras.Variable.value = property(diverted(keras.Variable.value.fget, _read))
    intercept(keras.Variable, "assign", _assign)
    intercept(keras.Variable, "trainable", _set_trainable)
    intercept(keras.Variable, "constraint", _set_constraint)
    intercept(tf.compat.v1.train.Optimizer, "compute_gradients", _compute_gradients)
    intercept(tf.compat.v1.train.Optimizer, "apply_gradients", _apply_gradients)


def _enter_name_scope(build: Build, original: Callable, scope: Any) -> Any:
    if not private.scope_owners() and tf.compat.v1.get_default_graph() is build.graph:
        build.thread.outer_name_scope = tf.get_current_name_scope()
    return original(scope)


def _new_variable(build: Build, variable: Any, value: Any, in_metric: bool) -> tf.Variable:
    """Named by the user's scopes and the Keras path. TensorFlow's own name would count calls."""
    aggregation = tf.VariableAggregation[(variable.aggregation or "none").upper()]
    on_read = in_metric or getattr(variable, "synchronization", None) == "on_read"
    if variable.name in _STATISTICS and not variable.trainable:
        # As in Keras 2, each replica keeps its own, and a checkpoint holds their mean.
        on_read, aggregation = True, tf.VariableAggregation.MEAN
    outer = build.thread.outer_name_scope if private.scope_owners() else tf.get_current_name_scope()
    scope = posixpath.dirname(posixpath.join(outer, variable.path))
    with tf.init_scope(), build.graph.name_scope(scope and f"{scope}/"):
        # `tf.Variable` would put every replica's copy in the collections, and so in checkpoints.
        created = tf.compat.v1.Variable(
            value,
            name=variable.name,
            trainable=variable.trainable,
            use_resource=True,
            collections=[_Keys.LOCAL_VARIABLES if in_metric else _Keys.GLOBAL_VARIABLES],
            aggregation=aggregation,
            synchronization=tf.VariableSynchronization["ON_READ" if on_read else "AUTO"],
            **private.declared(variable),
        )
    if variable.name == _SEED_STATE:
        mark_optional(created)
    # Keras assigns "old value plus increment", which must not be summed over replicas.
    return private.unaggregated(created) if in_metric or variable.name == _SEED_STATE else created


def _read(build: Build, original: Callable, variable: Any) -> Any:
    if private.stored(variable) is not None and private.graph_of(variable) is not build.graph:
        raise ValueError(
            f"The Keras variable {variable.path} was created outside this model_fn call, so it is "
            "not in the graph. Create its layer, model or metric in the model_fn. To start from "
            "its weights, take get_weights() outside and call set_weights(...) inside."
        )
    return original(variable)


def _assign(build: Build, original: Callable, variable: Any, value: Any) -> Any:
    """Returns a tensor that runs the write, as `tf.Variable.assign` does."""
    doing = build.thread.doing
    if tf.compat.v1.get_default_graph() is not build.graph or build.applying or doing == "call":
        return original(variable, value)
    with tf.name_scope("assign"), new_ops() as ops:
        waits = tf.no_op().control_inputs  # Then the program has said when it is to run.
        tensor = original(variable, value)
    writes = writes_among(ops)
    if writes and (doing == "build" or not (tf.is_tensor(value) or waits)):
        _start_from(variable, tensor)
    return after(writes, tensor)


def _start_from(variable: Any, value: tf.Tensor) -> None:
    """Eagerly, `set_weights` and a write in `build` happen once, before training."""
    if any(op.type in _LIVE_VALUES for op in ancestors(value.op)):
        raise ValueError(
            f"A Keras layer's build or set_weights gives {variable.path} a value that comes from a "
            "variable or from the input. In a model_fn it can assign only a value that is known "
            "before training starts. Give the variable an initializer instead."
        )
    for copy in private.copies(private.stored(variable)):
        with tf.init_scope(), tf.device(copy.device):
            private.set_initial_value(copy, value)


def _set_trainable(build: Build, original: Callable, variable: Any, trainable: bool) -> None:
    """Keeps frozen weights from v1 optimizers, which train whatever is in the collection."""
    original(variable, trainable)
    if (stored := private.stored(variable)) is None:
        return
    collection = build.graph.get_collection_ref(_Keys.TRAINABLE_VARIABLES)
    if not trainable:
        collection[:] = [other for other in collection if other is not stored]
    elif stored.trainable and all(other is not stored for other in collection):
        collection.append(stored)


def _set_constraint(build: Build, original: Callable, variable: Any, constraint: Any) -> None:
    original(variable, constraint)
    if private.stored(variable) is not None:
        for copy in private.copies(private.stored(variable)):
            private.set_constraint(copy, constraint)


def _compute_gradients(
    build: Build,
    original: Callable,
    optimizer: Any,
    loss: Any,
    var_list: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Lets a v1 optimizer take `model.trainable_variables`."""
    if isinstance(var_list, list | tuple):
        var_list = [private.stored(variable) for variable in var_list]
    return original(optimizer, loss, var_list, *args, **kwargs)


def _apply_gradients(
    build: Build,
    original: Callable,
    optimizer: Any,
    grads_and_vars: Iterable,
    *args: Any,
    **kwargs: Any,
) -> Any:
    pairs = [(gradient, private.stored(variable)) for gradient, variable in grads_and_vars]
    return original(optimizer, pairs, *args, **kwargs)
