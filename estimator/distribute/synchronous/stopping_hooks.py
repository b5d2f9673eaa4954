"""Finds the hooks that may stop training at a step that nobody can foresee.

A hook stops training through its `run_context`, through its coordinator, or by raising. One whose
code does none of that, such as a logger or a timer, needs no vote after each step.
"""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ...graphs import op_types
from ...loop.hooks.base import Hook, ScheduledHook, is_programs_own, overrides
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ..hook_code import ignores


def needs_vote_after_each_step(graph: tf.Graph, hooks: Sequence[Hook]) -> bool:
    """Whether anything on this worker may stop training, or must run before the next read."""
    if graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
        return True  # Their threads stop training through the coordinator.
    takes_part = (h for h in hooks if overrides(h, "before_run") or overrides(h, "after_run"))
    if any(map(is_programs_own, takes_part)) and any("PyFunc" in t for t in op_types(graph)):
        return True  # The input may be a generator that waits for what the hook gives it.
    return any(map(_may_stop, hooks))


def _may_stop(hook: Hook) -> bool:
    if isinstance(hook, CheckpointScheduler):
        return overrides(hook, "before_run")  # The program's saver hook has a schedule of its own.
    if isinstance(hook, ScheduledHook):
        return False
    if is_programs_own(hook) and not ignores(hook.after_create_session, arguments=2):
        return True  # It may keep the session or the coordinator for later.
    return not (ignores(hook.before_run, arguments=1) and ignores(hook.after_run, arguments=1))
