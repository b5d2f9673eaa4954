"""Walks and copies parts of a graph."""

import functools
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ._tf.speed import functions_of


class Slot:
    """Holds a tensor of any shape from one run to the next, unseen by savers and strategies."""

    def __init__(self, dtype: tf.DType) -> None:
        name = v1.get_default_graph().unique_name("slot")
        self._dtype = dtype
        self._handle = tf.raw_ops.VarHandleOp(
            dtype=dtype, shape=tf.TensorShape(None), shared_name=name
        )

    def write(self, value: Any) -> tf.Operation:
        return tf.raw_ops.AssignVariableOp(resource=self._handle, value=value)

    def read(self) -> tf.Tensor:
        return tf.raw_ops.ReadVariableOp(resource=self._handle, dtype=self._dtype)


def before(op: tf.Operation) -> list[tf.Operation]:
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def reachable(
    roots: Iterable[tf.Operation],
    neighbors: Callable[[tf.Operation], Iterable[tf.Operation]] = before,
) -> set[tf.Operation]:
    """`roots` and all that `neighbors` leads to. By default, what running them may run."""
    found: set[tf.Operation] = set()
    frontier = set(roots)
    while frontier:
        found |= frontier
        frontier = {other for op in frontier for other in neighbors(op)} - found
    return found


def op_types(graph: tf.Graph) -> set[str]:
    """The types of a graph's ops, with those inside its functions and branches."""
    inner = {node.op for function in functions_of(graph).values() for node in function.node_def}
    return inner | {op.type for op in graph.get_operations()}


def is_handle(op: tf.Operation) -> bool:
    """Whether an op names state that outlives a run, such as a variable or an iterator."""
    if not any(tensor.dtype == tf.resource for tensor in op.outputs):
        return False
    return not op.inputs or "shared_name" in op.node_def.attr


def is_reference(tensor: tf.Tensor) -> bool:
    return bool(tensor.dtype != tensor.dtype.base_dtype)


class Excerpt:
    """Some ops of a graph, to be repeated elsewhere in it on the same variables and iterators.

    Attributes:
        ops: The ops, in the order in which they were made, less the handles.
        inputs: The tensors that they take from other ops, less the handles.
    """

    def __init__(self, graph: tf.Graph, ops: Collection[tf.Operation]) -> None:
        self._graph = graph
        self.ops = [op for op in graph.get_operations() if op in ops and not is_handle(op)]
        own = set(self.ops)
        taken = {t.name: t for op in self.ops for t in op.inputs if t.op not in own}.values()
        self._handles = [tensor for tensor in taken if is_handle(tensor.op)]
        self.inputs = [tensor for tensor in taken if not is_handle(tensor.op)]

    def repeat(
        self, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor], *, for_xla: bool = False
    ) -> tuple[list[tf.Tensor], list[tf.Operation]]:
        """Adds a copy to the default graph. Returns its `outputs`, and its ops."""
        given = dict(zip((tensor.name for tensor in self.inputs), inputs, strict=True))
        given |= {handle.name: handle for handle in self._handles}
        definition = v1.GraphDef()
        stand_ins = {name: f"given_{index}_:0" for index, name in enumerate(given)}
        for name, tensor in given.items():
            node = definition.node.add(name=stand_ins[name][:-2], op="Placeholder")
            node.attr["dtype"].type = tensor.dtype.as_datatype_enum
        own, set_apart = set(self.ops), self._setter_apart(definition.library.function, for_xla)
        for op in self.ops:
            node = definition.node.add()
            node.CopyFrom(op.node_def)
            node.attr.pop("_class", None)  # It may name an op that is left behind.
            node.input[:] = [stand_ins.get(tensor.name, tensor.name) for tensor in op.inputs]
            node.input.extend(f"^{other.name}" for other in op.control_inputs if other in own)
            set_apart(node)
        capture = getattr(v1.get_default_graph(), "capture", lambda tensor: tensor)
        mapped = {stand_ins[name]: capture(tensor) for name, tensor in given.items()}
        wanted = [tensor.name for tensor in outputs if tensor.name not in given]
        names = [*wanted, *(op.name for op in self.ops)]
        made = tf.import_graph_def(definition, mapped, names, name="step")
        found = given | dict(zip(names, made, strict=True))
        return [found[tensor.name] for tensor in outputs], made[len(wanted) :]

    def _setter_apart(self, library: Any, for_xla: bool) -> Callable[[Any], None]:
        """Returns a function that gives a copied node random numbers and functions of its own."""
        originals, suffix = functions_of(self._graph), self._graph.unique_name("_copy")
        suffix = suffix.replace("/", "_")

        @functools.cache
        def copy_of(name: str) -> str:
            function = library.add()
            function.CopyFrom(originals[name])
            function.signature.name += suffix
            for node in function.node_def:
                set_apart(node)
            return name + suffix

        def set_apart(node: Any) -> None:
            if "seed2" in node.attr and (node.attr["seed"].i or node.attr["seed2"].i):
                # Or it would draw just what the original and the other copies draw.
                node.attr["seed2"].i ^= zlib.crc32(suffix.encode()) << 31
            if for_xla:
                node.attr.pop("_lower_using_switch_merge", None)
            if node.op in originals:
                node.op = copy_of(node.op)
            for value in node.attr.values():
                for called in [value.func] if value.HasField("func") else value.list.func:
                    called.name = copy_of(called.name)

        return set_apart
