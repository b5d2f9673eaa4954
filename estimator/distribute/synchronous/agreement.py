"""The vote after a step, in which the workers agree to go on, to save or to stop.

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
from ...loop.hooks.base import Hook, ScheduledHook
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.state import TrainingState
from ..feeding import LookaheadIterator
from ..step_graph import StepGraph
from .group import WorkerGroup, collective_ops_behind
from .schedule import VoteSchedule


class StepAgreementHook(ScheduledHook):
    """Agrees with the other workers on whether to take more steps, and how many.

    Args:
        group: The workers.
        state: This worker's training state.
        schedulers: They save the checkpoints. Only the chief has any.
        position: This worker's input position, if checkpoints hold it.
        iterator: This worker's input, unless a subclass of Estimator has supplied another kind.
        scaffold: The model's scaffold, for its summaries.

    Attributes:
        schedule: Says which steps are followed by a vote.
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
        self.schedule = VoteSchedule(state, iterator, saves_position=position is not None)
        self.signal_agreed = False
        self._group = group
        self._state = state
        self._schedulers = schedulers
        self._position = position
        self._iterator = iterator
        self._scaffold = scaffold
        self._fuses = False
        for scheduler in schedulers if position else ():
            scheduler.extra_writers.append(self._request_input_positions)

    def prepare_step(self, fetches: Sequence[tf.Tensor], hooks: Sequence[Hook]) -> None:
        """Is called before the session exists."""
        self._step: StepGraph = self.schedule.prepare_step(fetches, hooks, self._group)

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self._session, state = session, self._state
        # Only the chief fetches summaries. If they need collective ops, every worker runs those
        # ops at every step, so that all make the same runs.
        summary_ops = set(collective_ops_behind(session.graph, self._scaffold.summary_op))
        summary_ops -= {op.name for op in self._step.ops}
        votes = self._vote(step=int(state.step), ops=sorted(summary_ops), fuses=self._fuses)
        if self._fuses and not all(vote["fuses"] for vote in votes):
            tf.get_logger().warning(
                "Training without `steps_per_execution`, since another worker does without it."
            )
            self._fuses = False
        ops = sorted({name for vote in votes for name in vote["ops"]})
        self.schedule.start(session, ops, fused=self._fuses)
        if len(steps := {vote["step"] for vote in votes}) > 1:
            raise ValueError(
                f"The workers restored different steps, {sorted(steps)}. Give all of them the "
                "same `model_dir`, on a file system that they share."
            )
        if self._agree_to_stop(state.is_last(state.step)):
            coord.request_stop()

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        self.signal_agreed = self._group.chief_works_alone = False
        if self.schedule.vote_is_due and self._agree_to_stop(bool(run_context.stop_requested)):
            run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        """Returns once the chief has written the last checkpoint."""
        while not all(vote.get("ended") for vote in self._vote(stop=True, ended=True)):
            pass

    # The next three methods are the `Lockstep` of a loop that fuses steps.

    def why_not_fusable(self) -> str | None:
        if self.schedule.flagged is None:
            return "the workers cannot read their input ahead, or the model does not use it"
        # The workers find each other's tensors by the name of the loop that they are in, and each
        # worker's runtime makes up its own name for a loop within a loop.
        if op := self._step.loop_with_collective_op():
            return f"the loop at {op.name!r} exchanges values between the workers"
        return None

    def start_fusing(self) -> tf.Tensor:
        self._fuses = True
        return tf.greater(self.schedule.flagged, 0)

    def agree_on_call(
        self, max_steps: int, pause_step: int, ordinary_last_step: bool
    ) -> tuple[int, bool]:
        if not self._fuses:
            return 1, True
        steps = min(max_steps, self.schedule.steps_until(pause_step))
        votes = self._vote(steps=steps, ordinary=ordinary_last_step)
        if any(vote.get("ended") for vote in votes):
            raise tf.errors.OutOfRangeError(None, None, "Another worker has ended its training.")
        steps = min(vote["steps"] for vote in votes)
        self.schedule.allow(steps)
        return steps, any(vote["ordinary"] for vote in votes)

    def _agree_to_stop(self, wants_to_stop: bool) -> bool:
        """Whether any worker wants to stop or is out of input. First, it saves for any signal."""
        number = signals.pending()
        signal = number and (int(number), signals.is_fatal(number))
        # A saved input position must not be a batch ahead. So if a signal might save one, the next
        # batch is read only after this vote, and a second vote reports on it.
        read_later = self._position is not None
        exhausted = None if wants_to_stop or read_later else self._name_if_out_of_input()
        steps = self.schedule.propose()
        votes = self._vote(
            stop=bool(wants_to_stop), exhausted=exhausted, signal=signal, steps=steps
        )
        steps = min(vote.get("steps", 1) for vote in votes)

        received = [vote["signal"] for vote in votes if vote.get("signal")]
        if received and not (self.schedule.may_save or any(vote["stop"] for vote in votes)):
            received, steps = [], 1  # Some worker is a batch ahead, so save after the next step.
        if received:
            self._save_for_signal(*max(received, key=lambda signal: signal[1]))
        if read_later and not any(vote["stop"] for vote in votes):
            votes = self._vote(stop=False, exhausted=self._name_if_out_of_input())
        self.schedule.allow(steps)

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
        has_input = self._iterator is None or self._iterator.read_ahead()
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


class ChiefWorksAloneHook(ScheduledHook):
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
