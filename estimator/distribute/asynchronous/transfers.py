"""Packs the tensors that a step sends from one task to another into few messages.

TensorFlow makes a remote call for each tensor, and for each control edge, that crosses between two
tasks. For a small tensor the call costs far more than the bytes. So the tensors that go the same
way at the same stage of the step are packed into one. Their values do not change.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

from ..._tf.rewiring import move_op, replace_control_inputs
from ..._tf.speed import replace_input
from ...graphs import is_reference, may_share_memory, reachable
from ..step_graph import StepGraph, waits_for

# Packing copies a tensor, which for a larger one costs more than the call that it saves.
_LARGEST_PACKED_BYTES = 256 * 1024
_MADE_OF_WORDS = (tf.float32, tf.float64, tf.int32, tf.int64)

# A tensor that another task needs, or an op that it waits for.
Cargo: TypeAlias = tf.Tensor | tf.Operation


@dataclasses.dataclass(eq=False)
class _Message:
    """What goes from the task `source` to the task `destination` at one stage of the step.

    Attributes:
        stage: How many transfers, one after another, its cargo waits for.
        effects: The effects that it waits for. See `StepGraph.effects_behind`.
        cargo: What it carries, by name.
        receivers: The ops that get some of the cargo from it, each with the names of that cargo.
    """

    source: str
    destination: str
    stage: int
    effects: int
    cargo: dict[str, Cargo] = dataclasses.field(default_factory=dict)
    receivers: list[tuple[tf.Operation, set[str]]] = dataclasses.field(default_factory=list)


def pack_transfers(step_ops: Sequence[tf.Operation], *, parts_may_be_fed: bool) -> None:
    """Rewires the ops that `step_ops` need, so that running them takes fewer remote calls.

    Args:
        step_ops: The ops that a step runs.
        parts_may_be_fed: Whether a hook may run a part of the model on values that it feeds. A
            message could then take a batch for the sake of cargo that this part does not need, so
            only those that wait for no effect are packed.
    """
    step = StepGraph(step_ops)
    _move_relays(step)
    for message in _Planner(step).plan():
        if len(message.cargo) > 1 and not (parts_may_be_fed and message.effects):
            _send_as_one(message)


def _tasks_of(step: StepGraph) -> dict[tf.Operation, str]:
    """Where each op will run, or "" if the graph does not say."""
    tasks: dict[tf.Operation, str] = {}
    for op in step.ops:
        takes_reference = any(argument.is_ref for argument in op.op_def.input_arg)
        state = [
            tensor.op
            for tensor in op.inputs
            if tensor.dtype == tf.resource or (takes_reference and is_reference(tensor))
        ]
        if state and not any(step.nodes_within(op.node_def)):
            tasks[op] = tasks.get(state[0], "")  # Whichever device the op asks for.
        else:
            device = tf.DeviceSpec.from_string(op.device)
            is_known = device.job and device.task is not None
            tasks[op] = f"/job:{device.job}/task:{device.task}" if is_known else ""
    return tasks


def _views_of_variables(step: StepGraph, tasks: dict[tf.Operation, str]) -> set[tf.Operation]:
    """The ops whose outputs may share the memory of a reference variable.

    Such a tensor shows later writes until it is sent, so sending it later would change its value.
    """
    views: set[tf.Operation] = set()
    for op in step.ops:
        viewed = (t.op in views and tasks[t.op] == tasks[op] for t in op.inputs)
        if any(map(is_reference, op.outputs)) or (may_share_memory(op) and any(viewed)):
            views.add(op)
    return views


def _move_relays(step: StepGraph) -> None:
    """Moves ops that compute nothing, and only connect the ops of another task, to that task.

    An optimizer has several, such as the constant that it adds to the step after its updates.
    """
    tasks, neighbors = _tasks_of(step), collections.defaultdict(set)
    for op in step.ops:
        for earlier in waits_for(op):
            neighbors[op].add(earlier)
            neighbors[earlier].add(op)
    views = _views_of_variables(step, tasks)
    colocated = {name for op in step.graph.get_operations() for name in _colocated_with(op)}
    relays = {
        op
        for op in step.ops
        if op.type in ("Const", "Identity", "NoOp")
        and not _colocated_with(op)
        and op.name not in colocated
        and views.isdisjoint(tensor.op for tensor in op.inputs)
        and step.can_rewire(op)
        and all(map(_is_packable, op.outputs))
    }
    unvisited = set(relays)
    while unvisited:
        linked = reachable([unvisited.pop()], lambda op: neighbors[op] & relays)
        unvisited -= linked
        around = {tasks[other] for op in linked for other in neighbors[op] - linked}
        if len(around) == 1 and (task := around.pop()):
            for op in linked:
                if tasks[op] not in ("", task):
                    move_op(op, task)


def _colocated_with(op: tf.Operation) -> set[str]:
    """The names of the other ops that `op` must share a device with."""
    return {group.decode().removeprefix("loc:@") for group in op.colocation_groups()} - {op.name}


class _Planner:
    """Assigns each edge between two tasks to a message.

    No op comes to wait for a later stage, or for more effects, than it did before. So packing can
    neither make a cycle, nor make a run do something that it would not have done.
    """

    def __init__(self, step: StepGraph) -> None:
        self._step = step
        self._task = _tasks_of(step)
        self._views = _views_of_variables(step, self._task)
        self._stage: dict[tf.Operation, int] = {}
        self._messages: dict[tuple[str, str, int, int], _Message] = {}

    def plan(self) -> list[_Message]:
        awaited: dict[tf.Operation, frozenset[_Message]] = {}
        for op in self._step.ops:
            task, earlier = self._task[op], waits_for(op)
            stages = (self._stage[other] + (self._task[other] != task) for other in earlier)
            self._stage[op] = max(stages, default=0)
            awaited[op] = frozenset().union(*(awaited[other] for other in earlier))
            for (source, view), cargo in self._grouped_cargo(op).items():
                may_join = frozenset() if view else awaited[op]
                message = self._message_for(cargo, source, task, may_join)
                message.cargo |= {item.name: item for item in cargo}
                message.receivers.append((op, {item.name for item in cargo}))
                awaited[op] |= {message}
        return list(self._messages.values())

    def _grouped_cargo(self, op: tf.Operation) -> dict[tuple[str, str], list[Cargo]]:
        """What `op` needs from other tasks that can be packed, by the task that has it.

        The view of a variable is in a group of its own, whose key also has the view's name.
        """
        groups: dict[tuple[str, str], list[Cargo]] = {}
        if self._task[op] and self._step.can_rewire(op):
            for item in (*filter(_is_packable, op.inputs), *op.control_inputs):
                source = self._task[_op_of(item)]
                if source not in ("", self._task[op]) and self._step.always_runs(_op_of(item)):
                    is_view = isinstance(item, tf.Tensor) and item.op in self._views
                    groups.setdefault((source, item.name if is_view else ""), []).append(item)
        return groups

    def _message_for(
        self, cargo: Sequence[Cargo], source: str, destination: str, awaited: frozenset[_Message]
    ) -> _Message:
        """A message that the receiver waits for anyway, or else that of the cargo's own stage."""
        stage = max(self._stage[_op_of(item)] for item in cargo)
        effects = self._step.effects_behind(map(_op_of, cargo))
        fitting = [
            message
            for message in self._messages.values()
            if message in awaited
            and (message.source, message.destination) == (source, destination)
            and stage <= message.stage
            and not effects & ~message.effects
        ]
        if fitting:
            return min(fitting, key=lambda m: sum(item.name not in m.cargo for item in cargo))
        key = (source, destination, stage, effects)
        return self._messages.setdefault(key, _Message(*key))


