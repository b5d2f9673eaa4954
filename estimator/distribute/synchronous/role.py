"""The role of a synchronous worker in the training loop."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import tensorflow as tf
from tensorflow.compat import v1

from ...checkpoints.input_position import InputPosition
from ...checkpoints.weight_source import WeightSource, run_initializers
from ...loop import signals
from ...loop.hooks.base import Hook
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.role import Lockstep, WorkerRole
from ...loop.session_wrappers import WatchedSession
from ...loop.state import TrainingState
from ..feeding import LookaheadIterator
from .agreement import ChiefWorksAloneHook, StepAgreementHook, request_collective_ops
from .group import WorkerGroup, lost_contact_error
from .schedule import SavesBeforeVotes


@dataclasses.dataclass(kw_only=True)
class SynchronousRole(WorkerRole):
    """Every worker has its own copy of the variables, and the chief saves for all."""

    group: WorkerGroup
    # By then the other workers are waiting to vote, so they can join in collective ops of the save.
    saves_after_other_hooks: ClassVar[bool] = True

    def weight_source(self, directory: str) -> WeightSource:
        return _SharedWeightSource(directory, self.group, self.saves_checkpoints)

    def final_hooks(
        self,
        state: TrainingState,
        schedulers: Sequence[CheckpointScheduler],
        position: InputPosition | None,
        input_hooks: Sequence[Hook],
        scaffold: v1.train.Scaffold,
    ) -> list[Hook]:
        """The chief saves, and then the workers vote, knowing whether any hook wants to stop."""
        iterator = next((hook for hook in input_hooks if isinstance(hook, LookaheadIterator)), None)
        self._agreement = StepAgreementHook(
            self.group, state, schedulers, position, iterator, scaffold
        )
        if not self.saves_checkpoints:
            return [self._agreement]
        saving = [SavesBeforeVotes(scheduler, self._agreement.schedule) for scheduler in schedulers]
        return [ChiefWorksAloneHook(self.group), *saving, self._agreement]

    def prepare_step(self, fetches: Sequence[tf.Tensor], hooks: list[Hook]) -> list[Hook]:
        self._agreement.prepare_step(fetches, hooks)
        return [self._agreement.schedule, *hooks]

    def lockstep(self) -> Lockstep:
        return self._agreement

    def session_for_hooks(self, session: v1.Session) -> v1.Session:
        if not self.saves_checkpoints:
            return session
        before_run = functools.partial(request_collective_ops, self.group, session.graph)
        return WatchedSession(session, before_run)

    def should_act_on_signal(self) -> bool:
        return self._agreement.signal_agreed and signals.pending() is not None


class _SharedWeightSource(WeightSource):
    """Checks that either all workers restore a checkpoint, or none does."""

    def __init__(self, directory: str, group: WorkerGroup, is_chief: bool) -> None:
        super().__init__(directory, resuming=is_chief)
        self._group = group
        self._is_chief = is_chief
        self._used = False

    def initialize(self, session: v1.Session, scaffold: v1.train.Scaffold) -> None:
        if self._used:
            # The MonitoredSession is replacing a broken session. The other workers are not, so a
            # new one could never get back in step with them.
            raise lost_contact_error()
        self._used = True
        if len(set(self._group.all_gather(self.has_checkpoint()))) > 1:
            raise ValueError(
                f"Only some workers find a checkpoint (this one looked in {self.directory}). "
                "Give all of them the same `model_dir`, on a file system that they share."
            )
        if self._is_chief or self.has_checkpoint():
            super().initialize(session, scaffold)
        else:
            run_initializers(session, scaffold)  # Without the warning that the folder is empty.
