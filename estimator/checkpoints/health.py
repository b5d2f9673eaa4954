"""Tells a damaged checkpoint from a sound one. Each check returns the fault, or None."""

import os
import re
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.compat import v1

from ..paths import readable
from . import files, index

gfile = tf.io.gfile

_DAMAGE = (
    tf.errors.DataLossError,
    tf.errors.OutOfRangeError,
    tf.errors.NotFoundError,
    tf.errors.InvalidArgumentError,
)
# These say nothing about the files, and the next attempt may work.
_OUTAGE = (tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError)
_UNREADABLE = (tf.errors.OpError, RuntimeError, IndexError, ValueError, OverflowError, DecodeError)
_SHARD = re.compile(r"\.data-(\d+)-of-\d+")


def open_reader(prefix: str) -> v1.train.NewCheckpointReader:
    return v1.train.NewCheckpointReader(readable(prefix))


def is_single_file(prefix: str) -> bool:
    """Whether a checkpoint has the format that came before indexes."""
    return gfile.exists(prefix) and not gfile.isdir(prefix)


def glance(prefix: str) -> str | None:
    """Compares the index with the sizes of the data files, and reads no weights."""
    return _check(prefix, whole=False)


def verify(prefix: str) -> str | None:
    """Also reads every tensor, one at a time, which checks it against its checksum."""
    return _check(prefix, whole=True)


def _check(prefix: str, *, whole: bool) -> str | None:
    try:
        with gfile.GFile(f"{prefix}.index", "rb") as file:
            table = file.read()
        sizes = {
            int(found[1]): gfile.stat(path).length
            for path in files.parts(prefix)
            if (found := _SHARD.fullmatch(path, len(prefix)))
        }
    except tf.errors.NotFoundError:
        return None if is_single_file(prefix) else "its .index file is missing"
    try:
        names = open_reader(prefix).get_variable_to_shape_map()
        entries = index.entries(table)
    except _OUTAGE:
        raise
    except index.Compressed:
        return None
    except _UNREADABLE as error:
        return f"its index cannot be read ({_brief(error)})"
    tensors = {key.decode(errors="replace"): e for key, e in entries.items() if key[0]}
    if tensors.keys() != names.keys():  # The reader stops, with no error, at a damaged block.
        return "a part of its index cannot be read"
    for entry in filter(lambda entry: entry.size, entries.values()):
        if entry.shard_id not in sizes:
            return "a data file is missing"
        if entry.offset + entry.size > sizes[entry.shard_id]:
            return "a data file is too short"
    return _read_all(prefix, tensors) if whole else None


def _read_all(prefix: str, tensors: dict[str, Any]) -> str | None:
    with tf.Graph().as_default() as graph:
        key, part = v1.placeholder(tf.string, [1]), v1.placeholder(tf.string, [1])
        reads = {
            dtype: tf.raw_ops.RestoreV2(
                prefix=readable(prefix), tensor_names=key, shape_and_slices=part, dtypes=[dtype]
            )[0].op
            for dtype in {entry.dtype for entry in tensors.values()}
        }
    try:
        with v1.Session(graph=graph, config=v1.ConfigProto(device_count={"GPU": 0})) as session:
            for name, entry in tensors.items():
                for spec in index.slice_specs(entry):
                    session.run(reads[entry.dtype], {key: [name], part: [spec]})
    except _DAMAGE as error:
        return f"its data cannot be read ({_brief(error)})"
    return None


def _brief(error: Exception) -> str:
    """The cause in an error's message, without the traceback of the op."""
    message = getattr(error, "message", str(error)).split("Original stack trace")[0]
    lines = [line.strip() for line in message.split(os.linesep)]
    causes = [line for line in lines if line and not line.startswith("[[")]
    return causes[-1][:300] if causes else type(error).__name__
