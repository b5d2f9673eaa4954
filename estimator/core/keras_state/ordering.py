"""Gives the reads and writes of variables, in a stretch of a graph, their program order."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from ..._tf import keras as private

# What a variable's handle comes from: directly, in a function, and in v1 control flow.
_HANDLES = {"VarHandleOp", "Placeholder", "Switch", "Enter"}
# These take a handle but leave the value alone.
_NEUTRAL = {"Switch", "Enter", "Identity", "VarIsInitializedOp", "VariableShape"}


def _accesses(op: tf.Operation) -> Iterator[tuple[tf.Operation, bool]]:
    """Each variable that `op` uses, and whether it writes to it."""
    if op.type == "AssignAdd":  # A global step that is no resource variable.
        yield op.inputs[0].op, True
    elif op.type not in _NEUTRAL and any(tensor.dtype == tf.resource for tensor in op.inputs):
        reads, writes = private.get_read_write_resource_inputs(op)
        for handle in (*reads, *writes):
            # The ops under a variable's own name initialize it.
            if handle.op.type in _HANDLES and not op.name.startswith(f"{handle.op.name}/"):
                yield handle.op, handle in writes


class Stretch:
    """The ops that the default graph gains from now until `close`."""

    def __init__(self) -> None:
        self._graph = tf.compat.v1.get_default_graph()
        self._start = len(self._graph.get_operations())
        self._branches_were_ordered = private.order_new_branches(self._graph, True)

    def close(self) -> list[tf.Operation]:
        private.order_new_branches(self._graph, self._branches_were_ordered)
        return self._graph.get_operations()[self._start :]


class ProgramOrder:
    """Runs each read after the last write, and each write after the reads before it too."""

    def __init__(self, gate: tf.Operation | None = None) -> None:
        """No write runs before `gate`."""
        self._gate = gate
        self._is_write: dict[tf.Operation, bool] = {}
        self._last_write: dict[tf.Operation, tf.Operation] = {}
        self._reads: dict[tf.Operation, list[tf.Operation]] = {}
        self.first_write: dict[tf.Operation, tf.Operation] = {}

    def ignore(self, ops: Iterable[tf.Operation]) -> None:
        self._is_write.update(dict.fromkeys(ops, False))

    def add(self, ops: Iterable[tf.Operation]) -> list[tf.Operation]:
        """Orders the ops that are new to it, and returns all the writes among `ops`."""
        writes = [op for op in ops if self._add(op)]
        if any(private.v1_branch(op) is not private.v1_branch() for op in writes):
            raise ValueError(
                "A Keras layer or optimizer writes to a variable in a branch or a loop, which v1 "
                "control flow cannot order. Call tf.compat.v1.enable_control_flow_v2() first."
            )
        return writes

    def _add(self, op: tf.Operation) -> bool:
        if op in self._is_write:
            return self._is_write[op]
        self._is_write[op] = False
        for variable, writes in _accesses(op):
            earlier = [self._last_write.get(variable)]
            if writes:
                earlier += [self._gate, *self._reads.pop(variable, ())]
                if op.type == "AssignAdd":  # Its readers see it change in place, so it goes last.
                    earlier += self._last_write.values()
                self._is_write[op], self._last_write[variable] = True, op
                self.first_write.setdefault(variable, op)
            else:
                self._reads.setdefault(variable, []).append(op)
            for other in filter(None, earlier):
                private.run_after(op, other)
        return self._is_write[op]

    @contextlib.contextmanager
    def name_scope(self, inputs: Any = ()) -> Iterator[list[tf.Operation]]:
        """Orders the ops made inside, and on leaving puts their writes in the list it yields.

        The writes wait for `inputs`, so a step that finds the input at its end changes nothing.
        Only ops in the open name scope count, since a `merge_call` lets other replicas add theirs.
        """
        writes: list[tf.Operation] = []
        prefix = f"{tf.get_current_name_scope()}/"
        stretch = Stretch()
        try:
            yield writes
        finally:
            ops = stretch.close()
        writes += self.add(op for op in ops if op.name.startswith(prefix))
        sources = filter(tf.is_symbolic_tensor, tf.nest.flatten(inputs, expand_composites=True))
        for write, source in itertools.product(writes, sources if writes else ()):
            private.run_after(write, source.op)


def after(writes: list[tf.Operation], values: Any) -> Any:
    """A nest like `values`, whose tensors cannot be had without running `writes`."""

    def tied(value: Any) -> Any:
        if not isinstance(value, tf.Tensor | tf.SparseTensor | tf.RaggedTensor):
            return value
        result = tf.identity(value)
        private.copy_mask(value, result)
        return result

    if not writes:
        return values
    with tf.control_dependencies(writes):
        return tf.nest.map_structure(tied, values)


def ancestors(root: tf.Operation) -> set[tf.Operation]:
    """The ops that running `root` may run, itself included."""
    found, pending = {root}, [root]
    while pending:
        op = pending.pop()
        fresh = {*op.control_inputs, *(tensor.op for tensor in op.inputs)} - found
        found |= fresh
        pending += fresh
    return found


def across_replicas(function: Callable, *args: Any) -> Any:
    """Calls `function(strategy, *args)` once, when every replica has come this far."""
    if replica := tf.distribute.get_replica_context():
        return replica.merge_call(function, args)
    return function(tf.distribute.get_strategy(), *args)
