"""Publishes and deletes whole folders, such that no reader takes half of one for the whole.

A local disk renames a folder in one step. A bucket has no folders: it moves or deletes the files
one by one. There, each kind of folder has a marker, a file that its readers cannot do without, such
as `saved_model.pb`. The marker arrives last and leaves first.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

import tensorflow as tf

from ..paths import is_remote, scheme_of, without_file_scheme
from . import operations
from .retries import retry

_MOUNT_TABLE = Path("/proc/self/mounts")


def publish_folder(draft: str, final: str, markers: Collection[str]) -> None:
    """Moves the finished folder `draft` to `final`, which must not hold anything yet.

    Args:
        draft: The folder to move.
        final: Its new name.
        markers: The names of the files whose presence tells a reader that the folder is whole.
    """
    if not is_remote(draft):
        operations.sync(os.path.join(draft, name) for name in _files_below(draft))
    if _renames_folders_atomically(draft):
        retry(lambda: tf.io.gfile.rename(draft, final), final)
        return
    names = sorted(_files_below(draft), key=lambda name: name in markers)
    _make_parents(final, names)
    for name in names:
        operations.rename(os.path.join(draft, name), os.path.join(final, name))
    remove_folder(draft)


def is_half_published(draft: str, final: str) -> bool:
    """Whether some file is still on its way from `draft` to `final`, or never got there."""
    return not set(_files_below(draft)) <= set(_files_below(final))


def upload_folder(source: str, target: str) -> None:
    """Copies the files below `source` to the same places below `target`."""
    names = list(_files_below(source))
    _make_parents(target, names)
    for name in names:
        operations.copy(os.path.join(source, name), os.path.join(target, name))


def remove_folder(folder: str, markers: Collection[str] = ()) -> None:
    """Deletes a folder, if it exists, beginning with the files named in `markers`."""

    def attempt() -> None:
        try:
            tf.io.gfile.rmtree(folder)
        except tf.errors.NotFoundError as error:
            if is_remote(folder) and operations.list_names(folder):
                # `gs://` reports a failed request as a missing folder.
                raise tf.errors.UnavailableError(None, None, error.message) from error

    for name in markers:
        operations.remove(os.path.join(folder, name))
    retry(attempt, folder)


def _files_below(folder: str) -> Iterator[str]:
    """The files at any depth, relative to `folder`. `gfile.walk` would skip over failures."""
    for name in operations.list_names(folder):
        path = os.path.join(folder, name)
        if operations.is_folder(path):
            yield from (os.path.join(name, inner) for inner in _files_below(path))
        else:
            yield name


def _make_parents(folder: str, names: list[str]) -> None:
    for parent in sorted({os.path.dirname(os.path.join(folder, name)) for name in names}):
        operations.make_folder(parent)


def _renames_folders_atomically(path: str) -> bool:
    if is_remote(path):
        return scheme_of(path) in ("hdfs", "viewfs")
    # Buckets are mounted through FUSE. So is the disk of a rootless container, as an overlay.
    kind = _file_system_type(Path(without_file_scheme(path)).resolve())
    return kind.partition(".")[0] != "fuse" or "overlay" in kind


def _file_system_type(path: Path) -> str:
    """The type of the mount that holds `path`, or "" on a system that does not list its mounts."""
    table = os.fsdecode(_MOUNT_TABLE.read_bytes()) if _MOUNT_TABLE.exists() else ""
    rows = (line.split(" ") for line in table.splitlines())
    types = {Path(point.replace(r"\040", " ")): kind for _, point, kind, *_ in rows}
    return next((types[folder] for folder in (path, *path.parents) if folder in types), "")
