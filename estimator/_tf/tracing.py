"""Records what TensorFlow's runtime does, without changing the calls that are made into it.

`RunOptions(trace_level=...)` would need a call of its own, which restarts the seeded random ops
inside functions. The runtime's profiler sees every call as it is.
"""

import glob
import os
import tempfile
import threading
import time
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.profiler import profiler_v2
from tensorflow.python.profiler.internal import _pywrap_profiler, _pywrap_traceme
from tensorflow.tsl.profiler.protobuf import xplane_pb2

# The messages in which the profiler writes a recording, one device of it, and one event.
XSpace: TypeAlias = xplane_pb2.XSpace
XPlane: TypeAlias = xplane_pb2.XPlane
XEvent: TypeAlias = xplane_pb2.XEvent

# The name of the event that a recording holds at the moment `began`.
CLOCK_MARK = "estimator_clock_mark"


class Recording:
    """Records from its creation until `stop`, or until the program starts a profiler of its own.

    A process can have one profiler at a time, and the second one fails. So while it records, this
    watches the two ways to start one: `tf.profiler.experimental.start`, and a traced `Session.run`.
    It does not use that public `start` itself, which stays unusable once it has been refused.

    Attributes:
        began: When it began, by `time.perf_counter`.
        ended: When it stopped, or None while it records.

    Raises:
        tf.errors.AlreadyExistsError: If another profiler is running.
    """

    def __init__(self) -> None:
        self.ended: float | None = None
        self._lock = threading.RLock()
        self._folder = tempfile.TemporaryDirectory(prefix="estimator-profile-")
        self._profiler = _pywrap_profiler.ProfilerSession()
        try:
            self._profiler.start(self._folder.name, {})
        except tf.errors.OpError:
            self._folder.cleanup()
            raise
        self.began = time.perf_counter()
        _pywrap_traceme.TraceMe(CLOCK_MARK).Stop()
        self._watch_for_other_profilers()

    def stop(self) -> None:
        """Stops recording, unless it has stopped. Any thread may call this."""
        with self._lock:
            if self.ended is None:
                self.ended = time.perf_counter()
                BaseSession.run, profiler_v2._profiler_lock = self._originals
                try:
                    self._profiler.export_to_tb()
                except tf.errors.OpError as error:
                    tf.get_logger().warning("A sample of the profile is lost: %s", error.message)
                finally:
                    del self._profiler

    def read(self) -> XSpace:
        """Stops recording, and returns what was recorded. It can be called once."""
        self.stop()
        recorded = XSpace()
        with self._folder as folder:
            for path in glob.glob(
                os.path.join(glob.escape(folder), "**", "*.xplane.pb"), recursive=True
            ):
                with open(path, "rb") as file:
                    recorded.MergeFromString(file.read())
        return recorded

    def _watch_for_other_profilers(self) -> None:
        self._originals = original_run, original_lock = BaseSession.run, profiler_v2._profiler_lock
        stop = self.stop

        def run(
            session: BaseSession,
            fetches: Any,
            feed_dict: Any = None,
            options: Any = None,
            run_metadata: Any = None,
        ) -> Any:
            if getattr(options, "trace_level", 0):
                stop()
            return original_run(session, fetches, feed_dict, options, run_metadata)

        class StoppingLock:
            """Programs import `start` by name, but each call of it looks this lock up."""

            def __enter__(self) -> None:
                stop()
                original_lock.acquire()

            def __exit__(self, *_: object) -> None:
                original_lock.release()

        BaseSession.run, profiler_v2._profiler_lock = run, StoppingLock()
