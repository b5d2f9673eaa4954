"""Finds the hooks that may stop training at a step that nobody can foresee.

A hook stops training through its `run_context`, through its coordinator, or by raising. One whose
code does none of that, such as a logger or a timer, needs no vote after each step.
"""

import dis
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ...graphs import op_types
from ...loop.hooks.base import Hook, ScheduledHook, is_programs_own, overrides
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler

# These use their `run_context`, but stop at no step, or at one that is known in advance.
_FORESEEABLE = {
    getattr(kind, method)
    for kind in (
        v1.train.LoggingTensorHook,
        v1.train.ProfilerHook,
        v1.train.StepCounterHook,
        v1.train.StopAtStepHook,
        v1.train.SummarySaverHook,
    )
    for method in ("after_create_session", "before_run", "after_run")
}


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
    if is_programs_own(hook) and not _ignores(hook.after_create_session, arguments=2):
        return True  # It may keep the session or the coordinator for later.
    return not (_ignores(hook.before_run, arguments=1) and _ignores(hook.after_run, arguments=1))


def _ignores(method: Callable[..., object], arguments: int) -> bool:
    """Whether the code of a bound method has no `raise`, and never uses its first `arguments`."""
    function = getattr(method, "__func__", None)
    if function in _FORESEEABLE:
        return True
    code = getattr(function, "__code__", None)
    if code is None or code.co_argcount <= arguments:
        return False
    names = {*code.co_varnames[1 : 1 + arguments], "locals", "vars", "next"}
    for instruction in dis.get_instructions(code):
        # From Python 3.13, one instruction may load two names.
        used = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        is_load = "LOAD" in instruction.opname and instruction.opname != "LOAD_CONST"
        if instruction.opname == "RAISE_VARARGS" or (is_load and not names.isdisjoint(used)):
            return False
    return True
