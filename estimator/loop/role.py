"""All that the training loop knows about a cluster. `distribute/` has the subclasses."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Protocol

import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.input_position import InputPosition
from ..checkpoints.weight_source import WeightSource
from . import signals
from .hooks.base import Hook
from .hooks.checkpoint_scheduler import CheckpointScheduler
from .session import SessionTarget
from .state import TrainingState


class Lockstep(Protocol):
    """Keeps the fused steps of several workers together. Each call must be the same on all."""

    def why_not_fusable(self) -> str | None:
        """Says why the workers cannot fuse their steps, or returns None if they can."""

    def start_fusing(self) -> tf.Tensor:
        """Returns a tensor of the step that is true, on all workers, if the call must end there."""

    def agree_on_call(
        self, max_steps: int, pause_step: int, ordinary_last_step: bool
    ) -> tuple[int, bool]:
        """Takes what this worker needs of the next call, and returns what suits all workers.

        Returns:
            How many steps to take, and whether the last of them is an ordinary one.
        """


@dataclasses.dataclass
class WorkerRole:
    """This task's part in the work. The defaults describe a task that works alone.

    Attributes:
        target: Where its session runs, and whether it initializes the variables.
        saves_checkpoints: Whether it writes the checkpoints and runs the chief's hooks.
        writes_summaries: Whether it writes the summaries.
        index: Its place among the workers that read input.
        num_workers: How many workers read input.
        saves_after_other_hooks: Whether `final_hooks` lists the checkpoint schedulers, which are
            then left out of their usual places.
    """

    target: SessionTarget
    saves_checkpoints: bool = True
    writes_summaries: bool = True
    index: int = 0
    num_workers: int = 1
    saves_after_other_hooks: ClassVar[bool] = False

    def weight_source(self, directory: str) -> WeightSource:
        """Where the training session gets its weights."""
        return WeightSource(directory, resuming=True)

    def final_hooks(
        self,
        state: TrainingState,
        schedulers: Sequence[CheckpointScheduler],
        position: InputPosition | None,
        input_hooks: Sequence[Hook],
        scaffold: v1.train.Scaffold,
    ) -> list[Hook]:
        """The hooks that this role needs, which run after those of the user and the model."""
        return []

    def prepare_step(self, fetches: Sequence[tf.Tensor], hooks: list[Hook]) -> list[Hook]:
        """Is called before the session exists, and may rewire the ops behind a step's `fetches`.

        Returns:
            The hooks to run: `hooks`, and any that this role needs before or after all of them.
        """
        return hooks

    def lockstep(self) -> Lockstep | None:
        """The link to the workers that take each step together with this one, if there are any."""
        return None

    def session_for_hooks(self, session: v1.Session) -> v1.Session:
        """The session that hooks are given: `session`, or a wrapper around it."""
        return session

    def should_act_on_signal(self) -> bool:
        """Whether to save and deliver a signal after the step that has just ended."""
        return signals.pending() is not None


class CoordinationHook(Hook):
    """A hook by which `train_and_evaluate` coordinates the tasks of a parameter server job.

    It is passed to `train` like any other hook, but runs before all others.
    """

    def join(self, state: TrainingState, schedulers: Sequence[CheckpointScheduler]) -> list[Hook]:
        """Is called before `begin`. Returns more hooks, which run after those of the role."""
        return []
