"""Gives the `tf.summary` calls in a `model_fn` a writer. Without one they would do nothing."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import LazySummaryWriter, summary_state
from .base import Hook


class V2SummariesHook(Hook):
    """A default writer for the default graph, which records only on the steps it is told to.

    A graph with no `tf.summary` calls gets no ops from this. As a hook, it opens the writer.

    Args:
        directory: Where the event file goes; None on a task that writes no summaries.
    """

    def __init__(self, directory: str | None) -> None:
        self._directory = directory
        self._graph = v1.get_default_graph()
        self._handle: tf.Tensor | None = None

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
        if self._handle is not None:
            session.run(self._open)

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
            with graph.as_default(), graph.control_dependencies(None), graph.name_scope(None):
                self._switch = v1.placeholder_with_default(False, [], "record_summaries")
                with graph.device("/cpu:0"):
                    self._handle = tf.raw_ops.SummaryWriter(shared_name="estimator_summaries")
                    self._open = tf.raw_ops.CreateSummaryFileWriter(
                        writer=self._handle,
                        logdir=self._directory,
                        max_queue=0,
                        flush_millis=0,
                        filename_suffix=".v2",
                    )
        return self._handle, self._switch


def _write_scope(op_name: str) -> str:
    """The name scope of the `tf.summary.write` call that made an op."""
    return re.sub(r"(/summary_cond.*|/Const(_\d+)?)?(:\d+)?$", "", op_name)
