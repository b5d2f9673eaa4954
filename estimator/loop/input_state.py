"""The public hook that asks for the position of the input to be saved with the checkpoints."""

import weakref

from tensorflow.compat import v1

_POLICIES = ("warn", "ignore", "fail")

_hooks: "weakref.WeakSet[CheckpointInputPipelineHook]" = weakref.WeakSet()


def is_position_requested() -> bool:
    """Whether the program holds such a hook. The input is built before the hooks are looked at."""
    return bool(_hooks)


class CheckpointInputPipelineHook(v1.train.SessionRunHook):
    """Has one call of `train` act as under `RunConfig(checkpoint_input=True)`.

        model.train(input_fn, steps=100, hooks=[CheckpointInputPipelineHook(model)])

    Args:
        estimator: The Estimator that trains.
        external_state_policy: What to do about input with state outside its iterator, such as
            a random op in a `map`: "warn" (the default), "ignore" or "fail".

    Raises:
        ValueError: If `external_state_policy` is none of those.
    """

    def __init__(self, estimator: object, external_state_policy: str | None = None) -> None:
        self.policy = external_state_policy or "warn"
        if self.policy not in _POLICIES:
            raise ValueError(
                f"`external_state_policy` must be one of {_POLICIES}. Received: {self.policy!r}"
            )
        _hooks.add(self)

    def begin(self) -> None:
        """Is never called by `Estimator.train`, which acts on this hook instead of running it.

        Raises:
            RuntimeError: Always.
        """
        raise RuntimeError(
            "CheckpointInputPipelineHook saves with an Estimator's checkpoints, so it works only "
            "in `Estimator.train`. Remove it from this list of hooks."
        )
