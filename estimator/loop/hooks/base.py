"""The base classes of the built-in hooks."""

from typing import TypeAlias

from tensorflow.compat import v1

Hook: TypeAlias = v1.train.SessionRunHook


class ScheduledHook(Hook):
    """A built-in hook whose `after_run` is called only after the steps for which it is due.

    It reads the step and the loss from the shared `TrainingState` instead of fetching them, so on
    other steps it costs one call of `is_due`.
    """

    def is_due(self) -> bool:
        """Whether `after_run` is to be called for the step that has just ended."""
        return True

    def next_due_step(self) -> int | None:
        """The global step at which a run of fused steps must pause for this hook, if any."""
        return None


def is_programs_own(hook: object) -> bool:
    """Whether a hook or a listener is of a class that is neither ours nor TensorFlow's."""
    package = hook.__class__.__module__.partition(".")[0]  # Unlike `type`, it sees through a proxy.
    return package not in ("tensorflow", __name__.partition(".")[0])


def overrides(hook: object, method: str, base: type = Hook) -> bool:
    """Whether `hook` has its own `method`, rather than the one that `base` defines."""
    return getattr(getattr(hook, method), "__func__", None) is not getattr(base, method)
