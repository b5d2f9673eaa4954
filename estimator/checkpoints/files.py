"""The files of a model folder: checkpoints, and the `checkpoint` file that lists them.

A checkpoint is known by its prefix, such as `model/model.ckpt-100`. Nothing here globs.
"""

import contextlib
import os
import re
import uuid
from collections.abc import Iterable, Sequence

import tensorflow as tf
from google.protobuf import text_format

from .._tf.saving import CheckpointState
from ..paths import is_local

gfile = tf.io.gfile

STATE_FILE = "checkpoint"

_PART = re.compile(r"(\.input-\d+-of-\d+)?\.(index|meta|data-\d+-of-\d+)")
_WEIGHTS_INDEX = re.compile(r"(?!input(_[a-z]+_\d+)?\.ckpt-)(?!.*\.input-\d+-of-).*-\d+\.index")


class UnreadableState(ValueError):
    """A `checkpoint` file exists, but names no checkpoint."""


def names_in(directory: str) -> list[str]:
    try:
        return [name.rstrip("/") for name in gfile.listdir(directory or ".")]
    except tf.errors.NotFoundError:
        return []


def step_of(prefix: str) -> int:
    """The step in a checkpoint's name, or -1 when it has none."""
    found = re.search(r"-(\d+)$", prefix)
    return int(found[1]) if found else -1


def same(one: str, other: str) -> bool:
    """Whether two paths name one place."""
    if is_local(one) and is_local(other):
        return os.path.realpath(one) == os.path.realpath(other)
    return one.rstrip("/") == other.rstrip("/")


def exists(prefix: str) -> bool:
    return gfile.exists(f"{prefix}.index")


def parts(prefix: str) -> list[str]:
    """The files of one checkpoint, with its input positions."""
    directory, base = os.path.split(prefix)
    return [
        os.path.join(directory, name)
        for name in names_in(directory)
        if name.startswith(base) and _PART.fullmatch(name, len(base))
    ]


def on_disk(directory: str) -> list[str]:
    """The checkpoints that have an index in `directory`, listed or not, oldest first."""
    indexes = filter(_WEIGHTS_INDEX.fullmatch, names_in(directory))
    prefixes = (os.path.join(directory, name.removesuffix(".index")) for name in indexes)
    return sorted(prefixes, key=step_of)


def remove(prefix: str) -> None:
    """Deletes a checkpoint. The index goes first, so what is left never looks whole."""
    for path in sorted(parts(prefix), key=lambda path: path != f"{prefix}.index"):
        with contextlib.suppress(tf.errors.NotFoundError):
            gfile.remove(path)


def read_state(directory: str) -> list[str]:
    """The checkpoints that the `checkpoint` file lists, the current one last. No file, none."""
    path = os.path.join(directory, STATE_FILE)
    if not gfile.exists(path) or gfile.isdir(path):
        return []
    with gfile.GFile(path, "rb") as file:
        content = file.read()
    try:
        state = text_format.Merge(content.decode(), CheckpointState())
    except (text_format.ParseError, UnicodeError) as error:
        raise UnreadableState(f"{path} cannot be parsed ({error})") from None
    current = state.model_checkpoint_path
    if not current:
        raise UnreadableState(f"{path} names no checkpoint")
    others = [entry for entry in state.all_model_checkpoint_paths if entry != current]
    return [_locate(directory, entry) for entry in (*others, current)]


def _locate(directory: str, entry: str) -> str:
    """Finds an entry's files, even if it is an absolute path and the folder has since moved."""
    if is_local(entry) and not os.path.isabs(entry):
        return os.path.join(directory, entry)
    beside = os.path.join(directory, os.path.basename(entry))
    return beside if exists(beside) and not exists(entry) else entry


def write_state(directory: str, prefixes: Sequence[str]) -> None:
    """Makes the last of `prefixes` the current checkpoint."""

    def entry(prefix: str) -> str:
        if same(os.path.dirname(prefix), directory):
            return os.path.basename(prefix)
        return os.path.abspath(prefix) if is_local(prefix) else prefix

    entries = list(dict.fromkeys(map(entry, reversed(prefixes))))[::-1]
    state = CheckpointState(model_checkpoint_path=entries[-1], all_model_checkpoint_paths=entries)
    write_whole(os.path.join(directory, STATE_FILE), text_format.MessageToString(state).encode())


def write_whole(path: str, content: bytes, *, durable: bool = True) -> None:
    """Replaces a file in one move, so that a reader sees the old content or the new."""
    draft = f"{path}.tmp{uuid.uuid4().hex}"
    try:
        with gfile.GFile(draft, "wb") as file:
            file.write(content)
        if durable:
            sync([draft])
        gfile.rename(draft, path, overwrite=True)
    finally:
        if gfile.exists(draft):
            gfile.remove(draft)


def sync(paths: Iterable[str]) -> None:
    """Waits until local files are on the disk. Remote stores promise that on closing."""
    for path in filter(is_local, paths):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
