"""The private names of TensorFlow, Keras 3 and Keras 2 behind Keras in an Estimator's graphs."""

import importlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute.ps_values import AggregatingVariable
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.framework.auto_control_deps_utils import get_read_write_resource_inputs
from tensorflow.python.framework.ops import SymbolicTensor

# `eager_mode` reads an eager variable while a graph is the default, which `tf.init_scope` cannot.
# `get_read_write_resource_inputs` is how `tf.function` tells reads from writes.
# `SymbolicTensor` is the class of a graph's tensors, and not of eager ones.
__all__ = ["SymbolicTensor", "eager_mode", "get_read_write_resource_inputs"]

# Graphs


def run_after(op: tf.Operation, earlier: tf.Operation) -> None:
    """Orders two ops that exist already. `tf.control_dependencies` reaches only new ones.

    Does nothing if `earlier` was in fact made later, or is in another function or v1 branch.
    """
    reachable = earlier.graph is op.graph and v1_branch(earlier) in (None, v1_branch(op))
    if reachable and earlier._id < op._id:
        op._add_control_input(earlier)


def v1_branch(op: tf.Operation | None = None) -> Any:
    """The v1 `cond` or `while_loop` that holds `op`, or else that is being built, if any."""
    return (op or tf.compat.v1.get_default_graph())._get_control_flow_context()


def in_v1_loop() -> bool:
    return bool(v1_branch() and v1_branch().GetWhileContext())


def finish_before_next_iteration(ops: list[tf.Operation]) -> None:
    """In the body of a `tf.while_loop`, does for `ops` what `tf.function` does for all writes."""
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
    """The plain variables inside one that a strategy made."""
    return list(getattr(variable, "_values", None) or [unaggregated(variable)])


def unaggregated(variable: tf.Variable) -> tf.Variable:
    """Takes off the wrapper with which CentralStorage makes each write wait for all replicas."""
    return variable.get() if isinstance(variable, AggregatingVariable) else variable


def set_initial_value(copy: tf.Variable, value: tf.Tensor) -> None:
    """Replaces an initializer, as `init_from_checkpoint` does."""
    copy._initializer_op = tf.raw_ops.AssignVariableOp(resource=copy.handle, value=value)
    copy._initial_value = value


def set_constraint(copy: tf.Variable, constraint: Callable | None) -> None:
    """`constraint` is read-only, and Keras 3 learns it only after making the variable."""
    copy._constraint = constraint


def graph_of(variable: Any) -> tf.Graph | None:
    """None for an eager variable, whose own `graph` raises."""
    variable = copies(stored(variable))[0]
    return variable.graph if getattr(variable, "_in_graph_mode", True) else None


# Keras 3


def variable_class() -> type:
    """The class that layers make their weights from, in every release of Keras 3."""
    return sys.modules["keras.src.backend"].Variable


def keras_3() -> SimpleNamespace:
    """The parts of Keras 3 that need help in a graph."""

    def module(name: str) -> Any:
        return importlib.import_module(f"keras.src.{name}")

    return SimpleNamespace(
        public=sys.modules["keras"],
        Variable=module("backend.tensorflow").Variable,
        name_scope=module("backend.tensorflow").name_scope,
        Operation=module("ops.operation").Operation,
        Optimizer=module("optimizers.base_optimizer").BaseOptimizer,
        IndexLookup=module("layers.preprocessing.index_lookup").IndexLookup,
        seeds=module("random.seed_generator"),
        losses=module("losses.loss"),
    )


def thread_state() -> dict[str, Any]:
    """What Keras 3 remembers for this thread, to read or change. Empty until it is imported."""
    module = sys.modules.get("keras.src.backend.common.global_state")
    return vars(module.GLOBAL_STATE_TRACKER) if module else {}


# The entries of `thread_state`: those that belong to one graph, and the user's settings.
GRAPH_ENTRIES = (
    "object_name_uids",
    "global_seed_generator",
    "name_scope_stack",
    "current_call_ctx",
)
SETTING_ENTRIES = ("dtype_policy", "custom_objects_scope_dict")

# The method in which a Keras 3 variable makes its `tf.Variable`.
CREATE = "_initialize"


def scope_owners() -> list[Any]:
    """The layers, metrics and optimizers whose Keras 3 name scopes are open, outermost first."""
    return [scope.caller for scope in thread_state().get("name_scope_stack") or []]


def stored(variable: Any) -> Any:
    """The `tf.Variable` in a Keras 3 variable (`value` may be a cast of it), or the argument."""
    return variable._value if hasattr(type(variable), "_direct_assign") else variable


def store(variable: Any, value: tf.Variable) -> None:
    variable._value = value


def declared(variable: Any) -> dict[str, Any]:
    """A Keras 3 variable's own dtype and shape: the public ones vary with scope and release."""
    return {"dtype": variable._dtype, "shape": getattr(variable, "_shape", None)}


def copy_mask(source: Any, target: Any) -> None:
    """A mask travels between layers as an attribute of the tensor."""
    if (mask := getattr(source, "_keras_mask", None)) is not None:
        target._keras_mask = mask


def listed_vocabulary_size(lookup: Any) -> int | None:
    """The size of a vocabulary that was given as a list. A table knows it only in a session."""
    keys = getattr(lookup.lookup_table._initializer, "_keys", None)
    return None if keys is None else keys.shape[0] + lookup._token_start_index()


def step_counter(optimizer: Any) -> Any:
    """The variable behind `iterations`, which gradient accumulation divides."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    return getattr(optimizer, "_iterations", optimizer.iterations)


def set_step_counter(optimizer: Any, variable: tf.Variable) -> None:
    """Keras 3 has no setter for `iterations`."""
    getattr(optimizer, "inner_optimizer", optimizer)._iterations = variable


# Keras 2

# The methods with which a non-legacy optimizer makes its learning rate's variable, and reads it.
BUILD_LEARNING_RATE, READ_HYPERPARAMETER = "_build_learning_rate", "_serialize_hyperparameter"


def keras_2_optimizers() -> tuple[type, type, type]:
    """The base of the non-legacy optimizers, and the two that override its `apply_gradients`."""
    optimizer = importlib.import_module("tf_keras.src.optimizers.optimizer")
    scaling = importlib.import_module("tf_keras.src.mixed_precision.loss_scale_optimizer")
    return optimizer._BaseOptimizer, optimizer.Optimizer, scaling.LossScaleOptimizerV3
