"""Compiles the arithmetic of a step, and leaves its reads and writes of state to TensorFlow.

XLA has no reference variables, no v1 control flow and few sparse updates. So a step that has any
of them is copied in three parts:

1. The *early* ops run first. They read the input and the variables.
2. The *compiled* ops are a function of those values: the model, its gradients, and as much of the
   optimizer as is written out in arithmetic.
3. The *late* ops run last, and write the variables.

The program's own graph is not changed, so its variables keep their kind and their behavior.
"""

import collections
import functools
import re
from collections.abc import Collection, Iterable, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import add_control_input
from ...graphs import (
    Subgraph,
    before,
    is_handle,
    is_reference,
    may_share_memory,
    reachable,
    writes_reference,
)
from . import v1_control_flow, xla

Ops = set[tf.Operation]

# XLA lacks the sparse reductions, and would compile anew for each number of distinct ids.
_SPARSE = re.compile("Unique|SparseSegment")
# Stateful ops that leave nothing behind for a later step.
_HARMLESS = re.compile(
    "ReadVariableOp|ResourceGather|VariableShape|VarIsInitializedOp|LookupTable(Find|Size)|Assert"
    "|TensorArray|Stack|TemporaryVariable"
)


def is_needed_for(ops: Ops) -> bool:
    """Whether a step has ops that keep XLA from compiling the whole of it."""
    return v1_control_flow.is_needed_for(ops) or any(_SPARSE.match(op.type) for op in ops)


class ArithmeticOfStep:
    """A step in the three parts that the module's docstring describes.

    Args:
        session: The training session.
        ops: The ops of the step.
        results: The loss, and then the other tensors that the step gives.

    Raises:
        NotCompilable: If too little of the model could be compiled.
    """

    def __init__(self, session: v1.Session, ops: Ops, results: Sequence[tf.Tensor]) -> None:
        graph, step = session.graph, _Step(ops)
        early, compiled = step.split(results[0], xla.draws_for_tensorflow(session, ops))
        self._results = results
        self._early = Subgraph(graph, early)
        self._compiled = Subgraph(graph, compiled)
        self._late = Subgraph(graph, ops - early - compiled, results)
        handles = [op for op in graph.get_operations() if op in ops and is_handle(op)]
        xla.check_one_device([*filter(_is_variable, handles), *self._compiled.ops])

        # After a failure of XLA the step is taken again, but for the early ops that had an effect.
        once = reachable(filter(_has_effect, early))
        again = {op for op in ops if op not in once or _is_plain_constant(op)}
        self.after_batch = Subgraph(graph, again, results)
        step.check_can_restart(once - again)

    def build(self, held: xla.HeldBatch) -> list[tf.Tensor]:
        _, copied = self._early.copy([], [])
        copies = dict(zip(self._early.ops, copied, strict=True))

        def copy_of(tensor: tf.Tensor) -> tf.Tensor:
            return copies[tensor.op].outputs[tensor.value_index]

        waited_for = (other for op in self._compiled.ops for other in op.control_inputs)
        effects = (op for op in self._early.ops if _has_effect(op))
        is_held = held.hold(
            [copy_of(tensor) for tensor in self.after_batch.inputs],
            [copies[op] for op in (*waited_for, *effects) if op in copies],
        )
        wanted = [tensor for tensor in self._late.inputs if tensor.op not in copies]
        arguments = [tf.identity(copy_of(tensor)) for tensor in self._compiled.inputs]
        with tf.control_dependencies([is_held]):
            values = xla.call_compiled(self._compiled, arguments, wanted)
        with tf.control_dependencies([is_held, *values]):
            released = held.release()

        computed = {tensor.name: value for tensor, value in zip(wanted, values, strict=True)}
        inputs = [copy_of(t) if t.op in copies else computed[t.name] for t in self._late.inputs]
        results, copied = self._late.copy(inputs, self._results)
        copies |= zip(self._late.ops, copied, strict=True)
        self._restore_order(copies, released)
        with tf.control_dependencies([released]):
            return [tf.identity(result) for result in results]

    def _restore_order(
        self, copies: dict[tf.Operation, tf.Operation], released: tf.Operation
    ) -> None:
        """Has each late copy wait for XLA, and for all that its original waited for.

        A compiled op may have waited for a late one whose effect it does not see, such as a check
        or the update of a moving average. The late ops that follow it wait for that one instead.
        """
        late, compiled = set(self._late.ops), set(self._compiled.ops)
        skipped: dict[tf.Operation, frozenset[tf.Operation]] = {}

        @functools.cache
        def join(ops: frozenset[tf.Operation]) -> tf.Operation:
            return tf.group([copies[op] for op in ops])

        for op in v1_control_flow.in_order(late | compiled):
            earlier = before(op)
            inherited = frozenset().union(*(skipped[o] for o in earlier if o in compiled))
            if op in compiled:
                skipped[op] = inherited | late.intersection(earlier)
                continue
            waits = [copies[o] for o in op.control_inputs if o in copies and o not in late]
            if inherited:
                waits.append(join(inherited))
            if _has_effect(op) or compiled.intersection(op.control_inputs):
                waits.append(released)
            for other in waits:
                add_control_input(copies[op], other)


