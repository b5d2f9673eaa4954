"""Decides when checkpoints are saved. `checkpoints.commit` decides how."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.saving import SaverHookView
from ..._tf.speed import next_trigger
from ...checkpoints.commit import SafeSaver
from ...checkpoints.non_finite import Severity, WeightCheck
from ...checkpoints.weight_source import WeightSource
from ...storage import shared_summary_writer, write_atomically
from ..state import TrainingState
from .background_saves import BackgroundSaves, why_saves_must_block
from .base import ScheduledHook, overrides
from .save_in_flight import SaveInFlight

SaverHook: TypeAlias = v1.train.CheckpointSaverHook

log = tf.get_logger()


class CheckpointScheduler(ScheduledHook):
    """Runs a `CheckpointSaverHook`, the built-in one or the user's, and makes its saves safe.

    Args:
        hook: The hook to run.
        state: Where training stands.
        weights: Where the session got its weights.
        in_flight: The background save of this training, by whichever hook.
        in_background: Whether this hook's saves are to be written while training goes on.

    Attributes:
        hook: The hook that it runs.
        listeners: They are called around each save, after the hook's own listeners.
        side_savers: Savers of more files for each checkpoint, by the suffix of their prefix.
        extra_writers: Functions `(session, prefix)` that write more files into each checkpoint.
            They are called on the training thread, so they hold up even a background save.
    """

    def __init__(
        self,
        hook: SaverHook,
        state: TrainingState,
        weights: WeightSource,
        in_flight: SaveInFlight,
        *,
        in_background: bool,
    ) -> None:
        self.hook = hook
        self.listeners: Sequence[v1.train.CheckpointSaverListener] = ()
        self.side_savers: dict[str, v1.train.Saver] = {}
        self.extra_writers: list[Callable[[v1.Session, str], None]] = []
        self._view = SaverHookView(hook)
        self._state = state
        self._weights = weights
        self._in_flight = in_flight
        self._background = BackgroundSaves(self._view, state, in_flight) if in_background else None
        self._safe_savers: dict[int, SafeSaver] = {}
        self._postponed = False
        self._severity_just_found: Severity | None = None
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
        self._weight_check = WeightCheck()

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self._in_flight.use_session(session, coord)
        self._in_flight.finish()
        self._safe_savers.clear()
        if self._background:
            self._background.check_support(session.graph)
        step, self._saved_severity = self._weight_check.run(session)
        if overrides(self.hook, "after_create_session", SaverHook):
            self.hook.after_create_session(session, coord)
        else:
            self._describe(session.graph)
            with self._knowing(self._saved_severity):
                if self._background and self._background.applies_to(step):
                    self._background.start(session, step, may_stop=False)
                else:
                    self._view.save(session, step)
            self._view.timer.update_last_triggered_step(step)

    def is_due(self) -> bool:
        return (
            self._own_schedule
            or self._view.timer.should_trigger_for_step(self._state.step)
            or self._in_flight.needs_attention()
        )

    def next_due_step(self) -> int | None:
        return next_trigger(self._view.timer)

    def after_run(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        if self._own_schedule:
            self.hook.after_run(run_context, run_values)
            return
        self._in_flight.finish()
        if self.interval_has_passed():
            step, severity = self._weight_check.run(run_context.session)
            # If some weights have just become NaN or infinite, wait for one step. If the model
            # uses them, that step's loss is NaN, and training ends without saving them.
            self._postponed = not self._postponed and severity > self._saved_severity
            if not self._postponed:
                with self._knowing(severity):
                    self._save_on_schedule(run_context, run_values._replace(results=step))
        if self._in_flight.stop_requested:
            run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        self._in_flight.finish()
        self.hook.end(session)

    def interval_has_passed(self) -> bool:
        """Whether the hook's own timer asks for a save at the current step."""
        return bool(self._view.timer.should_trigger_for_step(self._state.step))

    def could_save_in_background(self, graph: tf.Graph) -> bool:
        """Whether the hook's saves block, and would not under `async_checkpoints`."""
        return not (self._background or why_saves_must_block(self._view, graph))

    def save_now(self, session: v1.Session) -> None:
        """Returns once the current step is saved and committed, whatever the schedule says."""
        self._in_flight.finish()
        if self._view.timer.last_triggered_step() != self._state.step:
            self._view.timer.update_last_triggered_step(self._state.step)
            self._view.save(session, self._state.step)

    def _describe(self, graph: tf.Graph) -> None:
        meta_graph = self._view.describe(graph, functools.partial(write_atomically, durable=False))
        if self._view.saves_graph and isinstance(saver := self._view.saver(), SafeSaver):
            saver.reuse_meta_graph(meta_graph, graph)

    def _save_on_schedule(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        step = run_values.results
        if self._background and self._background.applies_to(step):
            self._view.timer.update_last_triggered_step(step)
            self._background.start(run_context.session, step, may_stop=True)
        else:
            self.hook.after_run(run_context, run_values)

    @contextlib.contextmanager
    def _knowing(self, severity: Severity) -> Iterator[None]:
        """Spares a save within this a second pass over the weights."""
        self._severity_just_found = severity
        try:
            yield
        finally:
            self._severity_just_found = None

    def _weights_became_non_finite(self, session: v1.Session) -> bool:
        """Whether the weights that are about to be saved are worse than those saved last."""
        severity, self._severity_just_found = self._severity_just_found, None
        if severity is None:
            _, severity = self._weight_check.run(session)
        before, self._saved_severity = self._saved_severity, severity
        if severity <= before:
            return False
        log.warning(
            "The weights of step %d hold NaN or infinity, though no loss was NaN. They are saved, "
            "and the checkpoint before them is kept for good; to go back, name it in the "
            "`checkpoint` file. The likely cause is a gradient that overflowed.",
            self._state.step,
        )
        return True

    def _safe_saver_for(self, saver: v1.train.Saver | None) -> SafeSaver | None:
        # A hook with its own schedule may be about to save while another hook's save is in flight.
        self._in_flight.finish()
        if not isinstance(saver, v1.train.Saver):
            return saver
        if id(saver) not in self._safe_savers:
            safe = SafeSaver(
                saver, self.side_savers, self.extra_writers, self._weights_became_non_finite
            )
            safe.current = self._weights.restored
            self._safe_savers[id(saver)] = safe
        return self._safe_savers[id(saver)]
