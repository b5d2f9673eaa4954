"""Private names for inspecting a step's ops, and for rewiring them before a session has them."""

import contextlib
from collections.abc import Iterator, Mapping

import tensorflow as tf
from tensorflow.core.framework import graph_pb2, op_def_pb2
from tensorflow.python.framework import op_def_registry


@contextlib.contextmanager
def for_sessions_only(graph: tf.Graph) -> Iterator[None]:
    """Leaves the ops that are added within this, and all rewiring, out of the graph's definition.

    Every file of a graph is made from `as_graph_def`, which sessions do not use.
    """
    original = {op.name: _wiring_of(op) for op in graph.get_operations()}
    yield
    now = {op.name: _wiring_of(op) for op in graph.get_operations()}
    added = now.keys() - original.keys()
    changed = {name: wiring for name, wiring in original.items() if wiring != now[name]}
    whole_definition = graph.as_graph_def

    def as_graph_def(*arguments: object, **options: object) -> graph_pb2.GraphDef:
        definition = whole_definition(*arguments, **options)
        for index, node in reversed(list(enumerate(definition.node))):
            if node.name in added:
                del definition.node[index]
            elif node.name in changed:
                node.device, node.input[:] = changed[node.name]
        return definition

    graph.as_graph_def = as_graph_def


def _wiring_of(op: tf.Operation) -> tuple[str, list[str]]:
    """The device and the inputs of an op, as its `NodeDef` has them."""
    inputs = [tensor.name.removesuffix(":0") for tensor in op.inputs]
    return op.device, [*inputs, *sorted(f"^{earlier.name}" for earlier in op.control_inputs)]


def definition_of(op_type: str) -> op_def_pb2.OpDef | None:
    """The `op_def` of a type of op, or None if the type is the name of a function."""
    return op_def_registry.get(op_type)


def replace_control_inputs(
    op: tf.Operation, replacements: Mapping[tf.Operation, tf.Operation]
) -> None:
    """Makes `op` wait for the values of `replacements`, where it waited for their keys."""
    waits_for = dict.fromkeys(replacements.get(earlier, earlier) for earlier in op.control_inputs)
    op._remove_all_control_inputs()
    op._add_control_inputs(list(waits_for))


def move_op(op: tf.Operation, device: str) -> None:
    """Changes the device that an op asks for."""
    op._set_device(device)
