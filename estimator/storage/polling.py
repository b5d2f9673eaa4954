"""Waiting for something to appear in a folder, without running up a bill for requests."""

import math
import threading
import time
from collections.abc import Callable

import tensorflow as tf

from ..paths import is_remote
from .retries import cause_of, without_retries

# One look at a folder takes up to four requests, so this makes less than one request in 5 s.
_REMOTE_POLL_SECS = 30


def poll_interval_secs(folder: str, local_secs: float) -> float:
    """How long to wait between two looks at `folder`, given the wait for a local one."""
    return max(local_secs, _REMOTE_POLL_SECS) if is_remote(folder) else local_secs


class Poller:
    """A question about a folder that a waiting loop may ask as often as it likes.

    A remote folder is really asked only now and then, and the last answer stands in between. If
    the storage fails, the answer is False at once. An outage therefore neither ends a waiting task
    nor holds up the thread that sends its heartbeats.

    Args:
        folder: The folder that `question` reads.
        question: Returns whether the wait is over.
    """

    def __init__(self, folder: str, question: Callable[[], bool]) -> None:
        self._folder = folder
        self._question = question
        self._interval_secs = poll_interval_secs(folder, local_secs=0)
        self._asked_at = -math.inf
        self._answer = False
        self._lock = threading.Lock()

    def __call__(self) -> bool:
        with self._lock:
            if time.monotonic() - self._asked_at >= self._interval_secs:
                self._asked_at = time.monotonic()
                self._answer = self._ask()
            return self._answer

    def _ask(self) -> bool:
        try:
            with without_retries():
                return self._question()
        except tf.errors.OpError as error:
            tf.get_logger().warning("Cannot read %s for now: %s", self._folder, cause_of(error))
            return False
