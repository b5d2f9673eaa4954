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

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        self._cleanup.enter_context(signals.deferred())

    def is_due(self) -> bool:
        return self._role.should_act_on_signal()

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        tf.get_logger().warning("Received a signal. Saving first; a second signal acts at once.")
        for scheduler in self._schedulers:
            scheduler.save_now(run_context.session)
        self._flush_events()
        signals.deliver()
