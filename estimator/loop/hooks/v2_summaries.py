"""Gives the `tf.summary` calls in a `model_fn` a writer. Without one they would do nothing."""

import contextlib
import re
import time
import uuid
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import LazySummaryWriter, summary_state
from ..event_writers import summary_writer
from ..events import read_events
from .base import ScheduledHook

_FORWARD_SECS = 10


class V2SummariesHook(ScheduledHook):
    """A default writer for the default graph, which records only on the steps it is told to.

    A graph with no `tf.summary` calls gets no ops from this. Those ops can only write an event
    file of their own, so they get one in memory, and the hook forwards its events to the file
    that all other hooks share.

    Args:
        directory: Where the event file goes; None on a task that writes no summaries.
    """

    def __init__(self, directory: str | None) -> None:
        self._directory = directory
        self._graph = v1.get_default_graph()
        self._handle: tf.Tensor | None = None
        self._buffer_dir = f"ram://summaries-{uuid.uuid4().hex}"
        self._buffer_file: str | None = None
        self._forwarded = 0  # How many events of that file have been forwarded.
        self._opened_at = 0.0

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Within this, on this thread, calls that have no writer of their own get this one."""
        writer = LazySummaryWriter(lambda: self._build()[0])

        def is_recording() -> bool | tf.Tensor:
            if summary_state.writer is not writer:
                return True  # The model has set its own writer, which records at every step.
            return self._build()[1]

        before = summary_state.writer, summary_state.step, summary_state.is_recording
        if self._directory is not None:
            summary_state.writer = writer
            summary_state.is_recording = is_recording
            if summary_state.step is None:
                summary_state.step = v1.train.get_global_step()
        try:
            yield
        finally:
            summary_state.writer, summary_state.step, summary_state.is_recording = before

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        if self._handle is not None and self._directory is not None:
            with session.graph.as_default():
                self._writer = summary_writer(self._directory)
            session.run(self._open, {self._logdir: self._buffer_dir})  # Only an open one can close.
            self._renew_buffer(session)

    def is_due(self) -> bool:
        return self._buffer_file is not None and time.monotonic() > self._opened_at + _FORWARD_SECS

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        self._renew_buffer(run_context.session)

    def forward_events(self) -> v1.summary.FileWriter | None:
        """Gives the shared writer the events that it has not had yet, and returns it, if any."""
        if self._buffer_file is None:
            return None
        events = read_events(self._buffer_file)
        for event in events[self._forwarded :]:
            if not event.HasField("file_version"):
                self._writer.add_event(event)
        self._forwarded = len(events)
        return self._writer

    def remove_buffer(self) -> None:
        """Frees the memory of the events. Call `forward_events` first."""
        self._buffer_file, self._forwarded = None, 0
        for path in self._buffer_files() if self._handle is not None else ():
            tf.io.gfile.remove(path)

    def _buffer_files(self) -> list[str]:
        return list(tf.io.gfile.glob(f"{self._buffer_dir}/*tfevents*"))

    def _renew_buffer(self, session: v1.Session) -> None:
        """Forwards all events, and has the ops write to an empty file."""
        session.run(self._close)
        self.forward_events()
        self.remove_buffer()
        session.run(self._open, {self._logdir: self._buffer_dir})
        self._buffer_file = next(iter(self._buffer_files()), None)
        self._opened_at = time.monotonic()
        if self._buffer_file is None:
            # The session runs in another process, whose memory this one cannot read.
            session.run(self._close)
            session.run(self._open, {self._logdir: self._directory})

    def write_ops(self) -> list[tf.Tensor]:
        """The ops that use this writer. Those inside a function or a branch run when it does."""
        if self._handle is None:
            return []
        scopes = {_write_scope(op.name) for op in self._handle.consumers()}
        return [
            op
            for op in v1.summary.all_v2_summary_ops()
            if op.graph is self._graph and self._graph.is_fetchable(op)
            if _write_scope(op.name) in scopes
        ]

    def recording_feed(self) -> dict[str, bool] | None:
        """The feed that makes a step record."""
        return None if self._handle is None else {self._switch.name: True}

    def _build(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the handle of the writer and the recording switch. It creates them once."""
        graph = self._graph
        if self._handle is None:
            with (
                graph.as_default(),
                graph.control_dependencies(None),
                graph.name_scope(None),
                graph.device("/cpu:0"),
            ):
                self._switch = v1.placeholder_with_default(False, [], "record_summaries")
                self._logdir = v1.placeholder_with_default("", [], "summaries_dir")
                self._handle = tf.raw_ops.SummaryWriter(shared_name="estimator_summaries")
                self._open = tf.raw_ops.CreateSummaryFileWriter(
                    writer=self._handle,
                    logdir=self._logdir,
                    max_queue=0,
                    flush_millis=0,
                    filename_suffix=".v2",
                )
                self._close = tf.raw_ops.CloseSummaryWriter(writer=self._handle)
        return self._handle, self._switch


def _write_scope(op_name: str) -> str:
    """The name scope of the `tf.summary.write` call that made an op."""
    return re.sub(r"(/summary_cond.*|/Const(_\d+)?)?(:\d+)?$", "", op_name)
