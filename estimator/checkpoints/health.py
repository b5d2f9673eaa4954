"""Tells a damaged checkpoint from a sound one.

A check returns the damage as a phrase, such as "a data file is too short", or else None. It reports
damage only on proof, since the caller may fall back to older weights. If the storage fails, a check
waits for it to return, and in the end raises.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator

import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from .._tf.saving import CheckpointReader
from ..paths import is_remote, readable, without_file_scheme
from . import files, index

# `verify` holds about this much of a checkpoint in memory at once.
_BATCH_BYTES = 2**28


def is_single_file(prefix: str) -> bool:
    """Whether a checkpoint has the format from before TensorFlow 0.12, which has no index."""
    found = storage.stat(prefix)
    return found is not None and not found.is_directory


def quick_check(prefix: str) -> str | None:
    """Checks the index, and compares it with the sizes of the data files. It reads no weights."""
    return _confirmed(_find_damage_to_layout, prefix)


def verify(prefix: str) -> str | None:
    """Does the `quick_check`, and then compares every tensor with its checksum."""
    return quick_check(prefix) or _confirmed(_find_damage_to_data, prefix)


def was_modified_after_saving(prefix: str) -> bool:
    """Whether a local checkpoint has a data file that is newer than its index."""
    if is_remote(prefix):
        return False
    paths = files.tensor_files(without_file_scheme(prefix))
    times = [os.stat(path).st_mtime_ns for path in paths]
    return any(time > times[0] for time in times[1:])


def open_reader(prefix: str) -> CheckpointReader:
    """TensorFlow's reader for a checkpoint, checked to have found all of its tensors."""
    contents = files.read_index(prefix)

    def attempt() -> CheckpointReader:
        try:
            reader = v1.train.NewCheckpointReader(readable(prefix))
        except tf.errors.OpError as error:
            # The reader does not keep an error's type. The index is sound, so a request failed.
            if is_remote(prefix) and contents and files.exists(prefix):
                raise tf.errors.UnavailableError(None, None, error.message) from error
            raise
        # When a read of the index fails, the reader leaves out the remaining tensors in silence.
        if contents and len(reader.get_variable_to_shape_map()) < len(contents.tensors):
            raise tf.errors.UnavailableError(None, None, "Only a part of the index was read.")
        return reader

    return storage.retry(attempt, prefix)


def _confirmed(find_damage: Callable[[str], str | None], prefix: str) -> str | None:
    """Damage counts when it is found twice, because one garbled read can look the same."""
    return find_damage(prefix) and find_damage(prefix)


def _find_damage_to_layout(prefix: str) -> str | None:
    table = storage.read(f"{prefix}.index")
    if table is None:
        return None if is_single_file(prefix) else "its .index file is missing"
    try:
        contents = index.parse(table)
    except index.DamagedIndex as error:
        return f"its index cannot be read ({error})"
    if contents is None:
        return None
    for shard, size in contents.shard_sizes().items():
        found = storage.stat(files.data_file(prefix, shard, contents.shards))
        if found is None:
            return "a data file is missing"
        if found.length < size:
            return "a data file is too short"
    return None


def _find_damage_to_data(prefix: str) -> str | None:
    contents = files.read_index(prefix)
    if contents is None:
        return _find_damage_to_layout(prefix)
    try:
        with _local_copy(prefix, contents) as copy:
            _read_every_tensor(copy, contents)
    except (tf.errors.DataLossError, tf.errors.OutOfRangeError) as error:
        return f"its data cannot be read ({storage.cause_of(error)})"
    except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError):
        # A trainer may have deleted the checkpoint in the meantime.
        return _find_damage_to_layout(prefix)
    return None


@contextlib.contextmanager
def _local_copy(prefix: str, contents: index.Index) -> Iterator[str]:
    """Yields the prefix of a downloaded copy, or `prefix` if it is local or too large for that.

    TensorFlow opens a data file anew for each large tensor, and each time it fetches far more of
    a remote file than it needs. A download fetches each byte once.
    """
    size = sum(contents.shard_sizes().values())
    if not is_remote(prefix) or 2 * size > shutil.disk_usage(tempfile.gettempdir()).free:
        yield prefix
        return
    with tempfile.TemporaryDirectory(prefix="estimator-verify-") as folder:
        copy = os.path.join(folder, "copy")
        for path in files.tensor_files(prefix):
            storage.copy(path, copy + path.removeprefix(prefix))
        yield copy


def _read_every_tensor(prefix: str, contents: index.Index) -> None:
    """Has TensorFlow read each stored tensor or slice, which raises if its checksum is wrong."""
    with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
        reads = []
        for batch in _batches(contents):
            names, specs, dtypes = zip(*batch, strict=True)
            tensors = tf.raw_ops.RestoreV2(
                prefix=readable(prefix), tensor_names=names, shape_and_slices=specs, dtypes=dtypes
            )
            reads.append(tensors[0].op)
    with v1.Session(graph=graph, config=v1.ConfigProto(device_count={"GPU": 0})) as session:
        for read in reads:
            storage.retry(functools.partial(session.run, read), prefix)


def _batches(contents: index.Index) -> Iterator[list[tuple[str, str, int]]]:
    """Groups the name, slice and dtype of each stored part, in the order of the data files."""
    by_position = sorted(contents.tensors.items(), key=lambda i: (i[1].shard_id, i[1].offset))
    batch, batch_bytes = [], 0
    for name, entry in by_position:
        for spec in index.slice_specs(entry):
            batch.append((name, spec, entry.dtype))
            # The entry of a partitioned tensor has no size, so each slice ends its batch.
            batch_bytes += _BATCH_BYTES if spec else entry.size
            if batch_bytes >= _BATCH_BYTES:
                yield batch
                batch, batch_bytes = [], 0
    if batch:
        yield batch
