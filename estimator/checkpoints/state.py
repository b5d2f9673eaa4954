"""The `checkpoint` file, which lists a folder's committed checkpoints and names the current one."""

import functools
import ntpath
import os
from collections.abc import Sequence

from google.protobuf import text_format

from .. import storage
from .._tf.saving import CheckpointState
from ..paths import is_local, is_remote, same_place, scheme_of
from . import files


class UnreadableState(ValueError):
    """A `checkpoint` file exists, but names no checkpoint."""


def read_state(directory: str) -> list[str]:
    """The checkpoints that the `checkpoint` file lists, the current one last.

    The list is empty if there is no such file.

    Raises:
        UnreadableState: If the file is damaged.
    """
    path = os.path.join(directory, files.STATE_FILE)
    try:
        entries = _read_entries(path)
    except UnreadableState:
        # A read that was cut short looks like damage, so it counts only when it happens twice.
        entries = _read_entries(path)
    if not entries:
        entries = _read_during_replacement(directory)
    is_here = functools.cache(lambda folder: same_place(folder, directory))
    return [
        entry
        if _is_absolute(entry) and is_here(os.path.dirname(entry))
        else _locate(directory, entry)
        for entry in entries
    ]


def write_state(directory: str, prefixes: Sequence[str]) -> None:
    """Lists `prefixes` in the `checkpoint` file, with the last as the current checkpoint.

    Those in `directory` are listed by name alone, so that the folder can be moved.
    """
    is_here = functools.cache(lambda folder: same_place(folder, directory))
    entries = []
    for prefix in prefixes:
        folder, name = split(prefix)
        if is_here(folder):
            entries.append(name)
        else:
            entries.append(os.path.abspath(prefix) if is_local(prefix) else prefix)
    state = CheckpointState(model_checkpoint_path=entries[-1], all_model_checkpoint_paths=entries)
    storage.write_atomically(os.path.join(directory, files.STATE_FILE), str(state).encode())


# Every save splits the prefix of every kept checkpoint, and a run may keep thousands.
split = functools.lru_cache(maxsize=2**16)(os.path.split)


def _read_entries(path: str) -> list[str]:
    content = storage.read(path)
    if content is None:
        return []
    try:
        state = text_format.Merge(content.decode("utf-8-sig"), CheckpointState())
    except (text_format.ParseError, UnicodeError) as error:
        raise UnreadableState(f"{path} cannot be parsed ({error})") from None
    current = state.model_checkpoint_path
    if not current:
        raise UnreadableState(f"{path} names no checkpoint")
    return [*(entry for entry in state.all_model_checkpoint_paths if entry != current), current]


def _read_during_replacement(directory: str) -> list[str]:
    """Looks for a `checkpoint` file that is missing only because it is being replaced.

    HDFS and some mounts delete the old file before they rename its draft. A writer that is killed
    in between leaves only the draft. Taking that for a new folder would restart from step 0.
    """
    names = storage.list_names(directory)
    drafts = [
        name
        for name in names
        if (draft := storage.DRAFT_NAME.fullmatch(name)) and draft["final"] == files.STATE_FILE
    ]
    found = []
    for name in drafts:
        try:
            found.append(_read_entries(os.path.join(directory, name)))
        except UnreadableState:
            continue  # This draft was never finished, so it has replaced nothing.
    may_have_appeared = drafts or files.STATE_FILE in names
    if may_have_appeared and (entries := _read_entries(os.path.join(directory, files.STATE_FILE))):
        return entries
    return max(filter(None, found), key=lambda entries: files.step_of(entries[-1]), default=[])


def _is_absolute(entry: str) -> bool:
    return os.path.isabs(entry) or not is_local(entry)


def _locate(directory: str, entry: str) -> str:
    """Finds the checkpoint for an entry, also in a folder that was moved or copied here."""
    beside = os.path.join(directory, ntpath.basename(entry))
    if not _is_absolute(entry):
        is_from_windows = os.name != "nt" and ("\\" in entry or ntpath.splitdrive(entry)[0])
        as_written = os.path.join(directory, entry)
        return beside if is_from_windows and not files.exists(as_written) else as_written
    if not files.exists(beside):
        return entry
    # This machine may have no access to the bucket that the folder came from, so it is not asked.
    is_on_another_store = is_remote(entry) and _store_of(entry) != _store_of(directory)
    return beside if is_on_another_store or not files.exists(entry) else entry


def _store_of(path: str) -> tuple[str, str]:
    """The scheme of a URL, and its bucket or host."""
    return scheme_of(path), path.partition("://")[2].partition("/")[0]
