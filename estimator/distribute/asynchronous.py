"""The parts of the chief, a worker and a parameter server, such that all end with training.

On the board, a task's heartbeat is "<phase> <name>". The phases are "working", "ending" (a worker
takes no more steps, but its hooks may use the variables), "idle" and "done". The chief posts
"ready" once the variables have values, "stop" when it wants no more steps, and "over" at the end.
"""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import SaverHookView
from ..checkpoints import commit, files
from ..checkpoints.input_position import InputPosition
from ..config import RunConfig
from ..loop import interrupts
from ..loop.runner import Duty, Hook
from ..loop.saving import Saving
from ..loop.state import TrainingState
from ..loop.team import Leader, Team
from ..tf_config import trainers
from .board import BEAT_SECS, Board, abandon

log = tf.get_logger()

Train = Callable[[Sequence[Hook]], None]

_PHASES = ("working", "ending", "idle", "done")
_SESSION_RETRY_SECS = 30  # How long TensorFlow sleeps on finding the variables without values.
_LAST_STEP_TIMEOUTS = 10  # How many heartbeat timeouts a live worker gets to finish its last step.

_finished: set[str] = set()  # The addresses at which this process has seen a job to its end.


@contextlib.contextmanager
def _board(config: RunConfig) -> Iterator[Board]:
    if config.master in _finished:
        raise RuntimeError(
            "Parameter servers exit when `train_and_evaluate` ends, so a job can call it once. "
            "Give that call the final `max_steps`, or start the job again."
        )
    heartbeat = f"working {config.task_type}:{config.task_id}"
    with contextlib.closing(Board(config, heartbeat, rejoins=True)) as board:
        yield board
        _enter(board, "done")
    _finished.add(config.master)


def _enter(board: Board, phase: str) -> None:
    board.heartbeat = f"{phase} {board.heartbeat.split()[1]}"
    board.post()


def _no_chief(config: RunConfig) -> tf.errors.OpError:
    message = (
        f"The chief has not answered for {config.session_creation_timeout_secs:g} s "
        "(`session_creation_timeout_secs`). Check its log, and its address in TF_CONFIG."
    )
    return tf.errors.DeadlineExceededError(None, None, message)


def serve(config: RunConfig, is_over: Callable[[], bool], is_trained: Callable[[], bool]) -> None:
    """Returns when a parameter server is no longer needed."""
    with _board(config) as board:
        while not ("over" in board.ages or is_over()):
            if board.silence() > config.heartbeat_timeout_secs and is_trained():
                return  # The chief was killed between its last checkpoint and the end marker.
            if board.silence() > config.session_creation_timeout_secs:
                raise _no_chief(config)
            time.sleep(BEAT_SECS)


def work(config: RunConfig, train: Train, is_over: Callable[[], bool]) -> None:
    """Calls `train` once the chief is there to wait for this worker, unless it is too late."""
    longest = config.experimental_max_worker_delay_secs
    delay = min(60 if longest is None else longest, 5 * (config.task_id + 1))
    start = time.monotonic() + (0 if config.train_distribute else delay)

    def watch() -> None:
        if board.silence() > config.heartbeat_timeout_secs and is_over():
            abandon("training ended without this worker, which is stuck in its session.", code=0)
        if board.silence() > config.session_creation_timeout_secs:
            abandon(_no_chief(config).message)

    with _board(config) as board:
        while not (board.post() and ("stop" in board.ages or time.monotonic() >= start)):
            if not board.ages and is_over():
                return
            if board.silence() > config.session_creation_timeout_secs:
                raise _no_chief(config)
            time.sleep(BEAT_SECS)
        if "stop" not in board.ages:
            with board.watched_by(watch):
                train([_Obedience(board)])
        # Without device filters, no other task can start a session unless this one's server is up.
        if not (config.session_config.device_filters or config.train_distribute):
            _enter(board, "idle")
            patience = config.session_creation_timeout_secs
            while not ("over" in board.ages or is_over() or board.silence() > patience):
                time.sleep(BEAT_SECS)


def _wait_while(condition: Callable[[], object], deadline: float) -> None:
    while condition() and time.monotonic() < deadline:
        time.sleep(BEAT_SECS / 5)


class _Obedience(Duty, Leader):
    def __init__(self, board: Board) -> None:
        self._board = board

    def attach(self, state: TrainingState, savings: Sequence[Saving]) -> list[Hook]:
        return []

    def begin(self) -> None:
        _wait_while(lambda: "ready" not in self._board.ages, time.monotonic() + _SESSION_RETRY_SECS)

    def due(self) -> bool:
        return "stop" in self._board.ages

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        log.info("Stopping, since the chief has.")
        run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        _enter(self._board, "ending")  # Before the other hooks end, which may wait for the chief's.


@dataclasses.dataclass(kw_only=True)
class WorkerTeam(Team):
    """The team as a worker other than the chief sees it."""

    config: RunConfig

    def arrange(
        self, hooks: Sequence[Hook], state: TrainingState, savings: Sequence[Saving], scaffold: Any
    ) -> list[Hook]:
        bookmarks = [_Bookmark(self.position, state, self.config)] if self.position else []
        return super().arrange([*hooks, *bookmarks], state, savings, scaffold)


class _Bookmark(Duty):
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
        commit.remove_drafts(directory, lambda name: name.startswith(f"{stem}."))
        if files.parts(self._prefix):
            self._position.restore(session, self._prefix)

    def due(self) -> bool:
        return self._timer.should_trigger_for_step(self._state.step) or bool(interrupts.pending())

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        self.end(run_context.session)

    def end(self, session: v1.Session) -> None:
        self._timer.update_last_triggered_step(self._state.step)
        self._position.save(session, self._prefix)


