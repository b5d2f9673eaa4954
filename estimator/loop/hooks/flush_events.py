"""Makes sure that summaries reach their file."""

import contextlib

from tensorflow.compat import v1

from ..events import summary_writer
from .base import Hook


class FlushEventsHook(Hook):
    """Opens the folder's shared event file, and flushes it when `cleanup` is closed.

    That covers training which ends in an error, where no hook's `end` is called.

    Args:
        directory: The folder of the event file, or None if this task writes no events.
        cleanup: It is closed when training ends.
    """

    def __init__(self, directory: str | None, cleanup: contextlib.ExitStack) -> None:
        self._directory = directory
        self._cleanup = cleanup
        self._writer: v1.summary.FileWriter | None = None

    def begin(self) -> None:
        if self._directory is not None:
            self._writer = summary_writer(self._directory)
            self._cleanup.callback(self.flush)

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()
