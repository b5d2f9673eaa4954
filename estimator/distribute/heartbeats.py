"""Tells the tasks of a cluster which of them are alive, through a table on the chief's server."""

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

from ..config import RunConfig, whole_cluster
from ..tf_config import endpoint, trainers

HEARTBEAT_SECS = 0.5
_LONGEST_CALL_SECS = 5.0
# The exit code of a task that has lost another. Kubeflow's `ExitCode` policy never retries 1. Its
# current releases retry codes from 128 on, and older ones set 138 aside for this purpose.
PEER_LOST_CODE = 138


class HeartbeatTable:
    """Maps keys to the times at which they were last posted, all by the chief's clock.

    Every task can post a key and read the table. The server answers from threads of its own,
    however busy the chief's program is.

    Args:
        config: Names the chief.
        heartbeat: The key that a background thread keeps posting until `close`. It can be changed.
        reconnects: Whether to connect again after the chief has restarted with a new table.

    Attributes:
        ages: The age of each key in seconds, as of the latest answer.
        has_answered: Whether the chief has ever answered.
    """

    def __init__(self, config: RunConfig, heartbeat: str, *, reconnects: bool) -> None:
        self.ages: dict[str, float] = {}
        self.has_answered = False
        self._answered_at = time.monotonic()
        self.heartbeat = heartbeat
        self._reconnects = reconnects
        self._callback: Callable[[], None] | None = None
        cluster = whole_cluster(config)
        job, _ = trainers(cluster)[0]
        self._address = cluster.task_address(job, 0)
        self._endpoint = endpoint(job, self._address)
        self._call_timeout = min(_LONGEST_CALL_SECS, config.heartbeat_timeout_secs / 2)
        self._config = v1.ConfigProto(
            device_filters=[f"/job:{job}/task:0"],
            operation_timeout_in_ms=int(self._call_timeout * 1e3),
        )
        with tf.Graph().as_default() as self._graph:
            self._key = v1.placeholder(tf.string, [])
            table = tf.raw_ops.MutableHashTableV2(
                key_dtype=tf.string, value_dtype=tf.float64, shared_name="estimator_heartbeats"
            )
            now = tf.timestamp()
            insert = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=self._key, values=now)
            with tf.control_dependencies([insert]):
                keys, times = tf.raw_ops.LookupTableExportV2(
                    table_handle=table, Tkeys=tf.string, Tvalues=tf.float64
                )
            self._contents = [keys, now - times]
        self._session: v1.Session | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._post_heartbeats, name="estimator-heartbeat", daemon=True
        )
        self._thread.start()
        atexit.register(self.close)  # Python aborts if it ends with a thread inside TensorFlow.

    def post(self, key: str | None = None) -> bool:
        """Posts `key` or else the heartbeat, and updates `ages`. Returns whether that worked."""
        with self._lock:
            try:
                if self._session is None:
                    # Try the port first: TensorFlow would fill the log if it were closed.
                    socket.create_connection(self._endpoint, self._call_timeout).close()
                    self._session = v1.Session(f"grpc://{self._address}", self._graph, self._config)
                keys, ages = self._session.run(self._contents, {self._key: key or self.heartbeat})
            except (OSError, tf.errors.OpError):
                if self._reconnects or not self.has_answered:
                    self._session, self.ages = None, {}
                return False
            self.ages = {k.decode(): age for k, age in zip(keys, ages, strict=True)}
            self.has_answered, self._answered_at = True, time.monotonic()
            return True

    def secs_since_answer(self) -> float:
        """The seconds since the chief last answered, or since this task began to ask."""
        return time.monotonic() - self._answered_at

    @contextlib.contextmanager
    def after_each_heartbeat(self, callback: Callable[[], None]) -> Iterator[None]:
        """Within this, the background thread calls `callback` after each heartbeat."""
        outer, self._callback = self._callback, callback
        try:
            yield
        finally:
            self._callback = outer

    def close(self) -> None:
        """Stops the heartbeat."""
        self._closed.set()
        self._thread.join()
        atexit.unregister(self.close)

    def _post_heartbeats(self) -> None:
        while not self._closed.is_set():
            self.post()
            if callback := self._callback:
                callback()
            self._closed.wait(HEARTBEAT_SECS)


def exit_process(reason: str, code: int = 1) -> NoReturn:
    """Ends the process from any thread. Nothing else can free a thread that waits in TensorFlow."""
    try:
        tf.get_logger().log(logging.ERROR if code else logging.WARNING, "Exiting: %s", reason)
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        os._exit(code)
