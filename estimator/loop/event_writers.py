"""Keeps one event file open for each folder of the models that were used last.

A live TensorBoard follows only the newest file in a folder, so all hooks share one writer, and it
stays open between calls. Each writer has a thread, so those of older models are closed.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

from tensorflow.compat import v1

from .. import storage
from .._tf.event_files import close_writer, reclaim_writer, release_writer

_RECENT_MODELS = 2

_folders: dict[str, set[str]] = {}  # The folders with writers, by model. The latest model is last.
_training: list[str] = []  # The models that are being trained.
_lock = threading.Lock()


def summary_writer(directory: str, model_dir: str | None = None) -> v1.summary.FileWriter:
    """The writer that all hooks share for a folder; a new one if its file has been deleted.

    Args:
        directory: The folder of the event file.
        model_dir: The folder of the model that it belongs to, if that is another.
    """
    _note_use(directory, model_dir or directory)
    if reclaim_writer(directory):
        writer = storage.shared_summary_writer(directory)
        writer.flush()  # This waits until the writer's thread has created the file.
        if any("tfevents" in name for name in storage.list_names(directory)):
            return writer
        close_writer(directory)
    # A file is named after the second in which it begins, and would replace one of that name.
    names = storage.list_names(directory)
    while any(f"tfevents.{int(time.time())}." in name for name in names):
        time.sleep(0.05)
    writer = storage.shared_summary_writer(directory)
    writer.flush()
    return writer


@contextlib.contextmanager
def kept_open(model_dir: str) -> Iterator[None]:
    """Within this, the writers of a model stay open, however many other models are used."""
    _training.append(model_dir)
    try:
        yield
    finally:
        _training.remove(model_dir)


def _note_use(directory: str, model_dir: str) -> None:
    """Makes a model the latest, and releases the writers of those that are no longer recent."""
    with _lock:
        _folders[model_dir] = _folders.pop(model_dir, set()) | {directory}
        old = [model for model in list(_folders)[:-_RECENT_MODELS] if model not in _training]
        unused = set().union(*map(_folders.pop, old)).difference(*_folders.values())
    for folder in unused:
        release_writer(folder)
