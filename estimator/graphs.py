"""Walks graphs, copies parts of them, and attaches Python objects to them."""

import functools
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy.typing as npt
import tensorflow as tf
from tensorflow.compat import v1

from ._tf.speed import functions_of

T = TypeVar("T")

Neighbors = Callable[[tf.Operation], Iterable[tf.Operation]]

_PASSES_ON = re.compile(
    "(Ref)?(Identity|Switch|Merge|Enter|Exit|NextIteration)|LoopCond|IdentityN|StopGradient"
    "|Reshape|Squeeze|ExpandDims"
)


def before(op: tf.Operation) -> list[tf.Operation]:
    """The ops that `op` waits for: those that compute its inputs, and its control inputs."""
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def depth_first(
    roots: Iterable[tf.Operation], neighbors: Neighbors = before
) -> Iterator[tf.Operation]:
    """Yields `roots` and every op that `neighbors` leads to, each once.

    The order is fixed, and saved input positions depend on it: the last root or neighbor is first.
    """
    pending, seen = list(roots), set()
    while pending:
        op = pending.pop()
        if op not in seen:
            seen.add(op)
            yield op
            pending.extend(neighbors(op))


def reachable(roots: Iterable[tf.Operation], neighbors: Neighbors = before) -> set[tf.Operation]:
    """`roots` and every op that `neighbors` leads to. By default, the ops that `roots` need."""
    return set(depth_first(roots, neighbors))


def op_types(
    graph: tf.Graph, except_for: Callable[[tf.Operation], bool] = lambda op: False
) -> set[str]:
    """The types of a graph's ops, including those inside its functions and branches."""
    inner = {node.op for function in functions_of(graph).values() for node in function.node_def}
    return inner | {op.type for op in graph.get_operations() if not except_for(op)}


def is_handle(op: tf.Operation) -> bool:
    """Whether an op names state that outlives a run, such as a variable or an iterator."""
    if any(tensor.dtype == tf.resource for tensor in op.outputs):
        return not op.inputs or "shared_name" in op.node_def.attr
    return not op.inputs and any(map(is_reference, op.outputs)) and op.type != "TemporaryVariable"


def is_reference(tensor: tf.Tensor) -> bool:
    """Whether a tensor is passed by reference, as a TensorFlow 1 variable is."""
    return bool(tensor.dtype != tensor.dtype.base_dtype)


def writes_reference(op: tf.Operation) -> bool:
    """Whether an op may change state that it is given by reference, as `Assign` does.

    TensorFlow does not count such an op as stateful.
    """
    only_passes_it_on = op.type.startswith("Ref") or op.type == "IsVariableInitialized"
    return not only_passes_it_on and any(argument.is_ref for argument in op.op_def.input_arg)


def may_share_memory(op: tf.Operation) -> bool:
    """Whether the output of an op may share the memory of an input."""
    return bool(_PASSES_ON.fullmatch(op.type)) or any(map(is_reference, op.outputs))


def attach(value: object) -> None:
    """Stores `value` with the default graph, where `attached` finds it by its class."""
    v1.get_collection_ref(_attachment_key(type(value)))[:] = [value]


def attached(kind: type[T]) -> T | None:
    """The object of the class `kind` that is attached to the default graph, if there is one."""
    return next(iter(v1.get_collection(_attachment_key(kind))), None)


def _attachment_key(kind: type) -> tuple[str, type]:
    # TensorFlow leaves a collection out of saved graphs if its key is not a string.
    return "attached", kind


class ScratchVariable:
    """Holds a tensor of any shape from one run to the next. Savers and strategies do not see it."""

    def __init__(self, dtype: tf.DType) -> None:
        name = v1.get_default_graph().unique_name("scratch")
        self._dtype = dtype
        self._handle = tf.raw_ops.VarHandleOp(
            dtype=dtype, shape=tf.TensorShape(None), shared_name=name
        )

    def write(self, value: tf.Tensor | npt.ArrayLike) -> tf.Operation:
        return tf.raw_ops.AssignVariableOp(resource=self._handle, value=value)

    def read(self) -> tf.Tensor:
        return tf.raw_ops.ReadVariableOp(resource=self._handle, dtype=self._dtype)


