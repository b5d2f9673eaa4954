"""Where a training run stands. The built-in hooks read it instead of fetching for themselves."""

import dataclasses

import numpy as np


@dataclasses.dataclass
class TrainingState:
    """The loop updates this after each step, before it calls any hook.

    Attributes:
        step: The global step.
        previous_step: The global step before the latest run of `train_op`.
        last_step: The global step at which training stops, if there is one.
        loss: The latest loss, or None before the first step.
        runs: How often `train_op` has run in this call of `train`.
        idle_runs: How many of the latest runs in a row left the global step as it was.
    """

    step: int = 0
    previous_step: int = 0
    last_step: int | None = None
    loss: np.floating | None = None
    runs: int = 0
    idle_runs: int = 0

    @property
    def loss_is_nan(self) -> bool:
        # This is read at every step, and is faster than `np.isnan`.
        return bool(self.loss != self.loss)

    def is_last(self, step: int) -> bool:
        """Whether `step` is at or past the step limit."""
        return self.last_step is not None and step >= self.last_step
