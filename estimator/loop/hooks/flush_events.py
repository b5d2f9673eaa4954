"""Makes sure that summaries reach their file."""

import contextlib

from tensorflow.compat import v1

from ... import graphs
from ..event_writers import kept_open, summary_writer
from .base import Hook
from .v2_summaries import V2SummariesHook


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
        self._v2_summaries = graphs.attached(V2SummariesHook) or V2SummariesHook(None)

    def begin(self) -> None:
        if self._directory is not None:
            self._cleanup.enter_context(kept_open(self._directory))
            self._writer = summary_writer(self._directory)
        self._cleanup.callback(self._v2_summaries.remove_buffer)
        self._cleanup.callback(self.flush)

    def flush(self) -> None:
        for writer in {self._v2_summaries.forward_events(), self._writer}:
            if writer:
                writer.flush()
