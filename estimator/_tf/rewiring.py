"""Private names for inspecting a step's ops, and for rewiring them before a session has them."""

from collections.abc import Mapping

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import control_flow_util

# Whether an op is in a loop of v1 control flow, even if it is in a branch within that loop.
is_in_v1_loop = control_flow_util.IsInWhileLoop


def definition_of(op_type: str) -> op_def_pb2.OpDef | None:
    """The `op_def` of a type of op, or None if the type is the name of a function."""
    return op_def_registry.get(op_type)


def replace_control_inputs(
    op: tf.Operation, replacements: Mapping[tf.Operation, tf.Operation]
) -> None:
    """Makes `op` wait for the values of `replacements`, where it waited for their keys."""
    waits_for = dict.fromkeys(replacements.get(earlier, earlier) for earlier in op.control_inputs)
    op._remove_all_control_inputs()
    op._add_control_inputs(list(waits_for))


def move_op(op: tf.Operation, device: str) -> None:
    """Changes the device that an op asks for."""
    op._set_device(device)
