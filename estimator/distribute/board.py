"""Heartbeats and notes, kept on the chief's TensorFlow server for every task to read."""

import atexit
import contextlib
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

import tensorflow as tf
from tensorflow.compat import v1

from ..config import RunConfig
from ..tf_config import endpoint, trainers

BEAT_SECS = 0.5
_LONGEST_CALL_SECS = 5.0


class Board:
    """A table from notes to the times at which they were posted, all by the chief's clock.

    The server answers from threads of its own, however busy the chief's program is.

    Args:
        config: Names the chief.
        heartbeat: The note that a background thread renews until `close`. It can be changed.
        rejoins: Whether a restarted chief's board replaces the first one.

    Attributes:
        ages: The age of each note in seconds, as of the latest answer.
        answered: Whether the board has ever answered.
    """

    def __init__(self, config: RunConfig, heartbeat: str, *, rejoins: bool) -> None:
        self.ages: dict[str, float] = {}
        self.answered = False
        self._answered_at = time.monotonic()
        self.heartbeat = heartbeat
        self._rejoins = rejoins
        self._watcher: Callable[[], None] | None = None
        job, _ = trainers(config.cluster_spec)[0]
        self._address = config.cluster_spec.task_address(job, 0)
        self._endpoint = endpoint(job, self._address)
        self._patience = min(_LONGEST_CALL_SECS, config.heartbeat_timeout_secs / 2)
        self._config = v1.ConfigProto(
            device_filters=[f"/job:{job}/task:0"], operation_timeout_in_ms=int(self._patience * 1e3)
        )
        with tf.Graph().as_default() as self._graph:
            self._note = v1.placeholder(tf.string, [])
            table = tf.raw_ops.MutableHashTableV2(
                key_dtype=tf.string, value_dtype=tf.float64, shared_name="estimator_board"
            )
            now = tf.timestamp()
            insert = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=self._note, values=now)
            with tf.control_dependencies([insert]):
                notes, times = tf.raw_ops.LookupTableExportV2(
                    table_handle=table, Tkeys=tf.string, Tvalues=tf.float64
                )
            self._contents = [notes, now - times]
        self._session: v1.Session | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="estimator-heartbeat", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # Python aborts if it ends with a thread inside TensorFlow.

    def post(self, note: str | None = None) -> bool:
        """Posts a note, or the heartbeat, and then reads `ages`. Returns whether that worked."""
        with self._lock:
            try:
                if self._session is None:
                    # TensorFlow would fill the log with its attempts to reach a closed port.
                    socket.create_connection(self._endpoint, self._patience).close()
                    self._session = v1.Session(f"grpc://{self._address}", self._graph, self._config)
                notes, ages = self._session.run(
                    self._contents, {self._note: note or self.heartbeat}
                )
            except (OSError, tf.errors.OpError):
                if self._rejoins or not self.answered:
                    self._session, self.ages = None, {}
                return False
            self.ages = {key.decode(): age for key, age in zip(notes, ages, strict=True)}
            self.answered, self._answered_at = True, time.monotonic()
            return True

    def silence(self) -> float:
        """The seconds since the board last answered, or since this task began to ask."""
        return time.monotonic() - self._answered_at

    @contextlib.contextmanager
    def watched_by(self, watcher: Callable[[], None]) -> Iterator[None]:
        """Within this, the background thread calls `watcher` after each heartbeat."""
        outer, self._watcher = self._watcher, watcher
        try:
            yield
        finally:
            self._watcher = outer

    def close(self) -> None:
        """Stops the heartbeat."""
        self._closed.set()
        self._thread.join()
        atexit.unregister(self.close)

    def _beat(self) -> None:
        while not self._closed.is_set():
            self.post()
            if watcher := self._watcher:
                watcher()
            self._closed.wait(BEAT_SECS)


def abandon(reason: str, code: int = 1) -> NoReturn:
    """Ends the process from the background, since nothing can wake a thread stuck in TensorFlow."""
    try:
        tf.get_logger().log(logging.ERROR if code else logging.WARNING, "Exiting: %s", reason)
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        os._exit(code)
