"""Writes the model's summaries."""

import tensorflow as tf
from tensorflow.compat import v1

from ..event_writers import summary_writer
from ..state import TrainingState
from .base import ScheduledHook
from .v2_summaries import V2SummariesHook


class SummarySaverHook(ScheduledHook):
    """Writes the summaries of the first step, and then once in `every_n_steps`."""

    def __init__(
        self,
        state: TrainingState,
        every_n_steps: int,
        directory: str,
        scaffold: v1.train.Scaffold,
        v2_summaries: V2SummariesHook,
    ) -> None:
        self._state = state
        self._every_n_steps = every_n_steps
        self._directory = directory
        self._scaffold = scaffold
        self._v2_summaries = v2_summaries
        self._last_step: int | None = None
        self._requested = False

    def begin(self) -> None:
        self._writer = summary_writer(self._directory)
        self._v2_write_ops = self._v2_summaries.write_ops()

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs | None:
        last = self._last_step
        self._requested = last is None or self._state.step + 1 >= last + self._every_n_steps
        if not self._requested:
            return None
        ops = self._scaffold.summary_op
        fetches = [[] if ops is None else tf.nest.flatten(ops), self._v2_write_ops]
        return v1.train.SessionRunArgs(fetches, self._v2_summaries.recording_feed())

    def is_due(self) -> bool:
        return self._requested

    def next_due_step(self) -> int | None:
        # Fused steps pause one step early, because a step that writes summaries cannot be fused.
        return 0 if self._last_step is None else self._last_step + self._every_n_steps - 1

    def after_run(self, run_context: object, run_values: v1.train.SessionRunValues) -> None:
        step = self._state.step
        if self._last_step is None:
            self._writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), step)
        self._last_step = step
        for summary in run_values.results[0]:
            self._writer.add_summary(summary, step)
