"""Finds out which tensors of a step can travel in one message without changing what it does.

Packing two tensors makes whatever needs one of them wait for the other too, even in a run that is
not a step. That is harmless if computing the other only reads and calculates.
"""

import functools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.collectives import is_in_v1_control_flow
from .._tf.rewiring import definition_of
from .._tf.speed import functions_of
from ..graphs import before, reachable
from ..loop.fused import v1_control_flow

# Stateful ops that change nothing and never wait.
_ONLY_READ = re.compile(
    r"Assert|(Mutable)?HashTable(V2)?|LookupTable(Find|Size)(V2)?|ReadVariableOp"
    r"|ResourceGather(Nd)?|VarHandleOp|Variable(Shape|V2)"
)
_FED = frozenset(["Placeholder", "PlaceholderV2"])


class StepGraph:
    """The ops that run when `roots` do.

    Attributes:
        graph: The graph that has them.
        ops: The ops, each after those that it waits for. The back edges of loops do not count.
    """

    def __init__(self, roots: Sequence[tf.Operation]) -> None:
        self.graph: tf.Graph = roots[0].graph
        self._functions = functions_of(self.graph)
        self.ops = _in_order(roots)
        keys = (v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.LOCAL_VARIABLES)
        variables = [variable for key in keys for variable in self.graph.get_collection(key)]
        initializers = [c.initializer for v in variables for c in getattr(v, "values", [v])]
        self._initializing = reachable(op for op in initializers if isinstance(op, tf.Operation))
        self._effects: dict[tf.Operation, int] = {}
        bits = (1 << index for index in range(len(self.ops)))
        for op in self.ops:
            self._effects[op] = self.effects_before([op])
            if self.has_effect(op):
                self._effects[op] |= next(bits)
        # The ops of an imported graph do not know which branch or loop they are in.
        self._in_branches, self._in_loops = v1_control_flow.in_branches_and_loops(set(self.ops))

    def effects_behind(self, ops: Iterable[tf.Operation]) -> int:
        """A bit for each op that writes, waits or needs a feed, and that runs when `ops` do."""
        return functools.reduce(operator.or_, (self._effects[op] for op in ops), 0)

    def effects_before(self, ops: Iterable[tf.Operation]) -> int:
        """`effects_behind`, for what `ops` wait for."""
        return self.effects_behind(earlier for op in ops for earlier in waits_for(op))

    def always_runs(self, op: tf.Operation) -> bool:
        """Whether `op` runs once in each step, and not in a branch or a loop of v1 control flow."""
        return not (op in self._in_branches or op in self._in_loops or is_in_v1_control_flow(op))

    def can_rewire(self, op: tf.Operation) -> bool:
        """Whether `op` may wait for more. An initializer may not: other variables have no value."""
        return self.always_runs(op) and op not in self._initializing

    def loop_with_collective_op(self) -> tf.Operation | None:
        """An op that is, has or is part of a loop in which a collective op runs."""
        for op in self.ops:
            nodes = [op.node_def, *self.nodes_within(op.node_def)]
            looped = [n for node in nodes if "While" in node.op for n in self.nodes_within(node)]
            if op in self._in_loops:
                looped = nodes
            if any(node.op.startswith("Collective") for node in looped):
                return op
        return None

    def nodes_within(self, node: v1.NodeDef) -> Iterator[v1.NodeDef]:
        """The nodes of the functions, branches and loop bodies that `node` runs, at any depth."""
        called = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        for name in (node.op, *called):
            for inner in self._functions[name].node_def if name in self._functions else ():
                yield inner
                yield from self.nodes_within(inner)

    def has_effect(self, op: tf.Operation) -> bool:
        """Whether `op` itself may write, wait or need a feed."""
        inner = list(self.nodes_within(op.node_def)) if op.op_def.is_stateful else []
        # An op that only runs functions has just the effects of their nodes.
        kinds = [node.op for node in inner if not any(self.nodes_within(node))] or [op.type]
        return any(map(_type_has_effect, kinds))


def waits_for(op: tf.Operation) -> list[tf.Operation]:
    """The ops that run before `op` first does."""
    return [earlier for earlier in before(op) if not earlier.type.endswith("NextIteration")]


def _in_order(roots: Sequence[tf.Operation]) -> list[tf.Operation]:
    """The order of creation will not do, since ops get control inputs after they are created."""
    needed = reachable(roots)
    ordered: dict[tf.Operation, None] = {}
    pending = [op for op in reversed(roots[0].graph.get_operations()) if op in needed]
    while pending:
        if missing := [op for op in waits_for(pending[-1]) if op not in ordered]:
            pending += missing
        else:
            ordered[pending.pop()] = None
    return list(ordered)


@functools.cache
def _type_has_effect(op_type: str) -> bool:
    definition = definition_of(op_type)
    if definition is None or op_type in _FED:
        return True
    writes_by_reference = any(argument.is_ref for argument in definition.input_arg)
    return (definition.is_stateful or writes_by_reference) and not _ONLY_READ.fullmatch(op_type)
