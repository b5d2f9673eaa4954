"""Reports the speed of training."""

import time

import tensorflow as tf
from tensorflow.compat import v1

from ..event_writers import summary_writer
from ..state import TrainingState
from .base import ScheduledHook

log = tf.get_logger()


class StepRateHook(ScheduledHook):
    """Logs and summarizes the global steps per second, once in `every_n_steps`."""

    def __init__(self, state: TrainingState, every_n_steps: int, directory: str) -> None:
        self._state = state
        self._every_n_steps = every_n_steps
        self._directory = directory
        self._last_step: int | None = None
        self._last_time = 0.0

    def begin(self) -> None:
        self._writer = summary_writer(self._directory)
        self._tag = f"{v1.train.get_global_step().op.name}/sec"

    def is_due(self) -> bool:
        return self._last_step is None or self._state.step >= self._last_step + self._every_n_steps

    def after_run(self, run_context: object, run_values: object) -> None:
        step, now = self._state.step, time.perf_counter()
        if self._last_step is not None:
            rate = (step - self._last_step) / (now - self._last_time)
            value = v1.Summary.Value(tag=self._tag, simple_value=rate)
            self._writer.add_summary(v1.Summary(value=[value]), step)
            log.info("%s: %g", self._tag, rate)
        self._last_step, self._last_time = step, now
