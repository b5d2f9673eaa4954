"""The part of a worker other than the chief."""

import dataclasses
import os
import time
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ...checkpoints import commit, files, leftovers
from ...checkpoints.input_position import InputPosition
from ...config import RunConfig
from ...loop import signals
from ...loop.hooks.base import Hook, ScheduledHook
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.role import CoordinationHook
from ...loop.state import TrainingState
from ..heartbeats import HEARTBEAT_SECS, HeartbeatTable, exit_process
from . import protocol
from .role import ParameterServerClientRole

# How long TensorFlow sleeps before it tries again, if it finds the variables without values.
_SESSION_RETRY_SECS = 30


def run_worker(config: RunConfig, train: protocol.TrainFn, has_ended: Callable[[], bool]) -> None:
    """Trains once the chief knows of this worker, unless training has ended by then.

    Args:
        config: This task's config.
        train: Calls `Estimator.train`.
        has_ended: Whether the model's folder has the end marker of this job.
    """
    start_time = time.monotonic() + _start_delay_secs(config)
    timeout = config.session_creation_timeout_secs

    def exit_if_chief_is_gone() -> None:
        if table.secs_since_answer() > config.heartbeat_timeout_secs and has_ended():
            exit_process("training ended without this worker, which is stuck in its session.", 0)
        if table.secs_since_answer() > timeout:
            exit_process(protocol.no_chief_error(config).message)

    with protocol.taking_part(config) as table:
        while not (
            table.post() and (protocol.STOP in table.ages or time.monotonic() >= start_time)
        ):
            if not table.ages and has_ended():
                return
            if table.secs_since_answer() > timeout:
                raise protocol.no_chief_error(config)
            time.sleep(HEARTBEAT_SECS)

        if protocol.STOP not in table.ages:
            with table.after_each_heartbeat(exit_if_chief_is_gone):
                train([StopWithChiefHook(table)])

        # Without device filters, no other task can start a session unless this one's server is up.
        if not (config.session_config.device_filters or config.train_distribute):
            protocol.enter_phase(table, protocol.IDLE)
            while not (
                protocol.OVER in table.ages or has_ended() or table.secs_since_answer() > timeout
            ):
                time.sleep(HEARTBEAT_SECS)


def _start_delay_secs(config: RunConfig) -> float:
    """Without a strategy, the workers start five seconds apart, as they do in 2.15."""
    if config.train_distribute:
        return 0
    longest = config.experimental_max_worker_delay_secs
    return min(60 if longest is None else longest, 5 * (config.task_id + 1))


class StopWithChiefHook(ScheduledHook, CoordinationHook):
    """Starts this worker's session when the chief is ready, and stops when the chief does."""

    def __init__(self, table: HeartbeatTable) -> None:
        self._table = table

    def begin(self) -> None:
        deadline = time.monotonic() + _SESSION_RETRY_SECS
        protocol.wait_while(lambda: protocol.READY not in self._table.ages, deadline)

    def is_due(self) -> bool:
        return protocol.STOP in self._table.ages

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        tf.get_logger().info("Stopping, since the chief has.")
        run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        # This must come before the other hooks end, because they may wait for the chief's hooks.
        protocol.enter_phase(self._table, protocol.ENDING)


@dataclasses.dataclass(kw_only=True)
class AsynchronousWorkerRole(ParameterServerClientRole):
    """A worker that uses the chief's variables, and saves nothing but its own input position."""

    config: RunConfig

    def final_hooks(
        self,
        state: TrainingState,
        schedulers: Sequence[CheckpointScheduler],
        position: InputPosition | None,
        input_hooks: Sequence[Hook],
        scaffold: v1.train.Scaffold,
    ) -> list[Hook]:
        return [WorkerInputPositionHook(position, state, self.config)] if position else []


class WorkerInputPositionHook(ScheduledHook):
    """Keeps a worker's input position in files of its own, as it takes no part in checkpoints."""

    def __init__(self, position: InputPosition, state: TrainingState, config: RunConfig) -> None:
        self._position = position
        self._state = state
        self._prefix = os.path.join(config.model_dir, commit.WORKER_PREFIX)
        steps = config.save_checkpoints_steps or None
        secs = None if steps else config.save_checkpoints_secs or 600
        self._timer = v1.train.SecondOrStepTimer(secs, steps)

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        directory, stem = os.path.split(self._prefix + self._position.suffix)
        leftovers.remove_drafts(directory, lambda name: name.startswith(f"{stem}."))
        if files.parts(self._prefix):
            self._position.restore(session, self._prefix)

    def is_due(self) -> bool:
        return self._timer.should_trigger_for_step(self._state.step) or bool(signals.pending())

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        self._save(run_context.session)

    def end(self, session: v1.Session) -> None:
        self._save(session)

    def _save(self, session: v1.Session) -> None:
        self._timer.update_last_triggered_step(self._state.step)
        self._position.save(session, self._prefix)
