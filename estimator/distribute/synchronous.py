"""Keeps the workers of a MultiWorkerMirroredStrategy in step, so that they end together.

TensorFlow pairs up the nth run with collective ops on each worker, so all must make the same such
runs in the same order. They meet after every step to agree on what comes next.
"""

import contextlib
import dataclasses
import functools
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.start import Start
from ..config import RunConfig
from ..loop import interrupts
from ..loop.runner import Hook, Placement
from ..loop.saving import Saving
from ..loop.state import TrainingState
from ..loop.team import Team
from .board import Board, abandon
from .feeding import StagedFeed

log = tf.get_logger()

_KEY = 0x45535431  # Of the group and the instance, far from those that strategies count up.
_CHUNK_BYTES = 128
_RESTART = "Start all workers again, and they resume from the last checkpoint."


class Group:
    """This process's link to the other workers. It lasts as long as the process, as do theirs.

    Attributes:
        alone: Whether the chief is at work that the others have no part in.
    """

    def __init__(self, config: RunConfig, where: Placement) -> None:
        self.name = f"{config.task_type}:{config.task_id}"
        self.alone = False
        self._size = config.num_worker_replicas
        self._calls = 0
        # A restarted worker is a new one: the heartbeat of the old one stays silent.
        self._board = Board(config, f"alive {self.name} {uuid.uuid4().hex}", rejoins=False)
        with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
            self._chunk = v1.placeholder(tf.int32, [1, _CHUNK_BYTES // 4])
            self._chunks = tf.raw_ops.CollectiveGatherV2(
                input=self._chunk,
                group_size=self._size,
                group_key=_KEY,
                instance_key=_KEY,
                ordering_token=[],
            )
        self._session = v1.Session(where.master, graph, where.session_config)

    def share(self, message: Any) -> list[Any]:
        """Waits until every worker has called this, and returns all their messages."""
        text, heard = json.dumps(message).encode(), [b""] * self._size
        while not all(one.endswith(b"\0") for one in heard):
            chunk, text = text[:_CHUNK_BYTES].ljust(_CHUNK_BYTES, b"\0"), text[_CHUNK_BYTES:]
            try:
                rows = self._session.run(self._chunks, {self._chunk: [np.frombuffer(chunk, "i4")]})
            except tf.errors.OpError as error:
                raise _lost_contact() from error
            heard = [one + row.tobytes() for one, row in zip(heard, rows, strict=True)]
        return [json.loads(one.rstrip(b"\0")) for one in heard]

    @contextlib.contextmanager
    def call(self, config: RunConfig) -> Iterator[None]:
        """Spans a call of train or evaluate, in which the loss of a worker ends this process."""
        if self.alone:
            raise RuntimeError(
                "Saving listeners run on the chief alone, so they cannot use a strategy that "
                "spans workers. Leave `eval_distribute` unset, or add an evaluator task."
            )
        self._calls += 1
        failed = f"failed {self._calls} "
        with self._board.watched_by(functools.partial(self._watch, config, failed, time.time())):
            try:
                yield
            except BaseException:
                self._board.post(failed + self.name)
                raise
            finally:
                self.alone = False

    def _watch(self, config: RunConfig, failed: str, began: float) -> None:
        board, limit = self._board, config.heartbeat_timeout_secs
        silent = f"has had no heartbeat for {limit:g} s (`heartbeat_timeout_secs`). {_RESTART}"
        if board.answered and board.silence() > limit:
            abandon(f"the chief {silent}")
        for note, age in board.ages.items():
            if note.startswith("alive ") and age > limit:
                abandon(f"{note.split()[1]} {silent}")
            # After a while, since this worker may be about to raise the same error.
            if note.startswith(failed) and age > limit / 4 and note != failed + self.name:
                abandon(f"{note.removeprefix(failed)} has failed, and its log says why. {_RESTART}")
        present = sorted({note.split()[1] for note in board.ages if note.startswith("alive ")})
        if len(present) < self._size and time.time() - began > config.session_creation_timeout_secs:
            abandon(
                f"of {self._size} workers, only {present} have reached the chief within "
                "`session_creation_timeout_secs`. Check the others' logs, and TF_CONFIG."
            )


def _lost_contact() -> RuntimeError:
    return RuntimeError(f"Lost contact with another worker, which has probably died. {_RESTART}")


@dataclasses.dataclass(kw_only=True)
class SynchronousTeam(Team):
    """Every worker has its own copy of the variables, and the chief saves for all."""

    group: Group
    feed: StagedFeed = dataclasses.field(init=False)
    signalled: bool = False

    def start(self, directory: str) -> Start:
        return _JointStart(directory, self)

    def arrange(
        self, hooks: Sequence[Hook], state: TrainingState, savings: Sequence[Saving], scaffold: Any
    ) -> list[Hook]:
        """Saving goes last, where the other workers are at the meeting and can help.

        The meeting follows every hook, as it passes on their stops and the step limit.
        """
        others = [hook for hook in hooks if not isinstance(hook, Saving)]
        meeting = _Meeting(self, state, savings, scaffold)
        if self.saves and self.position:
            for saving in savings:
                saving.companions.append(meeting.collect_positions)
        return [*others, *([_Solo(self.group), *savings] if self.saves else []), meeting]

    def interrupted(self) -> bool:
        return self.signalled and interrupts.pending() is not None


class _JointStart(Start):
    def __init__(self, directory: str, team: SynchronousTeam) -> None:
        super().__init__(directory, resuming=team.saves)
        self._team = team
        self._used = False

    def initialize(self, session: v1.Session, scaffold: v1.train.Scaffold) -> None:
        if self._used:  # MonitoredSession is replacing a broken session, as the others are not.
            raise _lost_contact()
        self._used = True
        if len(set(self._team.group.share(self.has_checkpoint()))) > 1:
            raise ValueError(
                f"Only some workers find a checkpoint (this one looked in {self.directory}). "
                "Give all of them the same `model_dir`, on a file system that they share."
            )
        if self._team.saves or self.has_checkpoint():
            super().initialize(session, scaffold)
        else:
            session.run(scaffold.init_op, scaffold.init_feed_dict)
            if scaffold.init_fn:
                scaffold.init_fn(session)


class _Solo(Hook):
    """From here to the meeting, the chief asks the others to join in any collective op it runs.

    A variable that is synchronized on reading, such as a moving mean, needs one to be saved.
    """

    def __init__(self, group: Group) -> None:
        self._group = group

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        def run(fetches: Any, *args: Any, **kwargs: Any) -> Any:
            if self._group.alone and (ops := _collectives_behind(session.graph, fetches)):
                self._group.share({"help": "run", "ops": ops})
            return type(session).run(session, fetches, *args, **kwargs)

        session.run = run
        self._group.alone = True

    def after_run(self, run_context: object, run_values: object) -> None:
        self._group.alone = True

    def end(self, session: v1.Session) -> None:
        self._group.alone = True


class _Meeting(Hook):
    """Agrees with the other workers on whether to take another step."""

    def __init__(
        self, team: SynchronousTeam, state: TrainingState, savings: Sequence[Saving], scaffold: Any
    ) -> None:
        self._team = team
        self._group = team.group
        self._state = state
        self._savings = savings
        self._scaffold = scaffold

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._session, state = session, self._state
        # Only the chief has summaries, so what those need from all is run by all, at every step.
        mine = _collectives_behind(session.graph, self._scaffold.summary_op)
        greetings = self._meet(step=int(state.step), needs=mine)
        needed = [name for one in greetings for name in one["needs"]]
        self._request = v1.train.SessionRunArgs(needed) if needed else None
        if len(steps := {one["step"] for one in greetings}) > 1:
            raise ValueError(
                f"The workers restored different steps, {sorted(steps)}. Give all of them the "
                "same `model_dir`, on a file system that they share."
            )
        self._decide(state.last_step is not None and state.step >= state.last_step, coord)

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs | None:
        return self._request

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        self._decide(run_context.stop_requested, run_context)

    def end(self, session: v1.Session) -> None:
        """Returns once the last checkpoint is written."""
        while not all(one.get("ended") for one in self._meet(stop=True, ended=True)):
            pass

    def collect_positions(self, session: v1.Session, prefix: str) -> None:
        """Has the other workers write their input positions into the checkpoint being saved."""
        self._group.share({"help": "position", "prefix": prefix})
        self._group.share({"help": "wait"})

    def _decide(self, stop: bool, control: Any) -> None:
        # An input position that is saved must not be a batch ahead, so then reading comes second.
        exact, number = self._team.position is not None, interrupts.pending()
        signal = number and (int(number), interrupts.is_fatal(number))
        votes = self._meet(stop=bool(stop), dry=not (stop or exact) and self._dry(), signal=signal)
        signals = [one["signal"] for one in votes if one.get("signal")]
        if signals:
            self._save_for(*max(signals, key=lambda signal: signal[1]))
        if exact and not any(one["stop"] for one in votes):
            votes = self._meet(stop=False, dry=self._dry())
        dry = [one["dry"] for one in votes if one.get("dry")]
        if dry and not stop and self._group.name not in dry:
            log.warning("Training ends with input left here, since that of %s has ended.", dry)
        if dry or any(one["stop"] for one in votes):
            control.request_stop()
        self._team.signalled = bool(signals)
        if signals:
            time.sleep(0.5)  # This worker's last message may not have left yet.

    def _dry(self) -> str | None:
        """Reads the next step's input. Returns this worker's name if there is none."""
        return None if self._team.feed.stage(self._session) else self._group.name

    def _save_for(self, number: int, fatal: bool) -> None:
        """Saves for a signal that any worker has received, and only then passes it on."""
        self._group.alone = self._team.saves
        for saving in self._savings:
            saving.save_now(self._session)
        self._meet()
        if fatal or not interrupts.is_fatal(number):
            interrupts.adopt(number)

    def _meet(self, **message: Any) -> list[dict[str, Any]]:
        """`Group.share`, with whatever help the chief asks for before it comes."""
        self._group.alone = False
        while True:
            messages = self._group.share(message)
            request = next((one for one in messages if "help" in one), None)
            if request is None:
                return messages
            if request["help"] == "run":
                self._session.run(request["ops"])
            elif request["help"] == "position" and self._team.position:
                self._team.position.save(self._session, request["prefix"])


def _collectives_behind(graph: tf.Graph, fetches: Any) -> list[str]:
    """The names of the collective ops that run when `fetches` are fetched."""
    leaves = tf.nest.flatten(fetches, expand_composites=True)
    elements = [graph.as_graph_element(leaf) for leaf in leaves if leaf is not None]
    pending, seen = [getattr(element, "op", element) for element in elements], set()
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return [op.name for op in seen if op.type.startswith("Collective")]
