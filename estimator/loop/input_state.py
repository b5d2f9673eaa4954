"""Exact resume: the hook that keeps the input's position in step with the checkpoints."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.input_position import InputPosition
from ..checkpoints.start import Start

_POLICIES = ("warn", "ignore", "fail")


class CheckpointInputPipelineHook(v1.train.SessionRunHook):
    """Has one call of `train` act as under `RunConfig(checkpoint_input=True)`.

        model.train(input_fn, steps=100, hooks=[CheckpointInputPipelineHook(model)])

    Args:
        estimator: The Estimator that trains.
        external_state_policy: What to do about input with state outside its iterator, such as
            a random op in a `map`: "warn" (the default), "ignore" or "fail".
    """

    def __init__(self, estimator: Any, external_state_policy: str | None = None) -> None:
        self.policy = external_state_policy or "warn"
        if self.policy not in _POLICIES:
            raise ValueError(
                f"`external_state_policy` must be one of {_POLICIES}. Received: {self.policy!r}"
            )

    def begin(self) -> None:
        raise RuntimeError(
            "CheckpointInputPipelineHook saves with an Estimator's checkpoints, so it works only "
            "in `Estimator.train`. Remove it from this list of hooks."
        )


class ResumingInput(v1.train.SessionRunHook):
    """Starts the input with `initializers`, then moves it to the restored checkpoint's position."""

    def __init__(
        self, position: InputPosition, start: Start, initializers: Sequence[v1.train.SessionRunHook]
    ) -> None:
        self._position = position
        self._start = start
        self._initializers = initializers

    def begin(self) -> None:
        for hook in self._initializers:
            hook.begin()

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._initialize(session, coord)
        self._position.check(session)
        if self._start.restored and not self._position.restore(session, self._start.restored):
            self._initialize(session, coord)  # A failed restore may have moved some iterators.

    def _initialize(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        for hook in self._initializers:
            hook.after_create_session(session, coord)
