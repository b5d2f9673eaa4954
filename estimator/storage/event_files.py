"""Keeps one failed upload of an event file from ending training."""

import functools

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.file_system import EventsWriter, cached_summary_writer
from ..paths import is_remote
from .retries import retry


def shared_summary_writer(directory: str) -> v1.summary.FileWriter:
    """Returns what `FileWriterCache.get` does, but made to outlast failures of a remote store.

    TensorFlow's writer stops for good after one failed flush, and raises from every later call.
    """
    if not is_remote(directory):
        return retry(lambda: v1.summary.FileWriterCache.get(directory), directory)
    wrap = functools.partial(_PatientEventsWriter, directory=directory)
    return retry(lambda: cached_summary_writer(directory, wrap), directory)


class _PatientEventsWriter:
    """Retries a flush for a few seconds. After that, it leaves the events to the next flush."""

    def __init__(self, writer: EventsWriter, directory: str) -> None:
        self._writer = writer
        self._directory = directory

    def __getattr__(self, name: str) -> object:
        return getattr(self._writer, name)

    def Flush(self) -> None:
        try:
            retry(self._flush_once, self._directory)
        except tf.errors.OpError as error:
            tf.get_logger().warning("Summaries wait for the next upload: %s", error.message)

    def _flush_once(self) -> None:
        try:
            self._writer.Flush()
        except RuntimeError as error:
            # The writer does not keep the error's type. This one is retried only briefly, because
            # training waits for as long as the writer's queue is full.
            raise tf.errors.InternalError(None, None, str(error)) from error
