"""Turns the weights that a `model_fn` gives to a Keras 2 model into its initial values.

In a graph, Keras 2 sets weights in a session of its own. The Estimator trains in another session,
which would start from the layers' random initializers.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf import keras as private
from ..graphs import reachable
from .build import GraphBuild
from .ordering import new_ops
from .variables import set_initial_value

if TYPE_CHECKING:
    import tf_keras
    from numpy.typing import ArrayLike

# Initial values are constants in the graph, and a graph of over 2 GiB cannot be saved.
_MAX_BYTES = 2**30


def set_values(
    build: GraphBuild, original: Callable, tuples: Iterable[tuple[tf.Variable, ArrayLike]]
) -> None:
    """Handles `batch_set_value`, without opening a session that a cluster's graph might not fit."""
    pairs = [(private.without_autocast(variable), value) for variable, value in tuples]
    in_this_graph = v1.get_default_graph() is build.graph and all(
        isinstance(variable, tf.Variable) and private.graph_of(variable) is build.graph
        for variable, _ in pairs
    )
    if not in_this_graph:
        original(pairs)
        return
    _set_initial_values(build, pairs)
    _update_keras_session(build, [variable for variable, _ in pairs])


def load_own_variables(
    build: GraphBuild, original: Callable, layer: tf_keras.layers.Layer, store: Mapping
) -> None:
    """Loads a layer's part of a weights file, and makes what it assigns the initial values."""
    with new_ops() as ops:
        original(layer, store)
    weights = map(private.without_autocast, layer.weights)
    by_op = {copy.op: weight for weight in weights for copy in private.copies(weight)}
    assignments = [op for op in ops if op.type == "AssignVariableOp" and op.inputs[0].op in by_op]
    loaded = [by_op[op.inputs[0].op] for op in assignments]
    for weight, assignment in zip(loaded, assignments, strict=True):
        set_initial_value(weight, assignment.inputs[1])
    _update_keras_session(build, loaded)


def keep_session_weights(build: GraphBuild) -> None:
    """Makes the values that were set in Keras's own session initial values too.

    That covers `set_value`, and `load_weights` from a TensorFlow checkpoint, which also restores
    the weights that the model creates later. So this runs when the `model_fn` has returned.
    """
    session = private.keras_2_session(build.graph)
    if session is None:
        return
    variables = [
        variable
        for variable in map(private.without_autocast, v1.global_variables())
        if private.was_set_in_session(variable) and not _starts_from_checkpoint(variable)
    ]
    with tf.init_scope():
        checks = [v1.is_variable_initialized(private.copies(each)[0]) for each in variables]
        variables = list(itertools.compress(variables, session.run(checks)))
        values = session.run([private.copies(variable)[0] for variable in variables])
    _set_initial_values(build, zip(variables, values, strict=True))


def _starts_from_checkpoint(variable: tf.Variable) -> bool:
    """Whether `init_from_checkpoint`, or the loader of a SavedModel, has set the initializer."""
    return any(op.type == "RestoreV2" for op in reachable([variable.initializer]))


def _set_initial_values(build: GraphBuild, pairs: Iterable[tuple[tf.Variable, ArrayLike]]) -> None:
    changed = []
    for variable, value in pairs:
        array = np.array(value, variable.dtype.as_numpy_dtype)
        variable.shape.assert_is_compatible_with(array.shape)
        # Each replica sets the same weights, and the graph needs them only once.
        previous = build.initial_arrays.get(variable.name)
        if previous is None or not np.array_equal(array, previous):
            changed.append((variable, array))
    arrays = build.initial_arrays | {variable.name: array for variable, array in changed}
    if sum(array.nbytes for array in arrays.values()) > _MAX_BYTES:
        tf.get_logger().warning(
            "The weights that the model_fn gives to a Keras 2 model are NOT used: they are too "
            "large to keep in the graph. Save them as a checkpoint, and pass it as warm_start_from."
        )
        return
    build.initial_arrays = arrays
    for variable, array in changed:
        with tf.init_scope():
            set_initial_value(variable, tf.constant(array, name="loaded_weight"))


def _update_keras_session(build: GraphBuild, variables: Sequence[tf.Variable]) -> None:
    """Lets `get_weights` see the new values, if Keras has opened its session already."""
    if session := private.keras_2_session(build.graph):
        with tf.init_scope():
            session.run([variable.initializer for variable in variables])
