"""Private names behind file access."""

import traceback
from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf
from tensorflow.python.client import _pywrap_events_writer, session
from tensorflow.python.lib.io import _pywrap_file_io
from tensorflow.python.summary.writer.writer import SummaryToEventTransformer

# What the thread of a `FileWriter` writes and flushes through.
EventsWriter: TypeAlias = _pywrap_events_writer.EventsWriter


def get_children(directory: str) -> list[str]:
    """Lists a folder. `tf.io.gfile.listdir` reports any failed request as a missing folder."""
    names = _pywrap_file_io.GetChildren(tf.compat.as_bytes(directory))
    return [tf.compat.as_str_any(name) for name in names]


def came_from_a_session(error: BaseException) -> bool:
    """Whether `Session.run` raised `error`. The error itself does not record that."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals is vars(session) for frame, _ in frames)


def cached_summary_writer(
    directory: str, wrap: Callable[[EventsWriter], object]
) -> tf.compat.v1.summary.FileWriter:
    """`FileWriterCache.get`, for a writer whose thread writes through `wrap(its EventsWriter)`."""
    cache = tf.compat.v1.summary.FileWriterCache
    with cache._lock:
        is_new = directory not in cache._cache
        if is_new:
            cache._cache[directory] = tf.compat.v1.summary.FileWriter(directory)
        writer = cache._cache[directory]
        events = writer.event_writer
        if type(getattr(events, "_ev_writer", None)) is EventsWriter:
            events._ev_writer = events._worker._ev_writer = wrap(events._ev_writer)
        if is_new:
            # The cache's writers begin with the default graph. It comes only now, because the
            # thread flushes the first event at once.
            SummaryToEventTransformer.__init__(writer, events, tf.compat.v1.get_default_graph())
        return writer