def lead(config: RunConfig, train: Train, announce: Callable[[], None]) -> None:
    """Calls `train`, with a hook that holds back the last checkpoint until the workers are done."""
    with _board(config) as board:
        chief = _Chief(config, board)
        with board.watched_by(chief.watch):
            train([chief])
        chief.dismiss(announce)


class _Chief(Leader):
    def __init__(self, config: RunConfig, board: Board) -> None:
        self._board = board
        self._timeout = config.heartbeat_timeout_secs
        self._patience = config.session_creation_timeout_secs
        self._workers = [f"{job}:{index}" for job, index in trainers(config.cluster_spec)[1:]]
        self._servers = [f"ps:{index}" for index in range(config.num_ps_replicas)]
        self._began = time.monotonic()
        self._stopped_at = math.inf
        self._step_began = math.inf
        self._context: Any = None
        self._coord: Any = None
        self._aggregates = False

    def attach(self, state: TrainingState, savings: Sequence[Saving]) -> list[Hook]:
        self._state, self._savings = state, savings
        for saving in savings:
            saving.listeners = [_BeforeSave(self._before_save), *saving.listeners]
        graph = v1.get_default_graph()
        self._step = v1.train.get_global_step().read_value()
        # SyncReplicasOptimizer: a step waits for gradients from several workers.
        self._aggregates = any(op.name == "sync_token_q" for op in graph.get_operations())
        return [_Hangup()] if self._aggregates else []

    def begin(self) -> None:
        self._step_began = time.monotonic()  # Creating the session counts as a step.

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._coord, self._step_began = coord, math.inf
        self._board.post("ready")

    def before_run(self, run_context: v1.train.SessionRunContext) -> None:
        self._context, self._step_began = run_context, time.monotonic()

    def after_run(self, run_context: object, run_values: object) -> None:
        self._step_began = math.inf

    def watch(self) -> None:
        """Ends a step that waits for a server or for gradients which will never come."""
        waited = time.monotonic() - self._step_began
        needed = [*self._servers, *(self._workers if self._aggregates else [])]
        missing = [task for task in needed if self._status(task) in ("lost", "absent")]
        if missing and waited > self._patience:
            abandon(
                f"{missing} did not answer for {self._patience:g} s "
                "(`session_creation_timeout_secs`). Check their logs, and TF_CONFIG."
            )
        if not (self._aggregates and self._coord):
            return
        if self._with("ending", "idle", "done"):
            self._coord.request_stop()
        elif waited > self._timeout and (lost := self._with("lost")):
            abandon(f"SyncReplicasOptimizer awaits {lost}, silent for over {self._timeout:g} s.")

    def end(self, session: v1.Session) -> None:
        self._step_began = math.inf
        stopped = self._coord.should_stop() or (self._context and self._context.stop_requested)
        # If only the chief's own input has ended, the workers go on with theirs.
        while not (stopped or self._aggregates) and self._with("working", "expected"):
            self._state.step = step = session.run(self._step)
            stopped = self._is_last(step)
            for saving in self._savings:
                due = SaverHookView(saving.hook).timer.should_trigger_for_step(step)
                if due or interrupts.pending():
                    saving.save_now(session)
            interrupts.deliver()
            time.sleep(BEAT_SECS)
        self._stop_workers()
        self._state.step = session.run(self._step)
        if missing := self._with("working", "lost", "absent"):
            log.warning("Training ends without a last word from %s.", missing)

    def dismiss(self, announce: Callable[[], None]) -> None:
        """Lets the other tasks go, also those that do not have the chief's `model_dir`."""
        _wait_while(lambda: self._with("ending"), time.monotonic() + self._timeout)
        announce()
        self._board.post("over")
        _wait_while(
            lambda: self._with("idle") or "working" in map(self._status, self._servers),
            time.monotonic() + 10 * BEAT_SECS,
        )

    def _before_save(self, step: int) -> None:
        if self._is_last(step):  # The evaluator will take this checkpoint for the final one.
            self._stop_workers()

    def _is_last(self, step: int) -> bool:
        return self._state.last_step is not None and step >= self._state.last_step

    def _stop_workers(self) -> None:
        """A worker posts before it looks for "stop", so it is either awaited here or stays out."""
        self._coord.request_stop()  # Also closes the queue at which SyncReplicasOptimizer waits.
        self._stopped_at = min(self._stopped_at, time.monotonic())
        _wait_while(
            lambda: (
                not self._board.post("stop") or (self._with("working") and not interrupts.pending())
            ),
            self._stopped_at + _LAST_STEP_TIMEOUTS * self._timeout,
        )

    def _with(self, *statuses: str) -> list[str]:
        return [worker for worker in self._workers if self._status(worker) in statuses]

    def _status(self, task: str) -> str:
        ages = self._board.ages
        age, phase = min((ages.get(f"{phase} {task}", math.inf), phase) for phase in _PHASES)
        if age < math.inf:
            return "lost" if phase == "working" and age > self._timeout else phase
        return "expected" if time.monotonic() - self._began <= self._timeout else "absent"


class _BeforeSave(v1.train.CheckpointSaverListener):
    def __init__(self, call: Callable[[int], None]) -> None:
        self._call = call

    def before_save(self, session: object, global_step_value: int) -> None:
        self._call(global_step_value)


class _Hangup(Hook):
    """Cancels the thread that awaits gradients, which would hold up the end for two minutes."""

    def end(self, session: v1.Session) -> None:
        session.close()
