"""Warns when a checkpoint overrides the learning rate that a program sets.

Keras optimizers keep their rate in a variable. A restore replaces its value, so a program that is
resumed with another rate goes on with the old one.
"""

import functools
import os
import re

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.compat import v1

from .. import storage
from ..graphs import reachable

_NAME = re.compile(r"(.*/)?learning_rate(_\d+)?:0")


def warn_if_overridden(session: v1.Session, checkpoint: str, *, has_own_hooks: bool) -> None:
    """Warns about each constant rate whose value the checkpoint has replaced with another.

    Args:
        session: A session that has just been restored.
        checkpoint: What it was restored from.
        has_own_hooks: Whether the program has code that is given the session. Such code can change
            a variable without any op of its own, with `Variable.load`.
    """
    for variable in session.graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES):
        if not _NAME.fullmatch(variable.name) or variable.trainable or variable.shape.rank != 0:
            continue
        initializer = getattr(variable, "values", [variable])[0].initializer
        if not _is_assignment(initializer) or not _is_constant(initializer.inputs[1]):
            continue
        handle, initial_value = initializer.inputs
        users = [op for op in handle.consumers() if op is not initializer]
        if any(_is_assignment(op) and not _is_restore(op) for op in users):
            continue  # The program changes the rate as it trains, and means to resume from there.
        wanted, restored = session.run([initial_value, variable])
        if np.array_equal(wanted, restored):
            continue
        may_change_unseen = has_own_hooks or any(map(_calls_a_function, users))
        if not may_change_unseen or _was_edited(initial_value, checkpoint):
            _warn_once(os.path.dirname(checkpoint), variable.op.name, str(wanted), str(restored))


@functools.cache
def _warn_once(folder: str, name: str, wanted: str, restored: str) -> None:
    tf.get_logger().warning(
        "The program sets the learning rate %r to %s, but training goes on with %s, which the "
        "checkpoint in %s holds. To change the rate of a run, give the optimizer a schedule, or "
        "warm-start a new `model_dir` from this one.",
        name,
        wanted,
        restored,
        folder,
    )


def _is_assignment(op: tf.Operation) -> bool:
    return op.type.startswith("Assign")


def _is_restore(op: tf.Operation) -> bool:
    return any(earlier.type == "RestoreV2" for earlier in reachable([op]))


def _is_constant(tensor: tf.Tensor) -> bool:
    ops = reachable([tensor.op])
    return not any(op.op_def.is_stateful or op.type.startswith("Placeholder") for op in ops)


def _calls_a_function(op: tf.Operation) -> bool:
    """Whether `op` hands its inputs to a function, a branch or a loop."""
    return bool(re.search("PartitionedCall|If|Case|While|Switch|Enter", op.type))


def _was_edited(initial_value: tf.Tensor, checkpoint: str) -> bool:
    """Whether the graph that was saved with `checkpoint` shows another initial value."""
    try:
        saved = v1.MetaGraphDef.FromString(storage.read(f"{checkpoint}.meta") or b"")
    except DecodeError:
        return False  # Training does not need that file, so damage to it must not end the run.
    now = {op.name: op.node_def for op in reachable([initial_value.op]) if op.type == "Const"}
    return any(
        not np.array_equal(*(tf.make_ndarray(n.attr["value"].tensor) for n in (old, now[old.name])))
        for old in saved.graph_def.node
        if old.name in now and old.op == "Const"
    )
