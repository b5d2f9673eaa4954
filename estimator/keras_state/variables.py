"""The handlers for Keras 3 variables: their names, their collections and assignments to them."""

from __future__ import annotations

import posixpath
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf import keras as private
from ..checkpoints.optional import mark_optional
from ..graphs import reachable
from .build import GraphBuild
from .ordering import depending_on, new_ops, writes_among

if TYPE_CHECKING:
    import keras
    from numpy.typing import ArrayLike

_SEED_STATE = "seed_generator_state"
_BATCH_STATISTICS = {
    "moving_mean",
    "moving_variance",
    "moving_stddev",
    "renorm_mean",
    "renorm_stddev",
}
# The ops whose values are not known before training starts.
_RUN_TIME_OPS = {"VarHandleOp", "VariableV2", "IteratorGetNext", "Placeholder"}


def create(
    build: GraphBuild,
    original: Callable,
    variable: keras.Variable,
    value: tf.Variable | tf.Tensor | Callable[[], tf.Tensor],
) -> None:
    """Gives a new Keras variable its `tf.Variable`, unless `value` is one already."""
    is_variable = isinstance(value, tf.Variable)
    private.store(variable, value if is_variable else _new_tf_variable(build, variable, value))


def _new_tf_variable(
    build: GraphBuild, variable: keras.Variable, value: tf.Tensor | Callable[[], tf.Tensor]
) -> tf.Variable:
    owners = private.scope_owners()
    in_metric = bool(owners) and isinstance(owners[-1], sys.modules["keras"].Metric)
    aggregation = tf.VariableAggregation[(variable.aggregation or "none").upper()]
    sync_on_read = in_metric or getattr(variable, "synchronization", None) == "on_read"
    if variable.name in _BATCH_STATISTICS and not variable.trainable:
        # As in Keras 2, each replica keeps its own statistics, and a checkpoint holds their mean.
        sync_on_read, aggregation = True, tf.VariableAggregation.MEAN

    # The name is the user's scope plus the Keras path. TensorFlow's present scope will not do,
    # because it gains a suffix each time that a layer opens it.
    user_scope = build.thread.outer_name_scope if owners else tf.get_current_name_scope()
    scope = posixpath.dirname(posixpath.join(user_scope, variable.path))
    dtype, shape = private.declared_dtype_and_shape(variable)
    collection = v1.GraphKeys.LOCAL_VARIABLES if in_metric else v1.GraphKeys.GLOBAL_VARIABLES
    with tf.init_scope(), build.graph.name_scope(scope and f"{scope}/"):
        # `tf.Variable` would put every replica's copy in the collections, and so in checkpoints.
        created = v1.Variable(
            value,
            name=variable.name,
            dtype=dtype,
            shape=shape,
            trainable=variable.trainable,
            use_resource=True,
            collections=[collection],
            aggregation=aggregation,
            synchronization=tf.VariableSynchronization["ON_READ" if sync_on_read else "AUTO"],
        )
    if variable.name == _SEED_STATE:
        mark_optional(created)
    # Keras updates these by assigning the old value plus an increment. A strategy must not add
    # such values up across replicas.
    return private.unaggregated(created) if in_metric or variable.name == _SEED_STATE else created


def enter_name_scope(
    build: GraphBuild, original: Callable, scope: keras.name_scope
) -> keras.name_scope:
    """Remembers TensorFlow's name scope when Keras opens its outermost one."""
    if not private.scope_owners() and v1.get_default_graph() is build.graph:
        build.thread.outer_name_scope = tf.get_current_name_scope()
    return original(scope)


def read(build: GraphBuild, original: Callable, variable: keras.Variable) -> tf.Variable:
    """Returns `variable.value`, after checking that the variable is in this graph."""
    if private.stored(variable) is not None and private.graph_of(variable) is not build.graph:
        raise ValueError(
            f"The Keras variable {variable.path} was created outside this model_fn call, so it is "
            "not in the graph. Create its layer, model or metric in the model_fn. To start from "
            "its weights, take get_weights() outside and call set_weights(...) inside."
        )
    return original(variable)


