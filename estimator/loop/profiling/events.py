"""Reads the ops and the stages of `tf.data` out of a recording of the runtime."""

import dataclasses
import enum
import re
from collections.abc import Iterator
from typing import Any

from ..._tf.tracing import CLOCK_MARK, XEvent, XPlane, XSpace
from .model_facts import ModelFacts

_OP = re.compile(r"([^:]+):([A-Za-z_]\w*)")
_FUSED_PREFIX = re.compile("^fused_steps.*?/step/")
_STAGE_PREFIX = "Iterator::"
_ASYNC_START, _ASYNC_DONE = (f"ExecutorState::ProcessAsync::{part}" for part in ("Start", "Done"))
# It surrounds some ops of a run, and has the id of that run.
_EXECUTOR = "ExecutorState::Process"
# It starts a run of a dataset's function, and has the id of that run.
_DATASET_FUNCTION = "InstantiatedCapturedFunction::"

_INPUT_OPS = re.compile(
    "IteratorGetNext|MultiDeviceIteratorGetNext|QueueDequeue|ReaderRead|RecordInput|.*Unstage"
)
_COMMUNICATION_OPS = re.compile("Collective|Nccl|_(Host)?(Recv|Send)")
# A call of a function is not among these: it is inlined, unless XLA has compiled it into one op.
_CALLING_OPS = re.compile("(Stateless)?(While|If|Case)$|RemoteCall$")
_SAVING_OPS = ("SaveV2", "MergeV2Checkpoints")


class Role(enum.Enum):
    """What an event means for the step during which it happens."""

    COMPUTES = "computation"
    WAITS_FOR_INPUT = "waiting for input"
    COMMUNICATES = "communication"
    MAKES_INPUT = "making input"
    STAGE = "tf.data stage"
    OTHER = "other"  # It only calls other ops, or belongs to a save in the background.

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is used for each event.


@dataclasses.dataclass(slots=True)
class Event:
    """An op, or a stage of a dataset that makes one element.

    Attributes:
        name: The name of the op, or the path of the stage, such as "Root::Prefetch::Map".
        type: The type of the op, or the last part of that path.
        start, end: Its times, by `time.perf_counter`.
        thread: The name of the thread or the device's stream. It is "" for an asynchronous op.
        role: What it means for the step.
        own_secs: Its duration. For a stage, it is without that of the stages inside it.
    """

    name: str
    type: str
    start: float
    end: float
    thread: str
    role: Role
    own_secs: float


def read_events(recorded: XSpace, began: float, ended: float, model: ModelFacts) -> list[Event]:
    """Returns the events of a recording that lasted from `began` to `ended`."""
    events = []
    for plane in recorded.planes:
        if (mark := _time_of_clock_mark(plane)) is not None:
            events += _HostReader(plane, began - mark, model).read(ended)
            for device in recorded.planes:
                if device.name.startswith("/device:GPU"):
                    events += _kernels(device, began - mark)
    return events


