"""The role of a task that trains variables which parameter servers hold."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.rewiring import move_op, replace_control_inputs
from ..._tf.session import GLOBAL_STEP_READ, add_control_input
from ..._tf.speed import replace_input
from ...graphs import before, reachable
from ...loop.hooks.base import Hook, ScheduledHook
from ...loop.role import WorkerRole
from ..step_graph import StepGraph
from .transfers import pack_transfers

_VARIABLES = ("VarHandleOp", "VariableV2")
_ADDITIONS = ("AssignAddVariableOp", "AssignAdd")


class ParameterServerClientRole(WorkerRole):
    """Cuts the remote calls of a step, by packing what it sends and by fetching nothing remote."""

    def prepare_step(self, fetches: Sequence[tf.Tensor], hooks: list[Hook]) -> list[Hook]:
        train_ops = _work_out_step_in_advance(*fetches)
        # Many hooks fetch TensorFlow's shared read of the global step.
        tensors = [*fetches, *v1.get_collection(GLOBAL_STEP_READ)]
        pack_transfers([*(tensor.op for tensor in tensors), *train_ops])
        return [_RunOpsHook(train_ops), *hooks] if train_ops else hooks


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


class _RunOpsHook(ScheduledHook):
    """Adds some ops to each step."""

    def __init__(self, ops: Sequence[tf.Operation]) -> None:
        self._request = v1.train.SessionRunArgs(list(ops))

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs:
        return self._request
