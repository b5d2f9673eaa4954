"""The private names of TensorFlow, Keras 3 and Keras 2 behind Keras in an Estimator's graphs.

No Keras name is looked up when this module is imported, so one that has moved cannot break a
program that does not use it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from tensorflow.python.distribute.ps_values import AggregatingVariable
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.framework.auto_control_deps_utils import get_read_write_resource_inputs

from .keras_lookup import attribute

if TYPE_CHECKING:
    import keras
    import tf_keras
    from tensorflow.python.ops.control_flow_ops import ControlFlowContext

# `eager_mode` reads an eager variable while a graph is the default, which `tf.init_scope` cannot.
# `get_read_write_resource_inputs` is how `tf.function` tells reads from writes.
__all__ = ["eager_mode", "get_read_write_resource_inputs"]

# Graphs


def run_after(op: tf.Operation, earlier: tf.Operation) -> None:
    """Orders two ops that exist already. `tf.control_dependencies` affects only new ones.

    Does nothing if `earlier` was in fact made later, or is in another function or v1 branch.
    """
    is_visible = earlier.graph is op.graph and v1_branch(earlier) in (None, v1_branch(op))
    if is_visible and earlier._id < op._id:
        op._add_control_input(earlier)


def v1_branch(op: tf.Operation | None = None) -> ControlFlowContext | None:
    """The v1 `cond` or `while_loop` that holds `op`, or without `op`, the one being built."""
    return (op or tf.compat.v1.get_default_graph())._get_control_flow_context()


def in_v1_loop() -> bool:
    """Whether the body of a v1 `while_loop` is being built."""
    branch = v1_branch()
    return bool(branch and branch.GetWhileContext())


def finish_before_next_iteration(ops: list[tf.Operation]) -> None:
    """In the body of a `tf.while_loop`, makes each iteration run `ops` before the next starts."""
    graph = tf.compat.v1.get_default_graph()
    if graph.building_function and not graph._add_control_dependencies:
        graph.control_outputs += [op for op in ops if op not in graph.control_outputs]


def order_new_branches(graph: tf.Graph, enabled: bool) -> bool:
    """Has `tf.cond` and `tf.while_loop` run all their writes, in order. Returns the old setting."""
    previous, graph._add_control_dependencies = graph._add_control_dependencies, enabled
    return previous


def declare_reduction(*, summed: bool) -> None:
    """Tells v1 optimizers whether to add or average the replicas' gradients, as Keras 2 does."""
    kinds = tf.compat.v1.losses.Reduction
    tf.compat.v1.get_default_graph()._last_loss_reduction = kinds.SUM if summed else kinds.MEAN


def declare_loss(*, mean: bool) -> None:
    """Tells the Estimator how to report the replicas' losses, as a v1 optimizer does."""
    declare_reduction(summed=not mean)
    tf.compat.v1.get_default_graph()._is_loss_scaled_by_optimizer = mean


# Variables


def copies(variable: tf.Variable) -> list[tf.Variable]:
    """The plain variables inside one that a strategy made. A plain variable is its only copy."""
    return list(getattr(variable, "_values", None) or [unaggregated(variable)])


def unaggregated(variable: tf.Variable) -> tf.Variable:
    """Takes off the wrapper with which CentralStorage makes each write wait for all replicas."""
    return variable.get() if isinstance(variable, AggregatingVariable) else variable


def set_initial_value(copy: tf.Variable, value: tf.Tensor) -> None:
    """Replaces a plain variable's initializer, as `init_from_checkpoint` does."""
    if copy.op.type == "VarHandleOp":
        copy._initializer_op = tf.raw_ops.AssignVariableOp(resource=copy.handle, value=value)
    else:
        copy._initializer_op = tf.compat.v1.assign(copy, value).op
    copy._initial_value = value


def set_constraint(copy: tf.Variable, constraint: Callable | None) -> None:
    """Sets the read-only `constraint`, which Keras 3 learns only after making the variable."""
    copy._constraint = constraint


def graph_of(variable: keras.Variable | tf.Variable) -> tf.Graph | None:
    """A variable's graph, or None for an eager variable, whose own `graph` raises an error."""
    first = copies(stored(variable))[0]
    return first.graph if getattr(first, "_in_graph_mode", True) else None


# Keras 3. These constants are the private names in the table of `keras_state/patches.py`.

# Preprocessing layers use these two classes directly, and not their public subclasses.
VARIABLE = "keras.src.backend.tensorflow:Variable"
NAME_SCOPE = "keras.src.backend.tensorflow:name_scope"
# The method in which a Keras variable makes its `tf.Variable`.
CREATE_VARIABLE = f"{VARIABLE}._initialize"
# A method that only Keras 3 variables have, by which `stored` recognizes them.
VARIABLE_MARKER = f"{VARIABLE}._direct_assign"
# The class that layers make their weights from. Before Keras 3.8 it may not be `keras.Variable`.
WEIGHT_CLASS = "keras.src.backend:Variable"
# The object behind `thread_state`.
THREAD_STATE = "keras.src.backend.common.global_state:GLOBAL_STATE_TRACKER"
# The `random` module, under the name by which Keras picks the seeds that were left open.
SEED_SOURCE = "keras.src.random.seed_generator:python_random"
# The functions that reduce a batch of losses, and that divide by the number of replicas.
REDUCE_LOSS = "keras.src.losses.loss:reduce_values"
DIVIDE_LOSS = "keras.src.losses.loss:scale_loss_for_distribution"

