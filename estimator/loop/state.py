"""Where a training run stands. The built-in hooks read it instead of fetching for themselves."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class TrainingState:
    """Updated after each step, before any hook is called.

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
    loss: Any = None
    runs: int = 0
    idle_runs: int = 0

    @property
    def diverged(self) -> bool:
        return bool(self.loss != self.loss)