class _Step:
    """The ops of a step, and how they depend on each other."""

    def __init__(self, ops: Ops) -> None:
        self._ops = ops
        self._consumers = xla.consumers_of(ops)
        self._users: dict[tf.Operation, list[tf.Operation]] = {op: [] for op in ops}
        for op in ops:
            for source in _sources(op):
                self._users[source].append(op)
        self._in_branches, self._in_loops = v1_control_flow.in_branches_and_loops(ops)

    def split(self, loss: tf.Tensor, draws: Sequence[tf.Operation]) -> tuple[Ops, Ops]:
        """Returns the early ops and the compiled ones. A constant may be among both.

        Those of `draws` that need nothing from the model are early, as the input is.
        """
        ops = self._ops
        excluded = {op for op in ops if not _is_arithmetic(op)} | self._in_branches | self._in_loops
        weights = [op for op in ops if _is_variable(op) and op.get_attr("dtype").is_floating]
        forward = (self._computed_from(weights) & reachable([loss.op], _sources)) - excluded
        after_forward = self._waiting_for(forward)
        if self._in_loops & after_forward:
            raise _blocked_by(self._in_loops & after_forward, "Enter|RefEnter")

        blocking = (excluded & after_forward) | {op for op in ops if _SPARSE.match(op.type)}
        blocking |= self._seeing_writes_of(blocking)
        late = self._computed_from(blocking)
        if not forward:
            raise xla.NotCompilable(
                "the loss depends on no weight, so there is no model to compile."
            )
        if len(forward & late) > len(forward) / 2:
            raise _blocked_by(blocking & reachable([loss.op], _sources), _SPARSE.pattern)

        inputs = [*draws, *(op for op in ops if op.op_def.is_stateful and _has_effect(op))]
        input_only = self._computed_from(inputs) - self._computed_from(filter(_is_variable, ops))
        model = self._computed_from(forward) - late
        outside = (excluded | input_only) - after_forward
        early = reachable((outside & reachable(model)) | self._in_loops)
        needed = reachable(model, _sources)
        return early, {op for op in needed if op not in early or _is_plain_constant(op)}

    def check_can_restart(self, done: Ops) -> None:
        """Raises `NotCompilable` unless the step can go on from stored outputs of `done`."""
        for op in done:
            others = [other for other in self._consumers[op] if other not in done]
            is_nested = op in self._in_branches or op in self._in_loops
            if is_nested and op.type != "Exit" and (others or _has_effect(op)):
                raise _blocked_by({op})
            gives_state = any(
                tensor.dtype == tf.resource or (is_reference(tensor) and writes_reference(other))
                for other in others
                for tensor in other.inputs
                if tensor.op is op
            )
            if gives_state and not is_handle(op):
                raise _blocked_by({op})

    def _waiting_for(self, roots: Iterable[tf.Operation]) -> Ops:
        return reachable(roots, self._consumers.__getitem__)

    def _computed_from(self, roots: Iterable[tf.Operation]) -> Ops:
        return reachable(roots, self._users.__getitem__)

    def _seeing_writes_of(self, ops: Ops) -> Ops:
        """The ops that wait for one of `ops` to write a reference variable, and then use it.

        The value of such a variable shares its memory, so it shows writes made after the read.
        """
        writers = collections.defaultdict(list)
        for op in filter(writes_reference, ops):
            for tensor in filter(is_reference, op.inputs):
                writers[_variable_of(tensor)].append(op)
        found = set()
        for variable, its_writers in writers.items():
            aliases = reachable([variable], lambda op: filter(may_share_memory, self._users[op]))
            users = {user for alias in aliases for user in self._users[alias]}
            found |= users & self._waiting_for(its_writers)
        return found


def _sources(op: tf.Operation) -> list[tf.Operation]:
    """The ops that compute the inputs of `op`."""
    return [tensor.op for tensor in op.inputs]


def _is_variable(op: tf.Operation) -> bool:
    return op.type in ("Variable", "VariableV2", "VarHandleOp")


def _is_plain_constant(op: tf.Operation) -> bool:
    return op.type == "Const" and not op.control_inputs


def _is_arithmetic(op: tf.Operation) -> bool:
    """Whether an op only turns numbers into numbers, or draws random ones."""
    has_state = op.op_def.is_stateful and not xla.RANDOM.match(op.type)
    return not (
        has_state
        or v1_control_flow.is_control_flow(op)
        or any(argument.is_ref for argument in (*op.op_def.input_arg, *op.op_def.output_arg))
        or any(is_handle(tensor.op) for tensor in op.inputs)
        or any(tensor.dtype in (tf.resource, tf.string) for tensor in (*op.inputs, *op.outputs))
    )


def _has_effect(op: tf.Operation) -> bool:
    """Whether running an op twice would change training, as for a write or taking a batch."""
    if not op.op_def.is_stateful:
        return writes_reference(op)
    return not (is_handle(op) or xla.RANDOM.match(op.type) or _HARMLESS.match(op.type))


def _variable_of(reference: tf.Tensor) -> tf.Operation:
    """The op that a reference comes from, past the writes and branches that handed it on."""
    op = reference.op
    while op.inputs and is_reference(op.inputs[0]):
        op = op.inputs[0].op
    return op


def _blocked_by(ops: Collection[tf.Operation], preferred: str = "") -> xla.NotCompilable:
    """The error that names one of `ops`, if possible one whose type matches `preferred`."""
    op = min(ops, key=lambda op: (not re.match(preferred, op.type), op.name))
    return xla.NotCompilable(
        f"the model needs the {op.type} op {op.name!r}, which XLA cannot take."
    )
