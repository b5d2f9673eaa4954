"""The folder of exports, in which each version is named by the time at which it was made.

A version is written as `temp-VERSION`, and becomes `VERSION` when it is whole.
"""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterator

import tensorflow as tf

from .. import storage
from ..paths import is_remote

# A folder is a SavedModel once it has one of these.
_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_DRAFT_PREFIX = "temp-"
_VERSION = re.compile(r"[0-9]{10}")
_DAY_SECS = 24 * 3600


@contextlib.contextmanager
def new_version(base: str) -> Iterator[tuple[str, str]]:
    """Yields a folder to write an export in, and the path that it gets if the block succeeds.

    For a remote `base`, the folder is a local one, whose files are then uploaded. TensorFlow's
    SavedModel builder makes dozens of requests, and could not go on after one that failed.
    """
    _remove_abandoned_drafts(base)
    version = _next_version(base)
    draft, final = _draft_of(base, version), os.path.join(base, version)
    try:
        if is_remote(base):
            storage.make_folder(draft)  # This keeps other exporters from taking the same version.
            with tempfile.TemporaryDirectory(prefix="estimator-export-") as local_draft:
                yield local_draft, final
                storage.upload_folder(local_draft, draft)
        else:
            yield draft, final
        storage.publish_folder(draft, final, _GRAPH_FILES)
    except storage.StorageOutageError:
        raise  # Cleaning up would only wait out the same outage. A later export does it.
    except BaseException:
        with contextlib.suppress(tf.errors.OpError):  # The first error is the one to report.
            _remove_draft(base, version)
        raise


def published_versions(base: str) -> list[str]:
    """The paths of the versions in `base`, oldest first, less any that are still arriving."""
    names = storage.list_names(base)
    return [
        os.path.join(base, name)
        for name in sorted(filter(_VERSION.fullmatch, names))
        if not (_DRAFT_PREFIX + name in names and _is_half_published(base, name))
    ]


def newest_export(base: str) -> str | None:
    """The path of the newest whole SavedModel among the versions in `base`, if there is one."""
    return next(filter(_has_graph, reversed(published_versions(base))), None)


def keep_newest(base: str, count: int) -> None:
    """Deletes all but the newest `count` versions in `base`."""
    for path in published_versions(base)[:-count]:
        storage.remove_folder(path, _GRAPH_FILES)


def _has_graph(folder: str) -> bool:
    return any(storage.exists(os.path.join(folder, name)) for name in _GRAPH_FILES)


def _draft_of(base: str, version: str) -> str:
    return os.path.join(base, _DRAFT_PREFIX + version)


def _is_half_published(base: str, version: str) -> bool:
    return storage.is_half_published(_draft_of(base, version), os.path.join(base, version))


def _next_version(base: str) -> str:
    """The time in seconds, raised if need be above the versions that were just made."""
    now = int(time.time())
    names = (name.removeprefix(_DRAFT_PREFIX) for name in storage.list_names(base))
    taken = [int(name) for name in names if name.isdecimal() and int(name) < now + _DAY_SECS]
    return str(max([now, *(version + 1 for version in taken)]))


def _remove_abandoned_drafts(base: str) -> None:
    """Deletes drafts that are so old that their exporter must have been killed."""
    for name in storage.list_names(base):
        version = name.removeprefix(_DRAFT_PREFIX)
        is_draft = version != name and _VERSION.fullmatch(version)
        if is_draft and int(version) < time.time() - _DAY_SECS:
            _remove_draft(base, version)


def _remove_draft(base: str, version: str) -> None:
    """Deletes a draft, and the part of it that has already been moved to its final place."""
    final = os.path.join(base, version)
    if _is_half_published(base, version) and not _has_graph(final):
        storage.remove_folder(final)
    storage.remove_folder(_draft_of(base, version))
