"""Continues the training input from the position that a checkpoint recorded."""

from collections.abc import Sequence

from tensorflow.compat import v1

from ...checkpoints.input_position import InputPosition
from ...checkpoints.weight_source import WeightSource
from .base import Hook


class ResumeInputHook(Hook):
    """Runs the hooks that initialize the input, then moves it to the checkpoint's position."""

    def __init__(
        self, position: InputPosition, weights: WeightSource, initializers: Sequence[Hook]
    ) -> None:
        self._position = position
        self._weights = weights
        self._initializers = initializers

    def begin(self) -> None:
        for hook in self._initializers:
            hook.begin()

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self._initialize(session, coord)
        self._position.check(session)
        checkpoint = self._weights.restored
        if checkpoint and not self._position.restore(session, checkpoint):
            self._initialize(session, coord)  # A failed restore may have moved some iterators.

    def end(self, session: v1.Session) -> None:
        for hook in self._initializers:
            hook.end(session)

    def _initialize(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        for hook in self._initializers:
            hook.after_create_session(session, coord)
