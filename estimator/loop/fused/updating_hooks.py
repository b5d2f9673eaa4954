"""Finds hooks that may change the model between steps, before they have been seen to do so.

The loop watches what hooks run. But by the time that it first sees a hook's `after_run`, a whole
call of fused steps has gone by without that hook.
"""

import re
from collections.abc import Iterable, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ...graphs import reachable, writes_reference
from ..hooks.base import Hook, is_programs_own, overrides

_WRITE = re.compile(
    r"Assign\w*VariableOp|Resource(Sparse)?Apply|ResourceScatter|ResourceStridedSliceAssign"
    r"|LookupTable(Insert|Remove)"
)


def programs_own(hooks: Sequence[Hook]) -> list[Hook]:
    """The hooks that take part in steps, and that may run anything in the session."""
    return [
        hook
        for hook in hooks
        if is_programs_own(hook) and (overrides(hook, "before_run") or overrides(hook, "after_run"))
    ]


def held_update(hook: Hook, graph: tf.Graph, step_ops: set[tf.Operation]) -> tf.Operation | None:
    """An op that an attribute of `hook` leads to, which writes state and is no part of a step."""

    def is_in_graph(value: object) -> bool:
        is_element = isinstance(value, tf.Operation | tf.Tensor | tf.Variable)
        return is_element and getattr(value, "graph", None) is graph

    held = [
        getattr(graph.as_graph_element(value), "op", value)
        for value in _leaves(getattr(hook, "__dict__", {}).values())
        if is_in_graph(value)
    ]
    return min(_writes(reachable(held) - step_ops), key=lambda op: op.name, default=None)


def has_spare_update(graph: tf.Graph, step_ops: set[tf.Operation]) -> bool:
    """Whether `graph` has an op that writes state, apart from steps, initializers and restores."""
    keys = (v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.LOCAL_VARIABLES)
    variables = [variable for key in keys for variable in graph.get_collection(key)]
    copies = [copy for variable in variables for copy in getattr(variable, "values", [variable])]
    initializers = [copy.initializer for copy in copies]
    explained = step_ops | reachable(op for op in initializers if isinstance(op, tf.Operation))
    return any(
        all(earlier.type != "RestoreV2" for earlier in reachable([op]))
        for op in _writes(set(graph.get_operations()) - explained)
    )


def _writes(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    return [op for op in ops if _WRITE.match(op.type) or _writes_reference_variable(op)]


def _writes_reference_variable(op: tf.Operation) -> bool:
    # A reference to a string is a TensorFlow 1 queue or reader, which is part of the input.
    return writes_reference(op) and op.inputs[0].dtype.base_dtype != tf.string


def _leaves(values: Iterable[object], depth: int = 4) -> Iterable[object]:
    """Looks into lists and dicts. Unlike `tf.nest`, it allows cycles and keys of mixed types."""
    for value in values:
        if depth and isinstance(value, list | tuple | dict):
            yield from _leaves(value.values() if isinstance(value, dict) else value, depth - 1)
        else:
            yield value
