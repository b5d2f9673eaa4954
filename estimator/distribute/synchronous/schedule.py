"""Decides which steps are followed by a vote, so that most steps need no exchange of their own.

In a vote, the workers agree on how many steps to take before the next one: up to the first step at
which any of them will save or stop. Each of those steps but the last reads the next step's input
while it runs. A worker that has not read that input raises a flag, which travels with the
gradients, and a step with a flag is followed by a vote. So the end of one worker's input brings a
vote at once, and a worker that wants one for another reason only has to stop reading ahead.
"""

import math
import time
from collections.abc import Sequence

import tensorflow as tf
import wrapt
from tensorflow.compat import v1

from ..._tf.session import add_control_input
from ..._tf.speed import last_step_of
from ...graphs import attach
from ...loop import signals
from ...loop.hooks.base import Hook, ScheduledHook
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.hooks.step_limit import StepLimitHook
from ...loop.runner import ExtraFeeds
from ...loop.state import TrainingState
from ..feeding import LookaheadIterator
from ..step_graph import StepGraph
from .group import WorkerGroup
from .packing import pack_reductions
from .stopping_hooks import needs_vote_after_each_step

_MOST_STEPS_BETWEEN_VOTES = 10_000
# Beside a step this long a vote costs nothing, and a signal should not wait for another step.
_LONG_STEP_SECS = 0.25


class VoteSchedule(ScheduledHook):
    """Reads the workers' flags after each step. It runs before all other hooks.

    Args:
        state: This worker's training state.
        iterator: This worker's input, unless a subclass of Estimator has supplied another kind.
        saves_position: Whether checkpoints hold the position of the input.

    Attributes:
        flagged: The share of the workers that raise their flag in a step. It is None if there are
            no flags, and then every step is followed by a vote.
        vote_is_due: Whether a vote follows the step that has just ended.
        may_save: Whether the chief may save before that vote.
    """

    def __init__(
        self, state: TrainingState, iterator: LookaheadIterator | None, saves_position: bool
    ) -> None:
        self.flagged: tf.Tensor | None = None
        self.vote_is_due = self.may_save = True
        self._state = state
        self._iterator = iterator
        self._saves_position = saves_position
        self._request: v1.train.SessionRunArgs | None = None
        self._reads_flags = False
        self._reads_ahead = False
        self._wants_vote = False
        self._others_take_a_step = False
        # Whether a step has raised the global step by more than one. Then nobody can tell how many
        # steps fit before a limit, since the global step may count tokens, for instance.
        self._has_leapt = False

    def prepare_step(
        self, fetches: Sequence[tf.Tensor], hooks: Sequence[Hook], group: WorkerGroup
    ) -> StepGraph:
        """Adds the flag to the step, and returns the step. All workers must call this."""
        self._fetches, self._hooks = list(fetches), hooks
        roots = [tensor.op for tensor in fetches]
        step, iterator = StepGraph(roots), self._iterator
        # Working out the flag takes a batch. That would use up an input that the model ignores, or
        # that a hook replaces by feeds. So the one has no flag, and the other has it fed.
        takes_batches = bool(iterator and iterator.is_read_by(set(step.ops)))
        if all(group.all_gather(takes_batches)) and iterator:
            flag = tf.logical_not(iterator.has_read_ahead)
            attach(ExtraFeeds({flag: True}))
            self.flagged = pack_reductions(step, flag, group)
            add_control_input(fetches[-1].op, self.flagged.op)
        return StepGraph(roots)

    def start(self, session: v1.Session, extra_ops: Sequence[str], *, fused: bool) -> None:
        """Is called after the first vote.

        Args:
            session: The training session.
            extra_ops: The names of the collective ops that all workers add to each step.
            fused: Whether the workers fuse steps. Then a vote follows each call.
        """
        self._session = session
        self._fetches += extra_ops
        self._reads_flags = self.flagged is not None and not fused
        self._is_foreseeable = not needs_vote_after_each_step(session.graph, self._hooks)
        self._seen = (self._state.runs, self._state.step)
        if fetches := [*[self.flagged] * self._reads_flags, *extra_ops]:
            self._request = v1.train.SessionRunArgs(fetches)

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs | None:
        self._others_take_a_step, self._began_at = False, time.monotonic()
        if self._reads_flags and signals.pending():
            self.ask_for_vote()
        return self._request

    def after_run(self, run_context: object, run_values: v1.train.SessionRunValues) -> None:
        self._note_stride()
        if not self._reads_flags:
            return
        share = run_values.results[0]
        self.vote_is_due, self._others_take_a_step = share > 0, share == 0
        # A saved position must not be a batch ahead, so no worker may have read ahead. The share is
        # a product with a rounded reciprocal, which for 41 workers falls just short of 1.
        all_are_flagged = math.isclose(share, 1, rel_tol=1e-6)
        self.may_save = all_are_flagged if self._saves_position else self.vote_is_due
        was_long = time.monotonic() - self._began_at > _LONG_STEP_SECS
        if was_long or self._has_leapt:
            self.ask_for_vote()

    def end(self, session: v1.Session) -> None:
        if self._others_take_a_step:
            # A hook has stopped this worker in a way that its code did not show. The others would
            # wait for ever in their next step, so this one takes it too, with its flag raised.
            self.ask_for_vote()
            self._state.loss, self._state.step = session.run(self._fetches)[:2]

    def ask_for_vote(self) -> None:
        """Makes sure that a vote follows the next step."""
        self._wants_vote = True
        self.allow(1)

    def propose(self) -> int:
        """How many steps this worker can take before it needs the next vote."""
        wants_vote, self._wants_vote = self._wants_vote, False
        if wants_vote or not (self._reads_flags and self._is_foreseeable):
            return 1
        due_steps = [
            last_step_of(hook)
            if isinstance(hook, v1.train.StopAtStepHook)
            else hook.next_due_step()
            for hook in self._hooks
            if isinstance(hook, (v1.train.StopAtStepHook, StepLimitHook, CheckpointScheduler))
        ]
        counts = (self.steps_until(step) for step in due_steps if step is not None)
        return min(counts, default=self.steps_until(self._state.step + _MOST_STEPS_BETWEEN_VOTES))

    def steps_until(self, global_step: int) -> int:
        """How many steps will not pass `global_step`. It is 1 if that cannot be foreseen."""
        if self._has_leapt or not self._state.runs:
            return 1
        count = int(global_step) - int(self._state.step)
        return min(max(count, 1), _MOST_STEPS_BETWEEN_VOTES)

    def allow(self, steps: int) -> None:
        """Lets `steps` steps run before this worker raises its flag."""
        if self._iterator and (steps > 1 or self._reads_ahead):
            self._iterator.read_ahead_in_steps(self._session, steps - 1)
            self._reads_ahead = steps > 1

    def _note_stride(self) -> None:
        (runs, step), state = self._seen, self._state
        if state.runs > runs:
            self._has_leapt |= bool(state.step - step > state.runs - runs)
            self._seen = (state.runs, state.step)


class SavesBeforeVotes(wrapt.ObjectProxy):
    """A `CheckpointScheduler` that waits until the other workers can serve its requests."""

    def __init__(self, scheduler: CheckpointScheduler, schedule: VoteSchedule) -> None:
        super().__init__(scheduler)
        self._self_schedule = schedule  # wrapt stores names with this prefix on the wrapper.

    def is_due(self) -> bool:
        if not self.__wrapped__.is_due():
            return False
        if not self._self_schedule.may_save:
            self._self_schedule.ask_for_vote()
        return bool(self._self_schedule.may_save)
