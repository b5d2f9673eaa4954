"""Stops training at the `steps` or `max_steps` of `Estimator.train`."""

from tensorflow.compat import v1

from ..._tf.speed import last_step_of
from ..state import TrainingState
from .base import ScheduledHook


class StepLimit(v1.train.StopAtStepHook):
    """The limit that was given to `train`, in the form in which subclasses of Estimator expect it.

    In a subclass's own session it works as any `StopAtStepHook`. The training loop runs it through
    a `StepLimitHook`, which saves fetching the global step again at every step.
    """


class StepLimitHook(ScheduledHook):
    """Publishes a `StepLimit` as `state.last_step`, and stops training there."""

    def __init__(self, state: TrainingState, limit: StepLimit) -> None:
        self._state = state
        self._limit = limit
        state.last_step = last_step_of(limit)

    def begin(self) -> None:
        self._limit.begin()
        self._global_step = v1.train.get_global_step().read_value()

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        # The hooks before this one may have restored or reset the global step.
        self._limit.after_create_session(session, coord)
        self._state.step = session.run(self._global_step)
        self._state.last_step = last_step_of(self._limit)

    def is_due(self) -> bool:
        # It is due one step early, since a hook or another worker may have taken that step by now.
        return self._state.last_step is not None and self._state.step + 1 >= self._state.last_step

    def next_due_step(self) -> int | None:
        return self._state.last_step

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        state = self._state
        if state.is_last(state.step) or state.is_last(run_context.session.run(self._global_step)):
            run_context.request_stop()
