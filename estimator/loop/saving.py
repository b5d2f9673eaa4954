"""When checkpoints are saved. `checkpoints.commit` decides how."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import SaverHookView
from .._tf.speed import next_trigger
from ..checkpoints.commit import SafeSaver
from ..checkpoints.files import write_whole
from ..checkpoints.start import Start
from .runner import Duty, overrides
from .state import TrainingState

SaverHook: TypeAlias = v1.train.CheckpointSaverHook

log = tf.get_logger()


class Saving(Duty):
    """Runs a `CheckpointSaverHook`, the built-in one or the user's, and makes its saves safe.

    Attributes:
        listeners: Called around each save, after the hook's own.
        companions: Functions `(session, prefix)` that write more files into each checkpoint.
    """

    def __init__(self, hook: SaverHook, state: TrainingState, start: Start) -> None:
        self.hook = hook
        self.listeners: Sequence[Any] = ()
        self.companions: list[Callable[[v1.Session, str], None]] = []
        self._view = SaverHookView(hook)
        self._state = state
        self._start = start
        self._savers: dict[int, SafeSaver] = {}
        self._postponed = False
        # A subclass with a schedule of its own sees every step.
        self._own_schedule = any(overrides(hook, m, SaverHook) for m in ("before_run", "after_run"))
        if self._own_schedule:
            self.before_run = hook.before_run

    def attached(self) -> contextlib.AbstractContextManager[None]:
        """The hook saves through this object for as long as the returned context lasts."""
        return self._view.borrowed(self._safe, self.listeners)

    def begin(self) -> None:
        self.hook.begin()
        self._probe, self._step_now = _spoilage(), v1.train.get_global_step().read_value()

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._savers.clear()
        self._saved_spoilage = session.run(self._probe)
        if overrides(self.hook, "after_create_session", SaverHook):
            self.hook.after_create_session(session, coord)
        else:
            step = session.run(self._step_now)
            self._view.describe(session.graph, functools.partial(write_whole, durable=False))
            self._view.save(session, step)
            self._view.timer.update_last_triggered_step(step)

    def due(self) -> bool:
        return self._own_schedule or self._view.timer.should_trigger_for_step(self._state.step)

    def due_at(self) -> int | None:
        return next_trigger(self._view.timer)

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: Any) -> None:
        if self._own_schedule:
            self.hook.after_run(run_context, run_values)
        elif not self._postponed and run_context.session.run(self._probe) > self._saved_spoilage:
            self._postponed = True  # If the model uses those weights, the next loss ends training.
        else:
            self._postponed = False
            self.hook.after_run(run_context, run_values._replace(results=self._state.step))

    def save_now(self, session: v1.Session) -> None:
        """Saves out of turn, unless this step is saved already."""
        if self._view.timer.last_triggered_step() != self._state.step:
            self._view.timer.update_last_triggered_step(self._state.step)
            self._view.save(session, self._state.step)

    def end(self, session: v1.Session) -> None:
        self.hook.end(session)

    def _newly_spoiled(self, session: v1.Session) -> bool:
        before, self._saved_spoilage = self._saved_spoilage, session.run(self._probe)
        if self._saved_spoilage <= before:
            return False
        log.warning(
            "The weights of step %d hold NaN or infinity, though no loss was NaN. They are saved, "
            "and the checkpoint before them is kept for good; to go back, name it in the "
            "`checkpoint` file. The likely cause is a gradient that overflowed.",
            self._state.step,
        )
        return True

    def _safe(self, saver: v1.train.Saver | None) -> SafeSaver | None:
        if not isinstance(saver, v1.train.Saver):
            return saver
        if id(saver) not in self._savers:
            self._savers[id(saver)] = SafeSaver(saver, self.companions, self._newly_spoiled)
            self._savers[id(saver)].current = self._start.restored
        return self._savers[id(saver)]


def _spoilage() -> tf.Tensor:
    """2 if a trainable weight is NaN, 1 if one is infinite, else 0. It copies no variable."""
    sums = [tf.constant(0.0)]
    trainable = set(map(id, v1.trainable_variables()))
    for variable in v1.global_variables():
        if id(variable) in trainable and variable.dtype.is_floating:
            first = getattr(variable, "values", [variable])[0]
            with tf.device(first.device):
                value = getattr(first, "read_value_no_copy", first.value)()
                sums.append(tf.cast(tf.reduce_sum(value), tf.float32))
    total = tf.reduce_sum(tf.abs(tf.stack(sums)))
    return tf.where(tf.math.is_nan(total), 2, tf.cast(tf.math.is_inf(total), tf.int32))