# The entries of `thread_state` that belong to one graph, and those that are the user's settings.
GRAPH_ENTRIES = (
    "object_name_uids",
    "global_seed_generator",
    "name_scope_stack",
    "current_call_ctx",
)
SETTING_ENTRIES = ("dtype_policy", "custom_objects_scope_dict")


def thread_state() -> dict[str, Any]:
    """What Keras 3 remembers for this thread, to read or change.

    Every Estimator calls this, so it returns an empty dict if Keras 3 is not imported or the name
    has moved. The table of patches reports a moved name to the programs that need it.
    """
    module, name = THREAD_STATE.split(":")
    state = getattr(sys.modules.get(module), name, None)
    return {} if state is None else vars(state)


def scope_owners() -> list[object]:
    """The layers, metrics and optimizers whose Keras 3 name scopes are open, outermost first."""
    return [scope.caller for scope in thread_state().get("name_scope_stack") or []]


def stored(variable: Any) -> Any:
    """The `tf.Variable` inside a Keras 3 variable. Any other argument is returned as it is.

    The public `value` will not do, because under mixed precision it is a cast of the variable.
    """
    if hasattr(type(variable), "_direct_assign"):
        return attribute(variable, "_value", "A Keras 3 variable")
    return variable


def store(variable: keras.Variable, value: tf.Variable) -> None:
    """Makes `value` the `tf.Variable` inside a Keras 3 variable."""
    variable._value = value


def declared_dtype_and_shape(variable: keras.Variable) -> tuple[str, tuple[int, ...] | None]:
    """The public `dtype` varies with the autocast scope, and `shape` may not be set yet."""
    return attribute(variable, "_dtype", "A Keras 3 variable"), getattr(variable, "_shape", None)


def copy_mask(source: object, target: Any) -> None:
    """Copies a Keras mask, which travels between layers as an attribute of the tensor."""
    if (mask := getattr(source, "_keras_mask", None)) is not None:
        target._keras_mask = mask


def listed_vocabulary_size(lookup: keras.Layer) -> int | None:
    """The size of a lookup layer's vocabulary, if that was given as a list."""
    keys = getattr(lookup.lookup_table._initializer, "_keys", None)
    if keys is None:
        return None
    return keys.shape[0] + attribute(lookup, "_token_start_index", "A Keras 3 lookup layer")()


def step_counter(optimizer: keras.Optimizer) -> keras.Variable | tf.Variable:
    """The variable that counts steps. With gradient accumulation, `iterations` is a quotient."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    return attribute(optimizer, "_iterations", "A Keras optimizer")


def set_step_counter(optimizer: keras.Optimizer, variable: tf.Variable) -> None:
    """Sets `iterations`, for which Keras 3 has no setter."""
    getattr(optimizer, "inner_optimizer", optimizer)._iterations = variable


# Keras 2

# The methods with which a non-legacy optimizer makes its learning rate's variable, and reads it.
BUILD_LEARNING_RATE = "tf_keras:optimizers.Optimizer._build_learning_rate"
READ_HYPERPARAMETER = "tf_keras:optimizers.Optimizer._serialize_hyperparameter"
# The wrapper that `mixed_precision.LossScaleOptimizer` returns for a non-legacy optimizer.
LOSS_SCALE_OPTIMIZER = "tf_keras.src.mixed_precision.loss_scale_optimizer:LossScaleOptimizerV3"
# The public `batch_set_value`, under the name by which `set_weights` and the HDF5 loader call it.
SET_VALUES = "tf_keras.src.backend:batch_set_value"
# The object behind `keras_2_session`.
SESSION_HOLDER = "tf_keras.src.backend:_SESSION"


def keras_2_session(graph: tf.Graph) -> tf.compat.v1.Session | None:
    """The session that Keras 2 has open on `graph`. The public `get_session` would open one."""
    module, name = SESSION_HOLDER.split(":")
    session = getattr(getattr(sys.modules.get(module), name, None), "session", None)
    return session if session and session.graph is graph and not session._closed else None


def was_set_in_session(variable: tf.Variable) -> bool:
    """Whether Keras 2's `set_value`, or the restore of an object checkpoint, has marked it."""
    return hasattr(variable, "_assign_placeholder") or getattr(variable, "_update_uid", -1) >= 0


def unaggregate_scheduled_rate(optimizer: tf_keras.optimizers.Optimizer) -> None:
    """Lets a replica write its schedule's present value, which CentralStorage would refuse."""
    if hasattr(optimizer, "_current_learning_rate"):
        optimizer._current_learning_rate = unaggregated(optimizer._current_learning_rate)


def without_autocast(variable: tf.Variable) -> tf.Variable:
    """Takes off the wrapper with which Keras 2 casts a weight under mixed precision."""
    inner = getattr(variable, "_variable", None)
    return inner if isinstance(inner, tf.Variable) else variable
