"""Private names behind the cache of event file writers, which has no public way to drop one."""

import threading
import weakref

from tensorflow.compat import v1
from tensorflow.python.summary.writer.event_file_writer import EventFileWriter

_Cache = v1.summary.FileWriterCache

# The writers that `release_writer` has dropped and that something still holds, by folder.
_released: weakref.WeakValueDictionary[str, v1.summary.FileWriter] = weakref.WeakValueDictionary()


def close_writer(directory: str) -> None:
    """Closes one folder's cached writer. The public `clear` closes those of every folder."""
    with _Cache._lock:
        if writer := _Cache._cache.pop(directory, None):
            writer.close()


def release_writer(directory: str) -> None:
    """Drops a folder's writer from the cache. It is closed once no hook holds it any more."""
    with _Cache._lock:
        if writer := _Cache._cache.pop(directory, None):
            _released[directory] = writer
            weakref.finalize(writer, _close, writer.event_writer)


def reclaim_writer(directory: str) -> bool:
    """Puts a released writer back if it is still open. Returns whether the folder has a writer."""
    with _Cache._lock:
        if (writer := _released.pop(directory, None)) and not writer._closed:
            _Cache._cache.setdefault(directory, writer)
        return directory in _Cache._cache


def _close(writer: EventFileWriter) -> None:
    # The garbage collector calls this on any thread, and a thread cannot wait for its own end.
    if threading.current_thread() is not writer._worker:
        writer.close()
