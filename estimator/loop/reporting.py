"""The built-in hooks that write log lines and summaries."""

import time
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .events import summary_writer
from .runner import Duty
from .state import TrainingState
from .summaries_v2 import V2Summaries

log = tf.get_logger()


class LossLog(Duty):
    """Logs the loss of the first run of `train_op`, and of every `every`th after it."""

    def __init__(self, state: TrainingState, every: int) -> None:
        self._state = state
        self._every = every
        self._next_run = 1
        self._logged_at: float | None = None

    def due(self) -> bool:
        return self._state.runs >= self._next_run

    def after_run(self, run_context: object, run_values: object) -> None:
        now, state = time.time(), self._state
        took = "" if self._logged_at is None else f" ({now - self._logged_at:.3f} sec)"
        log.info("loss = %s, step = %s%s", state.loss, state.previous_step, took)
        self._next_run, self._logged_at = state.runs + self._every, now


class StepRate(Duty):
    """Logs and summarizes the steps per second, every `every` steps."""

    def __init__(self, state: TrainingState, every: int, directory: str, tag: str) -> None:
        self._state = state
        self._every = every
        self._directory = directory
        self._tag = tag
        self._since: tuple[int, float] | None = None

    def begin(self) -> None:
        self._writer = summary_writer(self._directory)

    def due(self) -> bool:
        return self._since is None or self._state.step >= self._since[0] + self._every

    def after_run(self, run_context: object, run_values: object) -> None:
        step, now = self._state.step, time.perf_counter()
        if self._since is not None:
            rate = (step - self._since[0]) / (now - self._since[1])
            value = v1.Summary.Value(tag=self._tag, simple_value=rate)
            self._writer.add_summary(v1.Summary(value=[value]), step)
            log.info("%s: %g", self._tag, rate)
        self._since = (step, now)


class Summaries(Duty):
    """Writes the summaries of the first step, and of every `every`th after it."""

    def __init__(
        self,
        state: TrainingState,
        every: int,
        directory: str,
        scaffold: v1.train.Scaffold,
        v2: V2Summaries,
    ) -> None:
        self._state = state
        self._every = every
        self._directory = directory
        self._scaffold = scaffold
        self._v2 = v2
        self._written_at: int | None = None
        self._requested = False

    def begin(self) -> None:
        self._writer = summary_writer(self._directory)
        self._v2_writes = self._v2.writes()

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs | None:
        last = self._written_at
        self._requested = last is None or self._state.step + 1 >= last + self._every
        if not self._requested:
            return None
        ops = self._scaffold.summary_op
        fetches = [[] if ops is None else tf.nest.flatten(ops), self._v2_writes]
        return v1.train.SessionRunArgs(fetches, self._v2.switched_on())

    def due(self) -> bool:
        return self._requested

    def due_at(self) -> int | None:
        """The step before the next summary, which needs an ordinary step to itself."""
        return 0 if self._written_at is None else self._written_at + self._every - 1

    def after_run(self, run_context: object, run_values: Any) -> None:
        step = self._state.step
        if self._written_at is None:
            self._writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), step)
        self._written_at = step
        for summary in run_values.results[0]:
            self._writer.add_summary(summary, step)
