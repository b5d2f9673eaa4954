"""Saves a checkpoint before SIGTERM or Ctrl-C ends training."""

import contextlib
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from .. import signals
from ..role import WorkerRole
from .base import ScheduledHook
from .checkpoint_scheduler import CheckpointScheduler


class SaveOnSignalHook(ScheduledHook):
    """Defers signals while a step runs. After the step it saves, and then lets the signal act.

    Args:
        role: Decides when to act, since synchronous workers must all act after the same step.
        schedulers: They save the checkpoints.
        flush_events: Writes out the summaries that are still in memory.
        cleanup: Signals are deferred until this is closed.
    """

    def __init__(
        self,
        role: WorkerRole,
        schedulers: Sequence[CheckpointScheduler],
        flush_events: Callable[[], None],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._role = role
        self._schedulers = schedulers
        self._flush_events = flush_events
        self._cleanup = cleanup
        self._session: v1.Session = None

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        is_first, self._session = self._session is None, session
        if is_first:  # A session that has failed is replaced, and this is called again.
            # A synchronous chief cannot save by itself, without the other workers.
            can_save = not self._role.saves_after_other_hooks
            self._cleanup.enter_context(signals.deferred(self._save if can_save else lambda: None))

    def is_due(self) -> bool:
        return self._role.should_act_on_signal()

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        tf.get_logger().warning("Received a signal. Saving first; a second Ctrl-C acts at once.")
        self._save()
        signals.deliver()

    def _save(self) -> None:
        with self._session.graph.as_default():
            for scheduler in self._schedulers:
                scheduler.save_now(self._session)
        self._flush_events()
