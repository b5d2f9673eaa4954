"""Writes the tensors of a checkpoint so that they outlast a failing store and a power cut."""

from tensorflow.compat import v1

from .. import storage
from .._tf.saving import write_tensors
from ..paths import is_remote, readable
from . import files, leftovers


def write_durably(
    saver: v1.train.Saver, session: v1.Session, prefix: str, *, on_this_thread: bool = False
) -> None:
    """Writes a saver's tensors, with retries, and waits until they are on the disk.

    Args:
        saver: Its tensors are written.
        session: It has their values.
        prefix: The checkpoint to write.
        on_this_thread: Whether to leave the session's own threads free for training.
    """
    options = v1.RunOptions(inter_op_thread_pool=-1) if on_this_thread else None
    attempts = 0

    def write() -> None:
        nonlocal attempts
        attempts += 1
        write_tensors(saver, session, readable(prefix), options)

    storage.retry(write, prefix)
    if attempts > 1:
        leftovers.remove_drafts_of(prefix)
    if is_remote(prefix):
        # A sharded saver deletes this folder itself, but ignores a failure to do so.
        storage.remove_folder(f"{prefix}_temp")
    else:
        storage.sync(files.tensor_files(prefix))
