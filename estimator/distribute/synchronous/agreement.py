"""The exchange after each step, in which the workers agree to go on, to save or to stop.

Each worker sends a vote. While the chief works alone, it may send a request instead, which the
other workers serve before they vote again:

- `{"request": "run", "ops": [...]}`: run these collective ops, as the chief is about to.
- `{"request": "save_position", "prefix": ...}`: write your input position into this checkpoint.
- `{"request": "wait"}`: do nothing. It tells the chief that the previous request is done.
"""

import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ...checkpoints.input_position import InputPosition
from ...loop import signals
from ...loop.hooks.base import Hook
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.state import TrainingState
from ..feeding import LookaheadIterator
from .group import WorkerGroup, collective_ops_behind


class StepAgreementHook(Hook):
    """Agrees with the other workers on whether to take another step.

    Args:
        group: The workers.
        state: This worker's training state.
        schedulers: They save the checkpoints. Only the chief has any.
        position: This worker's input position, if checkpoints hold it.
        iterator: This worker's input, unless a subclass of Estimator has supplied another kind.
        scaffold: The model's scaffold, for its summaries.

    Attributes:
        signal_agreed: Whether the workers have just saved for a signal that one of them received.
    """

    def __init__(
        self,
        group: WorkerGroup,
        state: TrainingState,
        schedulers: Sequence[CheckpointScheduler],
        position: InputPosition | None,
        iterator: LookaheadIterator | None,
        scaffold: v1.train.Scaffold,
    ) -> None:
        self.signal_agreed = False
        self._group = group
        self._state = state
        self._schedulers = schedulers
        self._position = position
        self._iterator = iterator
        self._scaffold = scaffold
        for scheduler in schedulers if position else ():
            scheduler.extra_writers.append(self._request_input_positions)

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self._session, state = session, self._state
        # Only the chief fetches summaries. If they need collective ops, every worker runs those
        # ops at every step, so that all make the same runs.
        summary_ops = collective_ops_behind(session.graph, self._scaffold.summary_op)
        votes = self._vote(step=int(state.step), ops=summary_ops)
        ops = [name for vote in votes for name in vote["ops"]]
        self._fetches = v1.train.SessionRunArgs(ops) if ops else None
        if len(steps := {vote["step"] for vote in votes}) > 1:
            raise ValueError(
                f"The workers restored different steps, {sorted(steps)}. Give all of them the "
                "same `model_dir`, on a file system that they share."
            )
        if self._agree_to_stop(state.is_last(state.step)):
            coord.request_stop()

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs | None:
        return self._fetches

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        if self._agree_to_stop(bool(run_context.stop_requested)):
            run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        """Returns once the chief has written the last checkpoint."""
        while not all(vote.get("ended") for vote in self._vote(stop=True, ended=True)):
            pass

    def _agree_to_stop(self, wants_to_stop: bool) -> bool:
        """Whether any worker wants to stop or is out of input. First, it saves for any signal."""
        number = signals.pending()
        signal = number and (int(number), signals.is_fatal(number))
        # A saved input position must not be a batch ahead. So if a signal might save one, the next
        # batch is read only after this vote, and a second vote reports on it.
        read_later = self._position is not None
        exhausted = None if wants_to_stop or read_later else self._name_if_out_of_input()
        votes = self._vote(stop=bool(wants_to_stop), exhausted=exhausted, signal=signal)

        received = [vote["signal"] for vote in votes if vote.get("signal")]
        if received:
            self._save_for_signal(*max(received, key=lambda signal: signal[1]))
        if read_later and not any(vote["stop"] for vote in votes):
            votes = self._vote(stop=False, exhausted=self._name_if_out_of_input())

        without_input = [vote["exhausted"] for vote in votes if vote.get("exhausted")]
        if without_input and not wants_to_stop and self._group.name not in without_input:
            tf.get_logger().warning(
                "Training ends with input left here, since that of %s has ended.", without_input
            )
        self.signal_agreed = bool(received)
        if received:
            time.sleep(0.5)  # The signal may end this process before its last message has left.
        return bool(without_input) or any(vote["stop"] for vote in votes)

    def _name_if_out_of_input(self) -> str | None:
        """Reads the next step's input, and returns this worker's name if there is none."""
        has_input = self._iterator is None or self._iterator.read_ahead(self._session)
        return None if has_input else self._group.name

    def _save_for_signal(self, number: int, is_fatal: bool) -> None:
        """Saves for a signal that any worker has received, and only then passes it on."""
        self._group.chief_works_alone = bool(self._schedulers)
        for scheduler in self._schedulers:
            scheduler.save_now(self._session)
        self._vote()
        # A signal that its receiver handles and survives must not end this worker.
        if is_fatal or not signals.is_fatal(number):
            signals.set_pending(number)

    def _request_input_positions(self, session: v1.Session, prefix: str) -> None:
        """Has the other workers write their input positions into the checkpoint being saved."""
        self._group.all_gather({"request": "save_position", "prefix": prefix})
        self._group.all_gather({"request": "wait"})

    def _vote(self, **vote: object) -> list[dict[str, Any]]:
        """Returns the votes of all workers. Until the chief votes, this serves its requests."""
        self._group.chief_works_alone = False
        while True:
            messages = self._group.all_gather(vote)
            request = next((message for message in messages if "request" in message), None)
            if request is None:
                return messages
            if request["request"] == "run":
                self._session.run(request["ops"])
            elif request["request"] == "save_position" and self._position:
                self._position.save(self._session, request["prefix"])


class ChiefWorksAloneHook(Hook):
    """Marks the point in the chief's list of hooks from which it works alone, until it votes."""

    def __init__(self, group: WorkerGroup) -> None:
        self._group = group

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        self._group.chief_works_alone = True

    def after_run(self, run_context: object, run_values: object) -> None:
        self._group.chief_works_alone = True

    def end(self, session: v1.Session) -> None:
        self._group.chief_works_alone = True


def request_collective_ops(group: WorkerGroup, graph: tf.Graph, fetches: object) -> None:
    """While the chief works alone, has the others run the collective ops that `fetches` need.

    Saving a variable that is synchronized on reading, such as a moving mean, needs such an op.
    """
    if group.chief_works_alone and (ops := collective_ops_behind(graph, fetches)):
        group.all_gather({"request": "run", "ops": ops})
