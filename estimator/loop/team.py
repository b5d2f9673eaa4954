"""What the training loop needs to know about the other workers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..checkpoints.input_position import InputPosition
from ..checkpoints.start import Start
from . import interrupts
from .runner import Hook, Placement
from .saving import Saving
from .state import TrainingState


class Leader(Hook):
    """A hook that is passed to `train` like any other, but runs first and has a say in saving."""

    def attach(self, state: TrainingState, savings: Sequence[Saving]) -> list[Hook]:
        """Is called before `begin`. Returns hooks to run after all others."""
        raise NotImplementedError


@dataclasses.dataclass
class Team:
    """The workers that train one model, as one of them sees it. By default, it is alone.

    Attributes:
        placement: Where this worker's session runs, and whether it initializes the variables.
        saves: Whether this worker is the one that writes checkpoints and runs the chief's hooks.
        writes_summaries: Whether this worker is the one that writes summaries.
        index: This worker's place among those that read input.
        size: How many workers read input.
        position: This worker's input position, which the loop sets if it is to be saved.
    """

    placement: Placement
    saves: bool = True
    writes_summaries: bool = True
    index: int = 0
    size: int = 1
    position: InputPosition | None = None

    def start(self, directory: str) -> Start:
        return Start(directory, resuming=True)

    def arrange(
        self, hooks: Sequence[Hook], state: TrainingState, savings: Sequence[Saving], scaffold: Any
    ) -> list[Hook]:
        """`hooks`, with those that keep this worker in step with the others."""
        leaders = [hook for hook in hooks if isinstance(hook, Leader)]
        last = [hook for leader in leaders for hook in leader.attach(state, savings)]
        return [*leaders, *(hook for hook in hooks if not isinstance(hook, Leader)), *last]

    def interrupted(self) -> bool:
        """Whether it is time to act on a signal."""
        return interrupts.pending() is not None
