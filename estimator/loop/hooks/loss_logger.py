"""Logs the training loss."""

import time

import tensorflow as tf

from ..state import TrainingState
from .base import ScheduledHook

log = tf.get_logger()


class LossLoggerHook(ScheduledHook):
    """Logs the loss after the first run of `train_op`, and then once in `every_n_runs`."""

    def __init__(self, state: TrainingState, every_n_runs: int) -> None:
        self._state = state
        self._every_n_runs = every_n_runs
        self._next_run = 1
        self._logged_at: float | None = None

    def is_due(self) -> bool:
        return self._state.runs >= self._next_run

    def after_run(self, run_context: object, run_values: object) -> None:
        now, state = time.time(), self._state
        elapsed = "" if self._logged_at is None else f" ({now - self._logged_at:.3f} sec)"
        log.info("loss = %s, step = %s%s", state.loss, state.previous_step, elapsed)
        self._next_run, self._logged_at = state.runs + self._every_n_runs, now
