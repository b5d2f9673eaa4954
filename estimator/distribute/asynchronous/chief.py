"""The chief's part: it saves the last checkpoint only when the workers have stopped."""

import math
import time
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ...config import RunConfig, TaskType, whole_cluster
from ...loop import signals
from ...loop.hooks.base import Hook
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.role import CoordinationHook
from ...loop.state import TrainingState
from ...tf_config import trainers
from ..heartbeats import HEARTBEAT_SECS, PEER_LOST_CODE, HeartbeatTable, exit_process
from ..servers import is_listening
from . import protocol
from .protocol import DONE, ENDING, IDLE, WORKING, wait_while

# How many heartbeat timeouts a live worker gets to finish its last step.
_LAST_STEP_TIMEOUTS = 10

# The status of a task is its phase, or one of these if it has no fresh heartbeat.
_LOST = "lost"  # It was working, and has fallen silent.
_EXPECTED = "expected"  # It has never posted, but the job has only just begun.
_ABSENT = "absent"  # It has never posted, and should have by now.


def run_chief(
    config: RunConfig, train: protocol.TrainFn, write_end_marker: Callable[[], None]
) -> None:
    """Trains, and then tells the other tasks that the job is over.

    Args:
        config: This task's config.
        train: Calls `Estimator.train`.
        write_end_marker: Records in the model's folder that the job is over.
    """
    with protocol.taking_part(config) as table:
        hook = WaitForWorkersHook(config, table)
        with table.after_each_heartbeat(hook.check_step):
            train([hook])
        hook.end_job(write_end_marker)


