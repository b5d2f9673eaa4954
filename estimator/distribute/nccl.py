"""Gives NCCL ops a fixed order. Two devices that launch them in different orders deadlock."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.collectives import is_in_v1_control_flow
from .._tf.session import add_control_input
from .._tf.speed import functions_of
from ..graphs import reachable


def order_nccl_ops(step: Sequence[tf.Operation]) -> None:
    """Makes each NCCL op that `step` needs wait for the one created before it on its device.

    All replicas create their ops in the same order. A branch, a loop or a call that contains an
    NCCL op counts as one. Ops outside the step are left alone, or fetching one would run the step.
    """
    graph = step[0].graph
    functions = functions_of(graph)

    def uses_nccl(node: v1.NodeDef) -> bool:
        if "communication_hint" in node.attr:
            return bool(node.attr["communication_hint"].s.upper() == b"NCCL")
        called = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        bodies = (functions[name] for name in called if name in functions)
        return any(uses_nccl(inner) for body in bodies for inner in body.node_def)

    needed = reachable(step)
    latest: dict[str, tf.Operation] = {}
    for op in graph.get_operations():
        is_candidate = op in needed and op.op_def.is_stateful and not is_in_v1_control_flow(op)
        if is_candidate and uses_nccl(op.node_def):
            if op.device in latest:
                add_control_input(op, latest[op.device])
            latest[op.device] = op
