"""Gives the reads and writes of variables, in a stretch of a graph, their program order."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from .._tf import keras as private

# What a variable's handle comes from, directly or in a function, and the ops that pass it on.
_HANDLES = {"VarHandleOp", "Placeholder"}
_RELAYS = {"Switch", "Enter", "Identity"}
# These take a handle but leave the value alone.
_NEUTRAL = {*_RELAYS, "VarIsInitializedOp", "VariableShape"}

_entered: dict[tf.Graph, tuple[contextlib.ExitStack, list[object]]] = {}


def _accesses(op: tf.Operation) -> Iterator[tuple[tf.Operation, bool]]:
    """Each variable that `op` uses, and whether it writes to it."""
    if op.type == "AssignAdd":  # A global step that is no resource variable.
        yield op.inputs[0].op, True
    elif op.type not in _NEUTRAL and any(tensor.dtype == tf.resource for tensor in op.inputs):
        reads, writes = private.get_read_write_resource_inputs(op)
        for handle in (*reads, *writes):
            variable = handle.op
            while variable.type in _RELAYS:
                variable = variable.inputs[0].op
            # The ops under a variable's own name initialize it.
            if variable.type in _HANDLES and not op.name.startswith(f"{variable.name}/"):
                yield variable, handle in writes


@contextlib.contextmanager
def new_ops() -> Iterator[list[tf.Operation]]:
    """On leaving, fills the list that it yields with the ops that the default graph gained."""
    graph = tf.compat.v1.get_default_graph()
    ops: list[tf.Operation] = []
    start = len(graph.get_operations())
    # Replicas take turns in here, so they leave in any order. The last undoes the settings.
    undo, inside = _entered.setdefault(graph, (contextlib.ExitStack(), []))
    inside.append(ops)
    try:
        undo.callback(private.order_new_branches, graph, private.order_new_branches(graph, True))
        if not (tf.compat.v1.control_flow_v2_enabled() or private.v1_branch()):
            tf.compat.v1.enable_control_flow_v2()  # Keras 3 is written for no other.
            undo.callback(tf.compat.v1.disable_control_flow_v2)
        yield ops
    finally:
        inside.pop()
        if not inside:
            del _entered[graph]
            undo.close()
    ops += graph.get_operations()[start:]


class ProgramOrder:
    """Runs each read after the last write, and each write after the reads before it too."""

    def __init__(self, run_after: Callable = private.run_after) -> None:
        self._run_after = run_after
        self._last_write: dict[tf.Operation, tf.Operation] = {}
        self._reads: dict[tf.Operation, list[tf.Operation]] = {}
        self.first_write: dict[tf.Operation, tf.Operation] = {}

    def add(self, ops: Iterable[tf.Operation], gates: Sequence[tf.Operation]) -> None:
        """Writes also wait for `gates`, so a step that finds the input ended changes nothing."""
        for op in ops:
            for variable, writes in _accesses(op):
                earlier = [self._last_write.get(variable)]
                if writes:
                    earlier += [*gates, *self._reads.pop(variable, ())]
                    if op.type == "AssignAdd":  # Readers see it change in place, so it goes last.
                        earlier += self._last_write.values()
                    self._last_write[variable] = op
                    self.first_write.setdefault(variable, op)
                else:
                    self._reads.setdefault(variable, []).append(op)
                for other in filter(None, earlier):
                    self._run_after(op, other)


def writes_among(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    found = [op for op in ops if any(writes for _, writes in _accesses(op))]
    if any(private.v1_branch(op) is not private.v1_branch() for op in found):
        raise ValueError(
            "A Keras layer or optimizer writes to a variable in a branch or a loop, which v1 "
            "control flow cannot order. Call tf.compat.v1.enable_control_flow_v2() first."
        )
    return found


def tensors_in(nest: Any) -> list[tf.Tensor]:
    return list(filter(tf.is_symbolic_tensor, tf.nest.flatten(nest, expand_composites=True)))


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
