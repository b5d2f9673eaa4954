"""Puts the reads and writes of variables in the order in which the program made them."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import tensorflow as tf

from .._tf import keras as private

T = TypeVar("T")

# The ops that give a variable's handle: in a function, the handle is an argument.
_HANDLE_OPS = {"VarHandleOp", "Placeholder"}
# The ops that pass a handle on, for instance into a v1 branch or loop.
_FORWARDING_OPS = {"Switch", "Enter", "Identity"}
# The ops that take a handle but neither read nor write the value.
_NON_ACCESSING_OPS = {*_FORWARDING_OPS, "VarIsInitializedOp", "VariableShape"}


def _accesses(op: tf.Operation) -> Iterator[tuple[tf.Operation, bool]]:
    """Yields the op of each variable that `op` uses, and whether `op` writes to it."""
    if op.type == "AssignAdd":  # This increments a global step that is a reference variable.
        yield op.inputs[0].op, True
        return
    if op.type in _NON_ACCESSING_OPS or all(tensor.dtype != tf.resource for tensor in op.inputs):
        return
    reads, writes = private.get_read_write_resource_inputs(op)
    for handle in (*reads, *writes):
        variable = handle.op
        while variable.type in _FORWARDING_OPS:
            variable = variable.inputs[0].op
        is_initializer = op.name.startswith(f"{variable.name}/")
        if variable.type in _HANDLE_OPS and not is_initializer:
            yield variable, handle in writes


class ProgramOrder:
    """Adds control dependencies between ops, as `tf.function` does.

    A read waits for the variable's last write. A write waits for that and for the reads since.

    Args:
        run_after: Makes its first op wait for its second.

    Attributes:
        first_write: For the op of each variable, the first op that writes to it.
    """

    def __init__(
        self, run_after: Callable[[tf.Operation, tf.Operation], None] = private.run_after
    ) -> None:
        self._run_after = run_after
        self._last_write: dict[tf.Operation, tf.Operation] = {}
        self._reads: dict[tf.Operation, list[tf.Operation]] = {}
        self.first_write: dict[tf.Operation, tf.Operation] = {}

    def add(self, ops: Iterable[tf.Operation], prerequisites: Sequence[tf.Operation]) -> None:
        """Orders `ops` after those added before. Their writes also wait for `prerequisites`."""
        for op in ops:
            for variable, is_write in _accesses(op):
                earlier = [self._last_write[variable]] if variable in self._last_write else []
                if is_write:
                    earlier += [*prerequisites, *self._reads.pop(variable, ())]
                    if op.type == "AssignAdd":
                        # A reference variable changes under the ops that have read it, so it is
                        # incremented after all other writes.
                        earlier += self._last_write.values()
                    self._last_write[variable] = op
                    self.first_write.setdefault(variable, op)
                else:
                    self._reads.setdefault(variable, []).append(op)
                for other in earlier:
                    self._run_after(op, other)


@contextlib.contextmanager
def new_ops() -> Iterator[list[tf.Operation]]:
    """Yields a list that, after the `with` block, holds the ops that the default graph gained.

    In the block, branches and loops run all their writes in order, as Keras expects.
    """
    graph = tf.compat.v1.get_default_graph()
    ops: list[tf.Operation] = []
    start = len(graph.get_operations())
    with _ordered_control_flow(graph):
        yield ops
    ops += graph.get_operations()[start:]


@dataclasses.dataclass
class _ChangedSettings:
    """How to undo the changes to one graph's control flow, and how many blocks still need them."""

    undo: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)
    users: int = 0


_changed_settings: dict[tf.Graph, _ChangedSettings] = {}


@contextlib.contextmanager
def _ordered_control_flow(graph: tf.Graph) -> Iterator[None]:
    # Replicas enter and leave in any order, so the last to leave undoes the changes of all.
    settings = _changed_settings.setdefault(graph, _ChangedSettings())
    settings.users += 1
    try:
        previous = private.order_new_branches(graph, True)
        settings.undo.callback(private.order_new_branches, graph, previous)
        if not (tf.compat.v1.control_flow_v2_enabled() or private.v1_branch()):
            tf.compat.v1.enable_control_flow_v2()  # Keras 3 supports only v2 control flow.
            settings.undo.callback(tf.compat.v1.disable_control_flow_v2)
        yield
    finally:
        settings.users -= 1
        if not settings.users:
            del _changed_settings[graph]
            settings.undo.close()


def writes_among(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    """Those of `ops` that write to a variable."""
    writes = [op for op in ops if any(is_write for _, is_write in _accesses(op))]
    if any(private.v1_branch(op) is not private.v1_branch() for op in writes):
        raise ValueError(
            "A Keras layer or optimizer writes to a variable in a branch or a loop, which v1 "
            "control flow cannot order. Call tf.compat.v1.enable_control_flow_v2() first."
        )
    return writes


def tensors_in(nest: object) -> list[tf.Tensor]:
    """The graph's tensors in a nest, with those inside sparse and ragged ones."""
    return list(filter(tf.is_symbolic_tensor, tf.nest.flatten(nest, expand_composites=True)))


def depending_on(writes: list[tf.Operation], values: T) -> T:
    """Returns a nest like `values`, whose tensors run `writes` before they give a value."""

    def with_dependency(value: object) -> object:
        if not isinstance(value, tf.Tensor | tf.SparseTensor | tf.RaggedTensor):
            return value
        result = tf.identity(value)
        private.copy_mask(value, result)
        return result

    if not writes:
        return values
    with tf.control_dependencies(writes):
        return tf.nest.map_structure(with_dependency, values)


def across_replicas(function: Callable[..., T], *args: object) -> T:
    """Calls `function(strategy, *args)` once, when every replica has come this far."""
    if replica := tf.distribute.get_replica_context():
        return replica.merge_call(function, args)
    return function(tf.distribute.get_strategy(), *args)
