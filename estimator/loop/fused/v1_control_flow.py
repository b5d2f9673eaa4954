"""Builds a loop around a TensorFlow 1 step, and finds a step's own branches and loops.

The body of a v2 loop is a function, which can take no reference variable and hold no v1 branch
or loop. A v1 loop is made of ordinary ops in the graph itself, so it can do both.
"""

import functools
import graphlib
from collections.abc import Callable, Collection, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import add_control_input
from ..._tf.speed import replace_input
from ...graphs import before, is_reference

_TYPES = {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"}


def _kind(op: tf.Operation) -> str:
    """The type of an op, taking `RefSwitch` for `Switch` and so on."""
    return op.type.removeprefix("Ref")


def is_control_flow(op: tf.Operation) -> bool:
    """Whether an op is one of those of which v1 branches and loops are made."""
    return _kind(op) in _TYPES


def is_needed_for(ops: Collection[tf.Operation]) -> bool:
    """Whether `ops` can be repeated only by a v1 loop."""
    return any(is_control_flow(op) or any(map(is_reference, op.outputs)) for op in ops)


def while_loop(
    should_continue: Callable[..., tf.Tensor],
    body: Callable[..., Sequence[tf.Tensor]],
    initial: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
    """Like the v1 `tf.while_loop`, with one iteration at a time.

    That one takes each op that `body` creates to be directly inside it, which is wrong for the
    ops of an imported inner loop.
    """
    graph = v1.get_default_graph()
    outside, frame = set(graph.get_operations()), graph.unique_name("loop")

    def enter(tensor: tf.Tensor, *, is_constant: bool) -> tf.Tensor:
        make = tf.raw_ops.RefEnter if is_reference(tensor) else tf.raw_ops.Enter
        return make(data=tensor, frame_name=frame, is_constant=is_constant, parallel_iterations=1)

    @functools.cache
    def constant(name: str) -> tf.Tensor:
        return enter(graph.get_tensor_by_name(name), is_constant=True)

    def call_inside(function: Callable, values: list[tf.Tensor]) -> list[tf.Tensor]:
        first_new = len(graph.get_operations())
        results = tf.nest.flatten(function(*values))
        for op in graph.get_operations()[first_new:]:
            if outside.issuperset(before(op)):
                add_control_input(op, values[0].op)  # So that it runs once in each iteration.
            for index, tensor in enumerate(op.inputs):
                if tensor.op in outside:
                    replace_input(op, index, constant(tensor.name))
        return results

    entered = [enter(tensor, is_constant=False) for tensor in initial]
    current = [tf.raw_ops.Merge(inputs=[tensor, tensor]).output for tensor in entered]
    condition = tf.raw_ops.LoopCond(input=call_inside(should_continue, current)[0])
    switches = [tf.raw_ops.Switch(data=tensor, pred=condition) for tensor in current]
    following = call_inside(body, [tf.identity(switch.output_true) for switch in switches])
    for merged, tensor in zip(current, following, strict=True):
        replace_input(merged.op, 1, tf.raw_ops.NextIteration(data=tensor))
    return [tf.raw_ops.Exit(data=switch.output_false) for switch in switches]


def in_order(ops: Collection[tf.Operation]) -> list[tf.Operation]:
    """`ops`, each after those that it waits for in a loop's first iteration."""
    earlier = {
        op: [other for other in before(op) if other in ops and _kind(other) != "NextIteration"]
        for op in ops
    }
    return list(graphlib.TopologicalSorter(earlier).static_order())


def in_branches_and_loops(
    ops: Collection[tf.Operation],
) -> tuple[set[tf.Operation], set[tf.Operation]]:
    """Finds the ops of a whole step that may not run in it, and those that may run repeatedly."""
    # A branch is named by its predicate, and by the output of `Switch` that leads into it.
    branches: dict[tf.Operation, frozenset[tuple[str, int]]] = {}
    loop_depth: dict[tf.Operation, int] = {}

    def branches_of(tensor: tf.Tensor) -> frozenset[tuple[str, int]]:
        op = tensor.op
        if _kind(op) == "Switch" and op.inputs[1].op.type != "LoopCond":
            return branches[op] | {(op.inputs[1].name, tensor.value_index)}
        return branches[op]

    for op in in_order(ops):
        inputs = [tensor for tensor in op.inputs if _kind(tensor.op) != "NextIteration"]
        if _kind(op) == "Merge":
            branches[op] = frozenset.intersection(*map(branches_of, inputs))
        else:
            waited_for = (branches[other] for other in op.control_inputs)
            branches[op] = frozenset().union(*map(branches_of, inputs), *waited_for)
        earlier = [*(tensor.op for tensor in inputs), *op.control_inputs]
        depth = max((loop_depth[other] for other in earlier), default=0)
        loop_depth[op] = depth + {"Enter": 1, "Exit": -1}.get(_kind(op), 0)
    return (
        {op for op in ops if branches[op] or _kind(op) == "Switch"},
        {op for op in ops if loop_depth[op] or _kind(op) == "Exit"},
    )
