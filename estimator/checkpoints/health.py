"""Tells a damaged checkpoint from a sound one. Each check returns the fault, or None."""

import math
import os
import re

import tensorflow as tf
from tensorflow.compat import v1

from ..paths import readable
from . import files

_DAMAGE = (
    tf.errors.DataLossError,
    tf.errors.OutOfRangeError,
    tf.errors.NotFoundError,
    tf.errors.InvalidArgumentError,
)
_SHARD = re.compile(r"\.data-\d+-of-(\d+)")


def open_reader(prefix: str) -> v1.train.NewCheckpointReader:
    return v1.train.NewCheckpointReader(readable(prefix))


def is_single_file(prefix: str) -> bool:
    """Whether a checkpoint has the format that came before indexes."""
    return tf.io.gfile.exists(prefix) and not tf.io.gfile.isdir(prefix)


def glance(prefix: str) -> str | None:
    """Looks at the index and at the sizes of the data files, and reads no weights."""
    if not files.exists(prefix):
        return None if is_single_file(prefix) else "its .index file is missing"
    try:
        reader = open_reader(prefix)
    except (tf.errors.OpError, RuntimeError) as error:
        return f"its index cannot be read ({_brief(error)})"
    shards = {
        path: int(found[1])
        for path in files.parts(prefix)
        if (found := _SHARD.fullmatch(path, len(prefix)))
    }
    try:
        size = sum(tf.io.gfile.stat(path).length for path in shards)
    except tf.errors.NotFoundError:
        shards = {}
    if not shards:
        return "its data files are missing"
    dtypes = reader.get_variable_to_dtype_map()
    expected = sum(
        math.prod(shape) * dtypes[key].size
        for key, shape in reader.get_variable_to_shape_map().items()
        if dtypes[key].is_numeric
    )
    suspect = size < expected or len(shards) < min(shards.values())
    return _read_all(prefix) if suspect else None


def verify(prefix: str) -> str | None:
    """Also reads every tensor, one at a time, which checks it against its checksum."""
    return glance(prefix) or _read_all(prefix)


def _read_all(prefix: str) -> str | None:
    try:
        dtypes = open_reader(prefix).get_variable_to_dtype_map()
        with tf.Graph().as_default() as graph:
            key = v1.placeholder(tf.string, [1])
            reads = {
                dtype: tf.raw_ops.RestoreV2(
                    prefix=readable(prefix), tensor_names=key, shape_and_slices=[""], dtypes=[dtype]
                )[0].op
                for dtype in set(dtypes.values())
            }
        with v1.Session(graph=graph, config=v1.ConfigProto(device_count={"GPU": 0})) as session:
            for name, dtype in dtypes.items():
                try:
                    session.run(reads[dtype], {key: [name]})
                except tf.errors.InvalidArgumentError as error:
                    # A v1 optimizer saves each part's slot as a lone slice of a larger tensor.
                    if "sufficient slices" not in error.message:
                        raise
    except _DAMAGE as error:
        return f"its data cannot be read ({_brief(error)})"
    return None


def _brief(error: Exception) -> str:
    """The cause in an error's message, without the traceback of the op."""
    message = getattr(error, "message", str(error)).split("Original stack trace")[0]
    lines = [line.strip() for line in message.split(os.linesep)]
    causes = [line for line in lines if line and not line.startswith("[[")]
    return causes[-1][:300] if causes else type(error).__name__
