"""Repeats a read that goes through TensorFlow's own checkpoint readers, such as a warm start.

Those report a failed request as anything from a missing file to a missing variable, so the type of
an error does not tell `storage.retry` whether another attempt can help.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from ..graphs import op_types
from ..paths import is_remote

T = TypeVar("T")

_ATTEMPTS = 6
# The first input of each is the prefix of a checkpoint.
_READING_OPS = ("RestoreV2", "LoadAndRemapMatrix")


def reread_on_failure(read: Callable[[], T], prefix: str) -> T:
    """Returns `read()`, which is tried a few times if the checkpoint `prefix` is remote.

    Raises:
        StorageOutageError: If the store stays out of reach. Other errors keep their type.
    """
    for _ in range(_ATTEMPTS - 1 if is_remote(prefix) else 0):
        try:
            return read()
        except (tf.errors.OpError, ValueError) as error:
            if isinstance(error, storage.StorageOutageError) or storage.is_lost_task(error):
                raise
            cause = storage.cause_of(error) if isinstance(error, tf.errors.OpError) else error
            tf.get_logger().warning("Reading %s again: %.400s", prefix, cause)
        storage.list_names(os.path.dirname(prefix))  # This waits for the end of an outage.
    return read()


def run_rereading(session: v1.Session, op: tf.Operation, feeds: dict[Any, Any] | None) -> None:
    """Runs an op that is safe to repeat, and that may read a checkpoint which its graph names."""
    run = functools.partial(session.run, op, feeds)
    prefix = _remote_checkpoint_in(session.graph)
    # A worker that repeated a broadcast of initial values would wait for the others for ever.
    if prefix and not any(kind.startswith("CollectiveBcast") for kind in op_types(session.graph)):
        reread_on_failure(run, prefix)
    else:
        run()


def _remote_checkpoint_in(graph: tf.Graph) -> str | None:
    for op in graph.get_operations():
        if op.type in _READING_OPS and (source := op.inputs[0].op).type == "Const":
            prefixes = map(os.fsdecode, source.get_attr("value").string_val)
            if prefix := next(filter(is_remote, prefixes), None):
                return prefix
    return None
