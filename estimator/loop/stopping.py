"""The built-in reasons for training to stop."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.compat import v1

from .runner import Duty
from .state import TrainingState

log = tf.get_logger()

STALL_CAUSE = (
    "The likely cause is a train_op that does not increment it: pass "
    "`global_step=tf.compat.v1.train.get_global_step()` to `minimize` or `apply_gradients`. "
    "Checkpoints, summaries, `steps` and `max_steps` all go by the global step."
)
_WARN_AFTER_IDLE_RUNS = 500
_FAIL_AFTER_IDLE_RUNS = 10_000


class StepLimit(Duty):
    """Stops at the last step, which `set_limit(session)` puts into the state."""

    def __init__(
        self, state: TrainingState, global_step: tf.Tensor, set_limit: Callable[[v1.Session], None]
    ) -> None:
        self._state = state
        self._global_step = global_step
        self._set_limit = set_limit

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        self._set_limit(session)

    def due(self) -> bool:
        # One step early, since a hook or another worker may have taken that step by now.
        return self._state.last_step is not None and self._state.step + 1 >= self._state.last_step

    def due_at(self) -> int | None:
        return self._state.last_step

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        last_step = self._state.last_step or 0
        if self._state.step >= last_step or run_context.session.run(self._global_step) >= last_step:
            run_context.request_stop()


class NanGuard(Duty):
    """Raises when the loss is NaN."""

    def __init__(self, state: TrainingState) -> None:
        self._state = state

    def due(self) -> bool:
        return self._state.diverged

    def after_run(self, run_context: object, run_values: object) -> None:
        message = (
            f"The loss is NaN at step {self._state.step}. The likely causes are a learning rate "
            "that is too high, NaN in the input, or a log or a division that reached zero. The "
            "weights of this step were not saved."
        )
        log.error(message)
        error = v1.train.NanLossDuringTrainingError(message)
        if hasattr(error, "add_note"):  # The class prints a fixed text, whatever it is given.
            error.add_note(message)
        raise error


class StallGuard(Duty):
    """Warns when the global step stands still, and raises when it would be awaited for ever."""

    def __init__(self, state: TrainingState) -> None:
        self._state = state
        self._idle_runs = 0

    def due(self) -> bool:
        before, now = self._idle_runs, self._state.idle_runs  # Fused steps pass many at a time.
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
            f"of train_op. {STALL_CAUSE}"
        )
