"""What the training loop needs to know about the other workers."""

import dataclasses
from collections.abc import Sequence

from .runner import Hook, Placement
from .saving import Saving
from .state import TrainingState


@dataclasses.dataclass
class Team:
    """The workers that train one model, as one of them sees it. By default, it is alone.

    Attributes:
        placement: Where this worker's session runs, and whether it is the chief.
        writes_summaries: Whether this worker is the one that writes summaries.
        index: This worker's place among those that read input.
        size: How many workers read input.
    """

    placement: Placement
    writes_summaries: bool = True
    index: int = 0
    size: int = 1

    def hooks(self, state: TrainingState, savings: Sequence[Saving]) -> list[Hook]:
        """The hooks that keep this worker in step with the others. They run after the rest."""
        return []
