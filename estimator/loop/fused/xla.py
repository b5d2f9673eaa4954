"""Finds the part of a training step that XLA can compile."""

import re
from collections.abc import Sequence

import tensorflow as tf

from ...graphs import Subgraph, before, is_handle, reachable


def split_step(
    graph: tf.Graph, ops: set[tf.Operation], results: Sequence[tf.Tensor]
) -> tuple[Subgraph, Subgraph]:
    """Splits a step in two: the ops that read and transform the input, and the model for XLA."""
    consumers: dict[tf.Operation, list[tf.Operation]] = {op: [] for op in ops}
    for op in ops:
        for earlier in before(op):
            consumers[earlier].append(op)

    def downstream(roots: list[tf.Operation]) -> set[tf.Operation]:
        return reachable(roots, consumers.__getitem__)

    uses = [(handle.type, op) for handle in filter(is_handle, ops) for op in consumers[handle]]
    reads = [op for kind, op in uses if kind == "VarHandleOp" and op.type != "AssignVariableOp"]
    sources = [op for kind, op in uses if kind != "VarHandleOp"]
    sources += [op for op in ops if "PyFunc" in op.type]
    input_only = downstream(sources) - downstream(reads)
    # XLA can make a tensor list, such as the input of an RNN, but cannot be given one.
    lists = [t.op for op in ops - input_only for t in op.inputs if t.dtype == tf.variant]
    input_ops = reachable(input_only - downstream(lists))
    model_ops = {op for op in ops if op not in input_ops or op.type == "Const"}
    return Subgraph(graph, input_ops), Subgraph(graph, model_ops, results)


def why_not_compilable(model: Subgraph) -> str | None:
    """Names two variables of `model` that are on different devices, if there are any."""
    by_device: dict[tuple[str, int], tf.Operation] = {}
    for op in model.ops:
        for handle in (tensor.op for tensor in op.inputs if is_handle(tensor.op)):
            if (device := tf.DeviceSpec.from_string(handle.device)).device_type:
                by_device.setdefault((device.device_type, device.device_index or 0), handle)
    if len(by_device) <= 1:
        return None
    examples = " and ".join(f"{op.name!r} on {op.device}" for op in [*by_device.values()][:2])
    return f"XLA compiles for one device, but the step uses {examples}."


def why_compilation_failed(error: tf.errors.OpError) -> str:
    """The message of `error`, shortened if it is about an op that XLA does not have."""
    unknown = re.search(r"No registered '(\w+)'.*?{{node (?:step/)?(.*?)}}", error.message)
    return f"XLA lacks the {unknown[1]} op {unknown[2]!r}." if unknown else error.message
