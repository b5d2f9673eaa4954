"""Notices a `train_op` that does not advance the global step."""

import tensorflow as tf
from tensorflow.compat import v1

from ..state import TrainingState
from .base import ScheduledHook

log = tf.get_logger()

_WARN_AFTER_IDLE_RUNS = 500
_FAIL_AFTER_IDLE_RUNS = 10_000


class StallCheckHook(ScheduledHook):
    """Warns when the global step stands still.

    It raises if there is a step limit and the step has never moved, since training would not end.
    """

    def __init__(self, state: TrainingState) -> None:
        self._state = state
        self._idle_runs = 0

    def is_due(self) -> bool:
        # Fused steps raise the count by many at a time, so look for a threshold that was crossed.
        before, now = self._idle_runs, self._state.idle_runs
        self._idle_runs = now
        return before < _WARN_AFTER_IDLE_RUNS <= now or before < _FAIL_AFTER_IDLE_RUNS <= now

    def after_run(self, run_context: object, run_values: object) -> None:
        state = self._state
        if state.idle_runs < _FAIL_AFTER_IDLE_RUNS:
            log.warning(self._message())
        elif state.last_step is not None and state.idle_runs == state.runs:
            raise RuntimeError(self._message())

    def end(self, session: v1.Session) -> None:
        if 0 < self._state.runs == self._state.idle_runs < _WARN_AFTER_IDLE_RUNS:
            log.warning(self._message())

    def _message(self) -> str:
        return (
            f"The global step has stayed at {self._state.step} for {self._state.idle_runs} runs "
            "of train_op. The likely cause is a train_op that does not increment it: pass "
            "`global_step=tf.compat.v1.train.get_global_step()` to `minimize` or "
            "`apply_gradients`. Checkpoints, summaries, `steps` and `max_steps` all go by the "
            "global step."
        )