class Subgraph:
    """Some ops of a graph, which can be copied. The copies use the same variables and iterators.

    Args:
        graph: The graph that has the ops.
        ops: The ops to copy.
        results: Tensors that a copy must be able to return. Those of other ops become inputs.

    Attributes:
        ops: The ops in the order of their creation, without the handles.
        inputs: The tensors that they take from other ops, without the handles.
    """

    def __init__(
        self, graph: tf.Graph, ops: Collection[tf.Operation], results: Sequence[tf.Tensor] = ()
    ) -> None:
        self._graph = graph
        self.ops = [op for op in graph.get_operations() if op in ops and not is_handle(op)]
        own = set(self.ops)
        needed = [*(tensor for op in self.ops for tensor in op.inputs), *results]
        external = {tensor.name: tensor for tensor in needed if tensor.op not in own}.values()
        self._handles = [tensor for tensor in external if is_handle(tensor.op)]
        self.inputs = [tensor for tensor in external if not is_handle(tensor.op)]

    def copy(
        self, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor], *, for_xla: bool = False
    ) -> tuple[list[tf.Tensor], list[tf.Operation]]:
        """Adds a copy of the ops to the default graph, which may be the body of a function.

        Args:
            inputs: The tensors that the copy takes in place of `self.inputs`.
            outputs: Tensors of the original whose copies are wanted.
            for_xla: Whether XLA will compile the copy.

        Returns:
            The copies of `outputs`, and the copies of all ops.
        """
        given = dict(zip((tensor.name for tensor in self.inputs), inputs, strict=True))
        given |= {handle.name: handle for handle in self._handles}
        placeholders = {name: f"given_{index}_:0" for index, name in enumerate(given)}

        definition = v1.GraphDef()
        for name, tensor in given.items():
            node = definition.node.add(name=placeholders[name].removesuffix(":0"), op="Placeholder")
            node.attr["dtype"].type = tensor.dtype.base_dtype.as_datatype_enum
        own, make_independent = set(self.ops), self._node_rewriter(definition, for_xla)
        for op in self.ops:
            node = definition.node.add()
            node.CopyFrom(op.node_def)
            node.attr.pop("_class", None)  # A colocation may name an op that is not copied.
            node.input[:] = [placeholders.get(tensor.name, tensor.name) for tensor in op.inputs]
            node.input.extend(f"^{other.name}" for other in op.control_inputs if other in own)
            make_independent(node)

        capture = getattr(v1.get_default_graph(), "capture", lambda tensor: tensor)
        input_map = {placeholders[name]: capture(tensor) for name, tensor in given.items()}
        output_names = [tensor.name for tensor in outputs if tensor.name not in given]
        names = [*output_names, *(op.name for op in self.ops)]
        imported = tf.import_graph_def(definition, input_map, names, name="step")
        copies = given | dict(zip(names, imported, strict=True))
        return [copies[tensor.name] for tensor in outputs], imported[len(output_names) :]

    def _node_rewriter(
        self, definition: v1.GraphDef, for_xla: bool
    ) -> Callable[[v1.NodeDef], None]:
        """Returns a function that gives a copied node its own random seed and its own functions."""
        originals = functions_of(self._graph)
        suffix = self._graph.unique_name("_copy").replace("/", "_")

        @functools.cache
        def copy_function(name: str) -> str:
            function = definition.library.function.add()
            function.CopyFrom(originals[name])
            function.signature.name += suffix
            for node in function.node_def:
                rewrite(node)
            return name + suffix

        def rewrite(node: v1.NodeDef) -> None:
            if "seed2" in node.attr and (node.attr["seed"].i or node.attr["seed2"].i):
                # With the same seed, the copy would draw the same numbers as the original.
                node.attr["seed2"].i ^= zlib.crc32(suffix.encode()) << 31
            if for_xla:
                node.attr.pop("_lower_using_switch_merge", None)
            if node.op in originals:
                node.op = copy_function(node.op)
            for value in node.attr.values():
                for called in [value.func] if value.HasField("func") else value.list.func:
                    called.name = copy_function(called.name)

        return rewrite