def _send_as_one(message: _Message) -> None:
    tensors = [item for item in message.cargo.values() if isinstance(item, tf.Tensor)]
    ops = [item for item in message.cargo.values() if isinstance(item, tf.Operation)]
    # `tf.device(None)` keeps the graph's device function from moving the new ops.
    with tf.name_scope("packed_transfer"), tf.device(None):
        with tf.device(f"{message.source}/device:CPU:0"), tf.control_dependencies(ops):
            components = tensors or [tf.constant(0)]
            packed = _pack(components)
        with tf.device(f"{message.destination}/device:CPU:0"):
            arrived = _unpack(packed, like=components)
    by_name = {tensor.name: copy for tensor, copy in zip(components, arrived, strict=True)}
    for receiver, names in message.receivers:
        for index, tensor in enumerate(receiver.inputs):
            if tensor.name in names:
                replace_input(receiver, index, by_name[tensor.name])
        replace_control_inputs(receiver, {op: arrived[0].op for op in ops if op.name in names})


def _pack(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """An array of words where that is possible, since it is sent with fewer copies."""
    if all(t.dtype in _MADE_OF_WORDS and t.shape.is_fully_defined() for t in tensors):
        return tf.concat([tf.reshape(tf.bitcast(t, tf.int32), [-1]) for t in tensors], 0)
    return tf.raw_ops.OptionalFromValue(components=tensors)


def _unpack(packed: tf.Tensor, like: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    if packed.dtype == tf.variant:
        types, shapes = [t.dtype for t in like], [t.shape for t in like]
        return tf.raw_ops.OptionalGetValue(
            optional=packed, output_types=types, output_shapes=shapes
        )
    # `tf.bitcast` makes a value of two words from a last axis of length two.
    word_shapes = [t.shape.concatenate([2] if t.dtype.size == 8 else []) for t in like]
    pieces = tf.split(packed, [shape.num_elements() for shape in word_shapes])
    return [
        tf.bitcast(tf.reshape(piece, shape), tensor.dtype)
        for piece, shape, tensor in zip(pieces, word_shapes, like, strict=True)
    ]


def _is_packable(tensor: tf.Tensor) -> bool:
    """A tensor whose size is not known counts as small, since it usually has a row for each id."""
    if tensor.dtype in (tf.resource, tf.variant) or is_reference(tensor):
        return False
    return (tensor.shape.num_elements() or 0) * tensor.dtype.size <= _LARGEST_PACKED_BYTES


def _op_of(item: Cargo) -> tf.Operation:
    return item.op if isinstance(item, tf.Tensor) else item
