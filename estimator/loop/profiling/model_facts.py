"""What the profile needs to know from the training graph."""

import functools
import re
from collections.abc import Iterable

import tensorflow as tf
from tensorflow.compat import v1

from ... import graphs
from ..fused.steps import why_not_fusable

_VARIABLE_OPS = ("VarHandleOp", "Variable", "VariableV2")
_LOOKUP_OPS = re.compile("(Resource)?Gather|SparseSegment")
_ROW_OPS = re.compile(".*(Gather|Scatter|Sparse|Shape|VarHandle|Identity)")
# Grappler puts this in the name of the read by which it replaces a lookup.
_REWRITTEN_LOOKUP = "ArithmeticOptimizer/SimplifyEmbeddingLookupStage_ReadVar_"
_LARGE_TABLE = 100_000  # In values.


class ModelFacts:
    """Answers questions about a training graph. Each answer is worked out when first needed.

    Args:
        results: The tensors whose fetching takes a step.
    """

    def __init__(self, results: list[tf.Tensor]) -> None:
        self._graph = results[0].graph
        self._step_ops = graphs.reachable(tensor.op for tensor in results)
        self._by_name = {op.name: op for op in self._graph.get_operations()}

    def op_behind(self, name: str) -> tf.Operation | None:
        """The graph's op that ran under `name`. Grappler puts prefixes on names."""
        while name and name not in self._by_name:
            name = name.partition("/")[2]
        return self._by_name.get(name)

    @functools.cached_property
    def can_be_fused(self) -> bool:
        return why_not_fusable(self._step_ops) is None

    @functools.cached_property
    def queue_runner_ops(self) -> set[tf.Operation]:
        """The ops that fill queues from threads of their own."""
        runners = self._graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS)
        enqueues = [op for runner in runners for op in getattr(runner, "enqueue_ops", ())]
        roots = [getattr(op, "op", op) for op in enqueues]
        ops = graphs.reachable(op for op in roots if isinstance(op, tf.Operation))
        return ops - self._step_ops

    @functools.cached_property
    def python_input_ops(self) -> set[tf.Operation]:
        """The step's Python functions that do not depend on the weights, and so make its input."""
        functions = (op for op in self._step_ops if "PyFunc" in op.type)
        return {op for op in functions if not any(map(_is_weight, graphs.depth_first([op])))}

    def table_covered_by(self, name: str, op_type: str) -> str | None:
        """Describes the large table, if any, all of whose rows the op reads or computes."""
        if op_type == "ReadVariableOp" and _REWRITTEN_LOOKUP in name:
            return f"behind {name.replace(_REWRITTEN_LOOKUP, '')!r}"
        op = self.op_behind(name)
        if op is None or _ROW_OPS.match(op_type):
            return None
        # An op that touches no table itself may compute on a tensor of a table's shape.
        shapes = [tensor.shape for tensor in (*op.inputs, *op.outputs)]
        known = [shape for shape in shapes if shape.is_fully_defined()]
        tables = [variable for variable in _variables_behind(op.inputs) if variable in self._tables]
        tables += [variable for variable, shape in self._tables.items() if shape in known]
        if not tables:
            return None
        sizes = " x ".join(f"{size:,}" for size in self._tables[tables[0]].as_list())
        return f"{tables[0].name!r} ({sizes})"

    @functools.cached_property
    def _tables(self) -> dict[tf.Operation, tf.TensorShape]:
        """The large variables from which a step looks up rows, with their shapes."""
        lookups = [op for op in self._step_ops if _LOOKUP_OPS.match(op.type)]
        variables = sorted(
            _variables_behind(op.inputs[0] for op in lookups), key=lambda op: op.name
        )
        shapes = {variable: tf.TensorShape(variable.get_attr("shape")) for variable in variables}
        return {
            v: shape for v, shape in shapes.items() if (shape.num_elements() or 0) >= _LARGE_TABLE
        }


def _is_weight(op: tf.Operation) -> bool:
    return op.type in _VARIABLE_OPS and op.get_attr("dtype").is_floating


def _variables_behind(tensors: Iterable[tf.Tensor]) -> set[tf.Operation]:
    """The variables that `tensors` name or read."""
    ops = set()
    for op in (tensor.op for tensor in tensors):
        while op.type in ("Identity", "ReadVariableOp"):
            op = op.inputs[0].op
        ops.add(op)
    return {op for op in ops if op.type in _VARIABLE_OPS}
