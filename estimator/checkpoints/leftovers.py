"""Cleans up after a save that failed or was killed.

Such a save leaves drafts, which are files under temporary names, and the file `checkpoint.pending`,
which names the checkpoints that it was creating and deleting. A draft looks the same while its
writer is alive, so only the process that writes under a name may clean up that name.
"""

import os
import re
from collections.abc import Callable, Iterable

from .. import storage
from . import files
from .state import UnreadableState, read_state, write_state

_PENDING_FILE = "checkpoint.pending"

# TensorFlow writes each file of a checkpoint under a temporary name. A sharded saver first writes
# all shards into a folder or, on S3, into files whose names have ".part-".
_SHARD_FILE = re.compile(r"part-\d+-of-\d+\.(index|data-\d+-of-\d+)(\.tempstate\d+)?")
_DRAFT_FILE = re.compile(
    r".*\.(index|data-\d+-of-\d+)\.tempstate\d+"
    rf"|.*\.{_SHARD_FILE.pattern}"
    r"|(checkpoint(\.pending)?|graph\.pbtxt|.*\.meta)\.tmp[0-9a-f]{32}"
)
_SHARD_FOLDER = re.compile(r".*-\d+_temp(_[0-9a-f]{32})?")


def mark_pending(directory: str, prefixes: Iterable[str]) -> None:
    """Records that these checkpoints should exist only if the `checkpoint` file lists them."""
    names = "\n".join(map(os.path.basename, prefixes))
    storage.write_atomically(os.path.join(directory, _PENDING_FILE), names.encode(), durable=False)


def unmark_pending(directory: str) -> None:
    """Records that a save has finished."""
    storage.remove(os.path.join(directory, _PENDING_FILE))


def clear_leftovers(save_path: str, in_use: str | None) -> None:
    """Deletes what an interrupted save left behind.

    Args:
        save_path: The prefix of the caller's checkpoints without the step, like `model/model.ckpt`.
        in_use: The checkpoint that the caller's weights came from. It stays in any case.
    """
    directory, series = os.path.split(save_path)
    try:
        committed = read_state(directory)
    except UnreadableState:
        pass  # We cannot tell which checkpoints were committed, so we delete none.
    else:
        if committed and not storage.exists(os.path.join(directory, files.STATE_FILE)):
            # The list came from a draft of the `checkpoint` file, which is about to be deleted.
            write_state(directory, committed)
        _remove_uncommitted(directory, committed, in_use)
    own_names = (f"{series}-", f"{files.STATE_FILE}.", "graph.pbtxt.")
    remove_drafts(directory, lambda name: name.startswith(own_names))


def remove_drafts_of(prefix: str) -> None:
    """Deletes the drafts of one checkpoint's tensors, but not those of its input positions."""
    directory, checkpoint = os.path.split(prefix)
    own_names = tuple(checkpoint + ending for ending in (".index", ".data-", ".part-", "_temp"))
    remove_drafts(directory, lambda name: name.startswith(own_names))


def remove_drafts(directory: str, is_mine: Callable[[str], bool]) -> None:
    """Deletes the drafts in a folder whose names `is_mine` accepts."""
    for name in filter(is_mine, storage.list_names(directory)):
        path = os.path.join(directory, name)
        if _DRAFT_FILE.fullmatch(name):
            storage.remove(path)
        elif _SHARD_FOLDER.fullmatch(name) and _holds_only_shards(path):
            storage.remove_folder(path)


def _holds_only_shards(folder: str) -> bool:
    """Whether a folder is TensorFlow's, and not one of the user's with a similar name."""
    if not storage.is_folder(folder):
        return False
    names = storage.list_names(folder)
    return all(map(_SHARD_FILE.fullmatch, names)) if names else ".ckpt-" in os.path.basename(folder)


def _remove_uncommitted(directory: str, committed: list[str], in_use: str | None) -> None:
    pending = storage.read(os.path.join(directory, _PENDING_FILE))
    if pending is None:
        return
    needed = {os.path.basename(prefix) for prefix in (*committed, in_use or "")}
    unneeded = set(pending.decode(errors="replace").splitlines()) - needed
    for prefix, parts in files.parts_by_prefix(directory).items():
        # If nothing is committed, a checkpoint that has its index may be the only good one.
        may_be_the_only_one = not committed and f"{prefix}.index" in parts
        if os.path.basename(prefix) in unneeded and not may_be_the_only_one:
            files.remove_parts(parts)
    unmark_pending(directory)
