"""The files that make up a checkpoint. Nothing here takes a path for a glob pattern."""

import os
import re
from collections.abc import Iterable

from .. import storage
from . import index

STATE_FILE = "checkpoint"

_PART_NAME = re.compile(r"(?P<checkpoint>.+?)(\.input-\d+-of-\d+)?\.(index|meta|data-\d+-of-\d+)")
# An input position has the format of a checkpoint, under our name or under that of 2.15.
_INPUT_POSITION_NAME = re.compile(r".*\.input-\d+-of-\d+|input(_[a-z]+_\d+)?\.ckpt-\d+")


def step_of(prefix: str) -> int:
    """The step at the end of a checkpoint's name, or -1 if it has none."""
    _, dash, step = prefix.rpartition("-")
    return int(step) if dash and step.isdecimal() else -1


def exists(prefix: str) -> bool:
    """Whether a checkpoint has an index, which is the file that TensorFlow writes last."""
    return storage.exists(f"{prefix}.index")


def read_index(prefix: str) -> index.Index | None:
    """A checkpoint's index, or None if that is missing, damaged or compressed."""
    try:
        return index.parse(storage.read(f"{prefix}.index") or b"")
    except index.DamagedIndex:
        return None


def data_file(prefix: str, shard: int, shards: int) -> str:
    """The path of one of a checkpoint's data files."""
    return f"{prefix}.data-{shard:05d}-of-{shards:05d}"


def tensor_files(prefix: str) -> list[str]:
    """The index of a sound checkpoint and the data files that it refers to, with no listing."""
    contents = read_index(prefix)
    if contents is None:
        return []
    data = [data_file(prefix, shard, contents.shards) for shard in contents.shard_sizes()]
    return [f"{prefix}.index", *data]


def parts_by_prefix(directory: str) -> dict[str, list[str]]:
    """The files of every checkpoint in a folder, with its input positions, from one listing."""
    found: dict[str, list[str]] = {}
    for name in storage.list_names(directory):
        if part := _PART_NAME.fullmatch(name):
            prefix = os.path.join(directory, part["checkpoint"])
            found.setdefault(prefix, []).append(os.path.join(directory, name))
    return found


def parts(prefix: str) -> list[str]:
    """The files of one checkpoint, with its input positions. This lists the whole folder."""
    directory, name = os.path.split(prefix)
    return parts_by_prefix(directory).get(os.path.join(directory, name), [])


def on_disk(directory: str) -> list[str]:
    """The numbered checkpoints that have an index in a folder, committed or not, oldest first."""
    indexes = (name for name in storage.list_names(directory) if name.endswith(".index"))
    names = (name.removesuffix(".index") for name in indexes)
    weights = (n for n in names if step_of(n) >= 0 and not _INPUT_POSITION_NAME.fullmatch(n))
    return sorted((os.path.join(directory, name) for name in weights), key=step_of)


def remove(prefix: str) -> None:
    """Deletes a checkpoint."""
    remove_parts(parts(prefix))


def remove_parts(paths: Iterable[str]) -> None:
    """Deletes a checkpoint's files. The index goes first, so what is left never looks whole."""
    for path in sorted(paths, key=lambda path: (not path.endswith(".index"), len(path))):
        storage.remove(path)
