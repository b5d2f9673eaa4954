"""Decides when checkpoints are saved. `checkpoints.commit` decides how."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.saving import SaverHookView
from ..._tf.speed import next_trigger
from ...checkpoints.commit import SafeSaver
from ...checkpoints.weight_source import WeightSource
from ...storage import shared_summary_writer, write_atomically
from ..state import TrainingState
from .base import ScheduledHook, overrides

SaverHook: TypeAlias = v1.train.CheckpointSaverHook

log = tf.get_logger()

# How bad the worst trainable weight is.
_FINITE, _INFINITE, _NAN = range(3)


class CheckpointScheduler(ScheduledHook):
    """Runs a `CheckpointSaverHook`, the built-in one or the user's, and makes its saves safe.

    Attributes:
        hook: The hook that it runs.
        listeners: They are called around each save, after the hook's own listeners.
        extra_writers: Functions `(session, prefix)` that write more files into each checkpoint.
    """

    def __init__(self, hook: SaverHook, state: TrainingState, weights: WeightSource) -> None:
        self.hook = hook
        self.listeners: Sequence[v1.train.CheckpointSaverListener] = ()
        self.extra_writers: list[Callable[[v1.Session, str], None]] = []
        self._view = SaverHookView(hook)
        self._state = state
        self._weights = weights
        self._safe_savers: dict[int, SafeSaver] = {}
        self._postponed = False
        # A subclass that overrides these methods has its own schedule, so it sees every step.
        self._own_schedule = any(overrides(hook, m, SaverHook) for m in ("before_run", "after_run"))
        if self._own_schedule:
            self.before_run = hook.before_run

    def saving_safely(self) -> contextlib.AbstractContextManager[None]:
        """Within the returned context, the hook saves through a `SafeSaver`."""
        return self._view.borrowed(self._safe_saver_for, self.listeners)

    def begin(self) -> None:
        # The hook's `begin` would create a writer that gives up after one failed request.
        shared_summary_writer(self._view.directory)
        self.hook.begin()
        self._severity = _non_finite_severity()
        self._global_step = v1.train.get_global_step().read_value()

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self._safe_savers.clear()
        self._saved_severity = session.run(self._severity)
        if overrides(self.hook, "after_create_session", SaverHook):
            self.hook.after_create_session(session, coord)
        else:
            step = session.run(self._global_step)
            self._view.describe(session.graph, functools.partial(write_atomically, durable=False))
            self._view.save(session, step)
            self._view.timer.update_last_triggered_step(step)

    def is_due(self) -> bool:
        return self._own_schedule or self._view.timer.should_trigger_for_step(self._state.step)

    def next_due_step(self) -> int | None:
        return next_trigger(self._view.timer)

    def after_run(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        if self._own_schedule:
            self.hook.after_run(run_context, run_values)
        elif not self._postponed and run_context.session.run(self._severity) > self._saved_severity:
            # Some weights have just become NaN or infinite. Wait for one step: if the model uses
            # them, that step's loss is NaN, and training ends without saving them.
            self._postponed = True
        else:
            self._postponed = False
            self.hook.after_run(run_context, run_values._replace(results=self._state.step))

    def end(self, session: v1.Session) -> None:
        self.hook.end(session)

    def interval_has_passed(self) -> bool:
        """Whether the hook's own timer asks for a save at the current step."""
        return bool(self._view.timer.should_trigger_for_step(self._state.step))

    def save_now(self, session: v1.Session) -> None:
        """Saves whatever the schedule says, unless this step is saved already."""
        if self._view.timer.last_triggered_step() != self._state.step:
            self._view.timer.update_last_triggered_step(self._state.step)
            self._view.save(session, self._state.step)

    def _weights_became_non_finite(self, session: v1.Session) -> bool:
        """Whether the weights that are about to be saved are worse than those saved last."""
        before, self._saved_severity = self._saved_severity, session.run(self._severity)
        if self._saved_severity <= before:
            return False
        log.warning(
            "The weights of step %d hold NaN or infinity, though no loss was NaN. They are saved, "
            "and the checkpoint before them is kept for good; to go back, name it in the "
            "`checkpoint` file. The likely cause is a gradient that overflowed.",
            self._state.step,
        )
        return True

    def _safe_saver_for(self, saver: v1.train.Saver | None) -> SafeSaver | None:
        if not isinstance(saver, v1.train.Saver):
            return saver
        if id(saver) not in self._safe_savers:
            safe = SafeSaver(saver, self.extra_writers, self._weights_became_non_finite)
            safe.current = self._weights.restored
            self._safe_savers[id(saver)] = safe
        return self._safe_savers[id(saver)]


def _non_finite_severity() -> tf.Tensor:
    """`_NAN`, `_INFINITE` or `_FINITE`, for the worst trainable weight. It copies no variable."""
    extremes = []
    trainable = set(map(id, v1.trainable_variables()))
    for variable in v1.global_variables():
        if id(variable) in trainable and variable.dtype.is_floating:
            first_replica = getattr(variable, "values", [variable])[0]
            with tf.device(first_replica.device):
                value = getattr(first_replica, "read_value_no_copy", first_replica.value)()
                # The extremes show a NaN or an infinity just as a sum would, but a sum of finite
                # weights can overflow.
                extremes.append((tf.reduce_min(value), tf.reduce_max(value)))
    with tf.device("/cpu:0"):
        return tf.reduce_max([tf.constant(_FINITE), *(_severity_of(*pair) for pair in extremes)])


def _severity_of(least: tf.Tensor, greatest: tf.Tensor) -> tf.Tensor:
    # An empty tensor has the minimum +inf and the maximum -inf, which count as finite here.
    magnitude = tf.maximum(greatest, -least)
    is_infinite = tf.equal(magnitude, float("inf"))
    return tf.where(tf.math.is_nan(magnitude), _NAN, tf.where(is_infinite, _INFINITE, _FINITE))