def assign(
    build: GraphBuild, original: Callable, variable: keras.Variable, value: tf.Tensor | ArrayLike
) -> tf.Tensor:
    """Returns a tensor that runs the write, as `tf.Variable.assign` does.

    An assignment that would happen once in eager code also sets the variable's initial value. That
    is one in `build` or `set_weights`, or one of an array outside `tf.control_dependencies`.
    """
    layer_method = build.thread.layer_method
    in_function = v1.get_default_graph() is not build.graph
    if in_function or build.in_optimizer_step or layer_method == "call":
        return original(variable, value)  # What surrounds this write makes sure that it runs.
    stored = private.stored(variable)
    with tf.name_scope("assign"), new_ops() as ops:
        has_control_dependencies = bool(tf.no_op().control_inputs)
        happens_once = layer_method == "build" or not (
            tf.is_tensor(value) or has_control_dependencies
        )
        if happens_once:
            # CentralStorage refuses a write from a replica, but here all write the same value.
            private.store(variable, private.unaggregated(stored))
        try:
            tensor = original(variable, value)
        finally:
            private.store(variable, stored)
    writes = writes_among(ops)
    if writes and happens_once:
        _check_known_before_training(variable, tensor)
        set_initial_value(stored, tensor)
    return depending_on(writes, tensor)


def depends_on_run_time_values(value: tf.Tensor | tf.Variable) -> bool:
    """Whether `value` is a variable, or is computed from one or from the input."""
    if not tf.is_symbolic_tensor(value):
        return isinstance(value, tf.Variable)
    return any(op.type in _RUN_TIME_OPS for op in reachable([value.op]))


def _check_known_before_training(variable: keras.Variable, value: tf.Tensor) -> None:
    if depends_on_run_time_values(value):
        raise ValueError(
            f"A Keras layer's build or set_weights gives {variable.path} a value that comes from a "
            "variable or from the input. In a model_fn it can assign only a value that is known "
            "before training starts. Give the variable an initializer instead."
        )


def set_initial_value(variable: tf.Variable, value: tf.Tensor) -> None:
    """Makes every replica's copy of `variable` start from `value`."""
    for copy in private.copies(variable):
        with tf.init_scope(), tf.device(copy.device):
            private.set_initial_value(copy, value)


def list_central_variables_once() -> None:
    """Takes a variable out of `GLOBAL_VARIABLES` if its CentralStorage wrapper is there too.

    `tf.Variable`, which Keras 2 uses, lists both. They have one name, so no saver accepts them.
    """
    listed = v1.get_collection_ref(v1.GraphKeys.GLOBAL_VARIABLES)
    inner = {id(plain) for each in listed if (plain := private.unaggregated(each)) is not each}
    listed[:] = [variable for variable in listed if id(variable) not in inner]


def set_trainable(
    build: GraphBuild, original: Callable, variable: keras.Variable, trainable: bool
) -> None:
    """Keeps the `TRAINABLE_VARIABLES` collection, which v1 optimizers train, up to date."""
    original(variable, trainable)
    if (stored := private.stored(variable)) is None:
        return
    collection = build.graph.get_collection_ref(v1.GraphKeys.TRAINABLE_VARIABLES)
    if not trainable:
        collection[:] = [other for other in collection if other is not stored]
    elif stored.trainable and all(other is not stored for other in collection):
        collection.append(stored)


def set_constraint(
    build: GraphBuild, original: Callable, variable: keras.Variable, constraint: Callable | None
) -> None:
    """Sets the constraint on the `tf.Variable` too."""
    original(variable, constraint)
    if (stored := private.stored(variable)) is not None:
        for copy in private.copies(stored):
            private.set_constraint(copy, constraint)


def compute_v1_gradients(
    build: GraphBuild,
    original: Callable,
    optimizer: v1.train.Optimizer,
    loss: tf.Tensor,
    var_list: Iterable[keras.Variable | tf.Variable] | None = None,
    *args: Any,
    **kwargs: Any,
) -> list[tuple[tf.Tensor, tf.Variable]]:
    """Calls a v1 optimizer's `compute_gradients` with each Keras variable's `tf.Variable`."""
    if isinstance(var_list, list | tuple):
        var_list = [private.stored(variable) for variable in var_list]
    return original(optimizer, loss, var_list, *args, **kwargs)


def apply_v1_gradients(
    build: GraphBuild,
    original: Callable,
    optimizer: v1.train.Optimizer,
    grads_and_vars: Iterable[tuple[tf.Tensor, keras.Variable | tf.Variable]],
    *args: Any,
    **kwargs: Any,
) -> tf.Operation:
    """Calls a v1 optimizer's `apply_gradients` with each Keras variable's `tf.Variable`."""
    pairs = [(gradient, private.stored(variable)) for gradient, variable in grads_and_vars]
    return original(optimizer, pairs, *args, **kwargs)