class WaitForWorkersHook(CoordinationHook):
    """Holds back the last checkpoint until the workers have stopped, and ends a step that hangs."""

    def __init__(self, config: RunConfig, table: HeartbeatTable) -> None:
        self._table = table
        self._heartbeat_timeout = config.heartbeat_timeout_secs
        self._session_timeout = config.session_creation_timeout_secs
        cluster = whole_cluster(config)
        self._chief, *self._listed_workers = [f"{job}:{index}" for job, index in trainers(cluster)]
        indices = cluster.task_indices(TaskType.PS) if TaskType.PS in cluster.jobs else []
        self._servers = {f"ps:{i}": cluster.task_address(TaskType.PS, i) for i in indices}
        self._began_at = time.monotonic()
        self._stopped_at = math.inf
        self._step_began_at = math.inf  # It is infinite between steps.
        self._run_context: v1.train.SessionRunContext | None = None
        self._coord: v1.train.Coordinator = None
        self._uses_sync_replicas = False

    def join(self, state: TrainingState, schedulers: Sequence[CheckpointScheduler]) -> list[Hook]:
        self._state, self._schedulers = state, schedulers
        for scheduler in schedulers:
            scheduler.listeners = [_BeforeSaveListener(self._before_save), *scheduler.listeners]
        self._global_step = v1.train.get_global_step().read_value()
        # Under SyncReplicasOptimizer, a step waits for the gradients of several workers.
        ops = v1.get_default_graph().get_operations()
        self._uses_sync_replicas = any(op.name == "sync_token_q" for op in ops)
        return [_CloseSessionHook()] if self._uses_sync_replicas else []

    def begin(self) -> None:
        self._step_began_at = time.monotonic()  # Creating the session can hang as a step can.

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self._coord, self._step_began_at = coord, math.inf
        self._table.post(protocol.READY)

    def before_run(self, run_context: v1.train.SessionRunContext) -> None:
        self._run_context, self._step_began_at = run_context, time.monotonic()

    def after_run(self, run_context: object, run_values: object) -> None:
        self._step_began_at = math.inf

    def end(self, session: v1.Session) -> None:
        self._step_began_at = math.inf
        stop_requested = self._run_context and self._run_context.stop_requested
        if not (stop_requested or self._coord.should_stop() or self._uses_sync_replicas):
            self._save_while_workers_train(session)
        self._stop_workers()
        self._state.step = session.run(self._global_step)
        if missing := self._workers_that_are(WORKING, _LOST, _ABSENT):
            tf.get_logger().warning("Training ends without a last word from %s.", missing)

    def check_step(self) -> None:
        """Runs on the heartbeat's thread, and ends a step that waits for a task which has gone."""
        waited = time.monotonic() - self._step_began_at
        if waited > self._session_timeout and (missing := self._missing_tasks()):
            exit_process(
                f"{missing} did not answer for {self._session_timeout:g} s "
                "(`session_creation_timeout_secs`). Check their logs, and TF_CONFIG."
            )
        if not (self._uses_sync_replicas and self._coord):
            return
        timeout = self._heartbeat_timeout
        if self._workers_that_are(ENDING, IDLE, DONE):
            self._coord.request_stop()  # That worker will send no more gradients.
        elif waited > timeout and (lost := self._workers_that_are(_LOST)):
            reason = f"SyncReplicasOptimizer awaits {lost}, silent for over {timeout:g} s."
            exit_process(reason, PEER_LOST_CODE)

    def end_job(self, write_end_marker: Callable[[], None]) -> None:
        """Lets the other tasks exit, including those that cannot see the chief's `model_dir`."""
        deadline = time.monotonic() + self._heartbeat_timeout
        wait_while(lambda: self._workers_that_are(ENDING), deadline)
        write_end_marker()
        self._table.post(protocol.OVER)
        # The table is on this task's server, so stay until the others have read that.
        wait_while(
            lambda: self._workers_that_are(IDLE) or WORKING in map(self._status, self._servers),
            time.monotonic() + 10 * HEARTBEAT_SECS,
        )

    def _save_while_workers_train(self, session: v1.Session) -> None:
        """Goes on saving after the chief's own input has ended, while the workers have theirs."""
        state = self._state
        while self._workers_that_are(WORKING, _EXPECTED):
            state.step = session.run(self._global_step)
            for scheduler in self._schedulers:
                if scheduler.interval_has_passed() or signals.pending():
                    scheduler.save_now(session)
            signals.deliver()
            time.sleep(HEARTBEAT_SECS)
            if state.is_last(state.step):
                return

    def _before_save(self, step: int) -> None:
        if self._state.is_last(step):  # The evaluator will take this checkpoint for the final one.
            self._stop_workers()

    def _stop_workers(self) -> None:
        """Posts `STOP`, and waits until no worker is taking steps.

        A worker posts its heartbeat before it looks for `STOP`. So one that starts late is either
        waited for here, or takes no step.
        """

        def must_wait() -> bool:
            if not self._table.post(protocol.STOP):
                return True
            return bool(self._workers_that_are(WORKING)) and not signals.pending()

        self._coord.request_stop()  # Also closes the queue at which SyncReplicasOptimizer waits.
        self._stopped_at = min(self._stopped_at, time.monotonic())
        wait_while(must_wait, self._stopped_at + _LAST_STEP_TIMEOUTS * self._heartbeat_timeout)

    def _workers_that_are(self, *statuses: str) -> list[str]:
        # With a sparse job in TF_CONFIG, workers that the chief has no address for may take part.
        posted = {key.partition(" ")[2] for key in self._table.ages}
        unlisted = {task for task in posted if task.startswith("worker:") and task != self._chief}
        workers = sorted({*self._listed_workers, *unlisted})
        return [worker for worker in workers if self._status(worker) in statuses]

    def _missing_tasks(self) -> list[str]:
        """The tasks that a step needs, and that are gone or have never come."""
        workers = self._workers_that_are(_LOST, _ABSENT) if self._uses_sync_replicas else []
        # A server that is a bare `tf.distribute.Server`, as on SageMaker, sends no heartbeats.
        servers = [
            server
            for server, address in self._servers.items()
            if self._status(server) == _LOST
            or (self._status(server) == _ABSENT and not is_listening(TaskType.PS, address))
        ]
        return [*servers, *workers]

    def _status(self, task: str) -> str:
        ages, timeout = self._table.ages, self._heartbeat_timeout
        age, phase = min(
            (ages.get(f"{phase} {task}", math.inf), phase) for phase in protocol.PHASES
        )
        if age < math.inf:
            return _LOST if phase == WORKING and age > timeout else phase
        return _EXPECTED if time.monotonic() - self._began_at <= timeout else _ABSENT


class _BeforeSaveListener(v1.train.CheckpointSaverListener):
    def __init__(self, callback: Callable[[int], None]) -> None:
        self._callback = callback

    def before_save(self, session: object, global_step_value: int) -> None:
        self._callback(global_step_value)


class _CloseSessionHook(Hook):
    """Cancels the thread that waits for gradients, which would hold up the end for two minutes."""

    def end(self, session: v1.Session) -> None:
        session.close()
