"""Operations on single files. Each one retries while the file system fails."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import tensorflow as tf

from .._tf.file_system import get_children
from ..paths import is_remote, scheme_of, without_file_scheme
from .retries import retry

T = TypeVar("T")

gfile = tf.io.gfile

# The name under which `write_atomically`, like TensorFlow, writes a file before it renames it.
DRAFT_NAME = re.compile(r"(?P<final>.+)\.tmp[0-9a-f]{32}")

_CHUNK_BYTES = 2**20
_TENSORFLOW_IO_SCHEMES = ("s3", "hdfs", "viewfs", "har", "az", "oss")


class FileStatistics(Protocol):
    """What `tf.io.gfile.stat` returns."""

    length: int
    mtime_nsec: int
    is_directory: bool


def check_scheme(path: str) -> None:
    """Raises `tf.errors.UnimplementedError` unless TensorFlow has a file system for `path`."""
    scheme = scheme_of(path)
    if not is_remote(path) or scheme in gfile.get_registered_schemes():
        return
    if scheme in _TENSORFLOW_IO_SCHEMES:
        advice = (
            "That one comes from the package tensorflow-io, which does not load from TensorFlow "
            "2.18 on. Mount the store as a folder and give that folder's path, or train in a "
            "local folder and copy it. On TensorFlow 2.16 or 2.17, you can also "
            "`import tensorflow_io` first."
        )
    else:
        known = sorted(filter(None, gfile.get_registered_schemes()))
        advice = f"Give a plain path, or a URL with one of the schemes {known}."
    message = (
        f"Cannot use {path!r}, because TensorFlow {tf.__version__} has no file system for "
        f"{scheme}://. {advice}"
    )
    raise tf.errors.UnimplementedError(None, None, message)


def _unless_missing(action: Callable[[], T], path: str) -> T | None:
    """Returns `action()`, or None if `path` does not exist."""

    def attempt() -> T | None:
        try:
            return action()
        except tf.errors.NotFoundError:
            return None
        except tf.errors.FailedPreconditionError:
            if is_remote(path):
                raise
            return None  # The path leads through a file, or to a folder in place of a file.

    check_scheme(path)
    return retry(attempt, path)


def stat(path: str) -> FileStatistics | None:
    """The size, age and kind of a file or folder, or None if it does not exist."""
    return _unless_missing(lambda: gfile.stat(path), path)


def exists(path: str) -> bool:
    """Whether there is a file or folder at `path`."""
    return bool(_unless_missing(lambda: gfile.exists(path), path))


def is_folder(path: str) -> bool:
    """Whether there is a folder at `path`."""
    found = stat(path)
    return found is not None and found.is_directory


def list_names(folder: str) -> list[str]:
    """The names of the files and folders in `folder`. A missing folder has none."""
    names = _unless_missing(lambda: get_children(folder or "."), folder)
    return [name.rstrip("/") for name in names or []]


def read(path: str) -> bytes | None:
    """The content of a file, or None if it does not exist."""
    return _unless_missing(lambda: _read_once(path), path)


def _read_once(path: str) -> bytes:
    # `read()` without a count would first ask for the size. That costs a request, and the answer
    # may be about an earlier version of the file.
    with gfile.GFile(path, "rb") as file:
        chunks = [file.read(_CHUNK_BYTES)]
        while len(chunks[-1]) == _CHUNK_BYTES:
            chunks.append(file.read(_CHUNK_BYTES))
    return b"".join(chunks)


def read_json(path: str) -> dict[str, Any] | None:
    """The JSON object in a file. None if the file is missing or, with a warning, damaged."""
    content = read(path)
    if content is None:
        return None
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(content), dict):
            return value
    tf.get_logger().warning("Ignoring %s, which should hold a JSON object but does not.", path)
    return None


def make_folder(path: str) -> None:
    """Creates a folder and its parents, unless they exist."""
    check_scheme(path)
    retry(lambda: gfile.makedirs(path or "."), path)


def remove(path: str) -> None:
    """Deletes a file, if it exists."""
    _unless_missing(lambda: gfile.remove(path), path)


def copy(source: str, target: str) -> None:
    """Copies a file, over `target` if that exists."""
    remote_side = source if is_remote(source) else target
    retry(lambda: gfile.copy(source, target, overwrite=True), remote_side)


def rename(source: str, target: str) -> None:
    """Renames a file, over `target` if that exists."""
    try:
        retry(lambda: gfile.rename(source, target, overwrite=True), target)
    except tf.errors.NotFoundError:
        # An earlier attempt may have worked, though its answer never arrived. `exists` would not
        # show that the source is gone, because the `gs://` client remembers files for a while.
        folder, name = os.path.split(source)
        if name in list_names(folder) or not exists(target):
            raise


def write_atomically(path: str, content: bytes, *, durable: bool = True) -> None:
    """Writes a file under a temporary name and then renames it, so that no reader sees a part.

    HDFS deletes the old file before it renames the new one. For that moment, a reader finds only
    the draft, whose name matches `DRAFT_NAME`.

    Args:
        path: The file to create or replace.
        content: Its new content.
        durable: Whether the content must be on the disk before the rename, to outlast a power cut.
    """
    draft = f"{path}.tmp{uuid.uuid4().hex}"

    def write() -> None:
        with gfile.GFile(draft, "wb") as file:
            file.write(content)

    try:
        retry(write, path)
        if durable:
            sync([draft])
    except Exception:
        with contextlib.suppress(tf.errors.OpError):  # The first error is the one to report.
            gfile.remove(draft)
        raise
    # If this fails, the draft stays, since it may by then be the only copy.
    rename(draft, path)


def sync(paths: Iterable[str]) -> None:
    """Waits until local files are on the disk. A remote store promises that on closing a file."""
    for path in paths:
        if not is_remote(path):
            mode = os.O_RDWR if os.name == "nt" else os.O_RDONLY
            descriptor = os.open(without_file_scheme(path), mode)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