class _HostReader:
    """Reads the threads of this process. `shift` is added to each time."""

    def __init__(self, plane: XPlane, shift: float, model: ModelFacts) -> None:
        self._plane, self._shift, self._model = plane, shift, model
        self._names = {key: metadata.name for key, metadata in plane.event_metadata.items()}
        self._ops = {
            key: (_FUSED_PREFIX.sub("", op[1]), op[2])
            for key, name in self._names.items()
            if (op := _OP.fullmatch(name))
        }
        self._events: list[Event] = []
        self._roles: dict[tuple[str, str], Role] = {}
        self._dataset_runs: set[int] = set()
        # Each op, with the event that has the id of its run.
        self._op_runs: list[tuple[Event, XEvent]] = []
        self._async_edges: list[tuple[float, bool, dict[str, Any]]] = []

    def read(self, ended: float) -> list[Event]:
        for number, line in enumerate(self._plane.lines):
            thread = f"{line.name.partition('/')[0] or 'thread'} {number}"
            self._read_thread(thread, line.timestamp_ns * 1e-9 + self._shift, line.events)
        # A dataset's function may run on the step's threads, and its ops may have the same names.
        executor, is_dataset_run = None, False
        for event, surrounding in self._op_runs if self._dataset_runs else ():
            if surrounding is not executor:
                executor = surrounding
                is_dataset_run = _stat(self._plane, executor, "id") in self._dataset_runs
            if is_dataset_run:
                event.role = Role.MAKES_INPUT
        return [*self._events, *self._asynchronous_ops(ended)]

    def _read_thread(self, thread: str, origin: float, recorded: list[XEvent]) -> None:
        stages: list[Event] = []  # Those that have not ended, from the outermost.
        executor, executor_end = None, 0.0
        # A step that runs inline goes on in the thread that gave it its batch.
        is_input_thread = thread.startswith("tf_data") and "get_next" not in thread
        for raw in sorted(recorded, key=lambda raw: (raw.offset_ps, -raw.duration_ps)):
            start, secs = origin + raw.offset_ps * 1e-12, raw.duration_ps * 1e-12
            name = self._names[raw.metadata_id]
            while stages and stages[-1].end <= start:
                stages.pop()
            if op := self._ops.get(raw.metadata_id):
                role = self._role_of(op[0], op[1])
                if stages or (is_input_thread and not _INPUT_OPS.match(op[1])):
                    role = Role.MAKES_INPUT
                self._events.append(Event(op[0], op[1], start, start + secs, thread, role, secs))
                if executor and start < executor_end:
                    self._op_runs.append((self._events[-1], executor))
            elif name == _EXECUTOR:
                executor, executor_end = raw, start + secs
            elif name.startswith(_STAGE_PREFIX):
                path = re.sub(r"\[\d+\]", "", name.removeprefix(_STAGE_PREFIX))
                if stages:
                    stages[-1].own_secs -= secs
                kind = path.rpartition("::")[2]
                stages.append(Event(path, kind, start, start + secs, thread, Role.STAGE, secs))
                self._events.append(stages[-1])
            elif name in (_ASYNC_START, _ASYNC_DONE):
                stats = {
                    key: _stat(self._plane, raw, key) for key in ("name", "kernel_type", "step_id")
                }
                self._async_edges.append((start, name == _ASYNC_DONE, stats))
            elif name.startswith(_DATASET_FUNCTION):
                self._dataset_runs.add(_stat(self._plane, raw, "id"))

    def _asynchronous_ops(self, ended: float) -> list[Event]:
        """Joins each such op's start and end. One that has not ended lasts until `ended`."""
        events, unfinished = [], {}
        for moment, is_done, stats in sorted(self._async_edges, key=lambda edge: edge[:2]):
            name = _FUSED_PREFIX.sub("", str(stats["name"]))
            op_type, run = str(stats["kernel_type"]), stats["step_id"]
            if not is_done:
                in_dataset = run in self._dataset_runs
                role = Role.MAKES_INPUT if in_dataset else self._role_of(name, op_type)
                event = Event(name, op_type, moment, ended, "", role, ended - moment)
                unfinished[name, run] = event
                events.append(event)
            elif finished := unfinished.pop((name, run), None):
                finished.end, finished.own_secs = moment, moment - finished.start
        return events

    def _role_of(self, name: str, op_type: str) -> Role:
        if (name, op_type) not in self._roles:
            op = self._model.op_behind(name)
            if op in self._model.queue_runner_ops:
                role = Role.MAKES_INPUT
            elif _INPUT_OPS.match(op_type) or op in self._model.python_input_ops:
                role = Role.WAITS_FOR_INPUT
            elif _COMMUNICATION_OPS.match(op_type):
                role = Role.COMMUNICATES
            elif _CALLING_OPS.match(op_type) or op_type in _SAVING_OPS:
                role = Role.OTHER
            else:
                role = Role.COMPUTES
            self._roles[name, op_type] = role
        return self._roles[name, op_type]


def _kernels(plane: XPlane, shift: float) -> Iterator[Event]:
    """The work of a GPU, under the names of the ops that launched it."""
    for line in plane.lines:
        for raw in line.events:
            if op := _OP.fullmatch(str(_stat(plane, raw, "tf_op"))):
                start = line.timestamp_ns * 1e-9 + shift + raw.offset_ps * 1e-12
                secs, stream = raw.duration_ps * 1e-12, f"{plane.name} {line.name}"
                yield Event(op[1], op[2], start, start + secs, stream, Role.COMPUTES, secs)


def _time_of_clock_mark(plane: XPlane) -> float | None:
    ids = [key for key, metadata in plane.event_metadata.items() if metadata.name == CLOCK_MARK]
    for line in plane.lines if ids else ():
        for raw in line.events:
            if raw.metadata_id in ids:
                return float(line.timestamp_ns * 1e-9 + raw.offset_ps * 1e-12)
    return None


def _stat(plane: XPlane, event: XEvent, name: str) -> Any:
    """The number or the text that an event holds under `name`, or None."""
    for stat in event.stats:
        if plane.stat_metadata[stat.metadata_id].name == name:
            field = stat.WhichOneof("value")
            if field == "ref_value":
                return plane.stat_metadata[stat.ref_value].name
            return field and getattr(stat, field)
    return None
