"""The role of a task that trains variables which parameter servers hold."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.rewiring import for_sessions_only, move_op, replace_control_inputs
from ..._tf.saving import SaverHookView
from ..._tf.session import GLOBAL_STEP_READ, add_control_input
from ..._tf.speed import replace_input
from ...graphs import before, reachable
from ...loop.hooks.base import Hook, ScheduledHook, is_programs_own
from ...loop.hooks.checkpoint_scheduler import CheckpointScheduler
from ...loop.role import WorkerRole
from ..hook_code import ignores
from ..step_graph import StepGraph
from .transfers import pack_transfers

_VARIABLES = ("VarHandleOp", "VariableV2")
_ADDITIONS = ("AssignAddVariableOp", "AssignAdd")


class ParameterServerClientRole(WorkerRole):
    """Cuts the remote calls of a step, by packing what it sends and by fetching nothing remote."""

    def prepare_step(self, fetches: Sequence[tf.Tensor], hooks: list[Hook]) -> list[Hook]:
        return [*hooks, _RewireStepHook(fetches, hooks)]


class _RewireStepHook(ScheduledHook):
    """Rewires the step after the other hooks' `begin`, in which they may take gradients of it."""

    def __init__(self, fetches: Sequence[tf.Tensor], hooks: Sequence[Hook]) -> None:
        self._fetches, self._hooks = fetches, hooks

    def begin(self) -> None:
        # Many hooks fetch TensorFlow's shared read of the global step.
        tensors = [*self._fetches, *v1.get_collection(GLOBAL_STEP_READ)]
        # A program that imports a checkpoint's graph may freeze it, or take gradients of it.
        with for_sessions_only(v1.get_default_graph()):
            train_ops = _work_out_step_in_advance(*self._fetches)
            pack_transfers(
                [*(tensor.op for tensor in tensors), *train_ops],
                parts_may_be_fed=any(map(_may_run_session, self._hooks)),
            )
        self._request = v1.train.SessionRunArgs(train_ops) if train_ops else None

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs | None:
        return self._request


def _may_run_session(hook: Hook) -> bool:
    """Whether the program's code may get hold of the session through `hook`."""
    if isinstance(hook, CheckpointScheduler):
        return _may_run_session(hook.hook) or any(
            not ignores(getattr(listener, method), arguments=1)
            for listener in filter(is_programs_own, SaverHookView(hook.hook).listeners)
            for method in ("before_save", "after_save", "end")
        )
    return is_programs_own(hook) and not all(
        ignores(method, arguments=1, but_for=("request_stop", "stop_requested"))
        for method in (hook.after_create_session, hook.before_run, hook.after_run, hook.end)
    )


def _work_out_step_in_advance(loss: tf.Tensor, step_after: tf.Tensor) -> list[tf.Operation]:
    """Lets the global step travel with the weights, if training only adds a constant to it.

    Reading it after the updates takes a remote call of its own. What other workers add during this
    step is then seen one step later, as it is by TensorFlow's own hooks.

    Returns:
        The ops that `step_after` no longer waits for, and that must be run beside it.
    """
    reading = reachable([step_after.op], lambda op: [tensor.op for tensor in op.inputs])
    variables = [op for op in reading if op.type in _VARIABLES]
    if len(variables) != 1 or step_after.op.type != "Identity":
        return []
    (variable,), step = variables, StepGraph([loss.op, step_after.op])
    users = [op for op in step.ops if variable in before(op)]
    # An op that passes the variable on, as into a branch, may lead to a write.
    writers = [
        u for u in users if step.has_effect(u) or any(t.dtype == tf.resource for t in u.outputs)
    ]
    if len(writers) != 1 or writers[0].type not in _ADDITIONS or not step.can_rewire(writers[0]):
        return []
    increment = tf.get_static_value(writers[0].inputs[1])
    if increment is None:
        return []

    train_ops = [earlier for op in reading for earlier in op.control_inputs]
    with tf.device(None), tf.device(variable.device):
        value = variable.outputs[0]
        if value.dtype == tf.resource:
            value = tf.raw_ops.ReadVariableOp(resource=value, dtype=step_after.dtype)
        in_advance = tf.add(value, increment)
    add_control_input(writers[0], in_advance.op)
    replace_input(step_after.op, 0, in_advance)
    # Waiting for the loss lets the step travel in any message that the loss needs.
    add_control_input(step_after.op, loss.op)
    replace_control_inputs(step_after.op, dict.fromkeys(train_ops, loss.op))
    move_op(step_after.op, loss.device)
    return train_ops
