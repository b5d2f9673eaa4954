"""Which failures of a file system are worth another attempt, and for how long."""

import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import tensorflow as tf

from .._tf.file_system import came_from_a_session
from ..paths import is_remote

T = TypeVar("T")

OUTAGE_PATIENCE_SECS = 120
_REFUSAL_PATIENCE_SECS = 10
_FIRST_DELAY_SECS = 0.05
_LONGEST_DELAY_SECS = 10
# One attempt can outlast the patience, because the `gs://` file system also retries by itself.
_FEWEST_ATTEMPTS = 3

# These report that the store is out of reach. TensorFlow turns EIO and ESTALE, which network
# mounts return, into UnknownError.
_OUTAGES = (
    tf.errors.AbortedError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
    tf.errors.UnknownError,
)
# These are final on a local disk. A remote store also gives them for an expired token or a quota.
_REFUSALS = (
    tf.errors.CancelledError,
    tf.errors.FailedPreconditionError,
    tf.errors.InternalError,
    tf.errors.PermissionDeniedError,
    tf.errors.ResourceExhaustedError,
    tf.errors.UnauthenticatedError,
)
_WRITE_OPS = ("SaveV2", "MergeV2Checkpoints", "SaveSlices")
_FILE_OPS = (*_WRITE_OPS, "RestoreV2")

_retries_allowed = contextvars.ContextVar("retries_allowed", default=True)


class StorageOutageError(tf.errors.DeadlineExceededError):
    """A file system went on failing for as long as it was retried.

    This is no `UnavailableError`, because a `MonitoredSession` answers those by starting over,
    without a limit.
    """


def retry(action: Callable[[], T], path: str) -> T:
    """Returns `action()`, calling it again with growing pauses while the file system fails.

    Args:
        action: Reads or writes files. It must be safe to repeat.
        path: The file or folder that it works on.

    Raises:
        StorageOutageError: If the file system stays out of reach. Other errors keep their type.
    """
    started, delay = time.monotonic(), _FIRST_DELAY_SECS
    attempts, patience = 0, 0.0
    while True:
        try:
            return action()
        except tf.errors.OpError as error:
            if not (warranted := _patience_secs(error, path)):
                raise
            attempts, patience = attempts + 1, max(patience, warranted)
            waited = time.monotonic() - started
            if waited >= patience and attempts >= _FEWEST_ATTEMPTS:
                if not isinstance(error, _OUTAGES):
                    raise
                message = (
                    f"The storage behind {path} has failed for {waited:.0f} s, in {attempts} "
                    "attempts. Run the program again once it is back, to resume from the last "
                    f"checkpoint. The last failure: {cause_of(error)}"
                )
                raise StorageOutageError(None, None, message) from error
            tf.get_logger().warning("Retrying %s in %g s: %s", path, delay, cause_of(error))
        time.sleep(delay)
        delay = min(2 * delay, _LONGEST_DELAY_SECS)


@contextlib.contextmanager
def without_retries() -> Iterator[None]:
    """Within this, `retry` raises the first failure on this thread."""
    token = _retries_allowed.set(False)
    try:
        yield
    finally:
        _retries_allowed.reset(token)


def _patience_secs(error: tf.errors.OpError, path: str) -> float:
    was_retried = isinstance(error, StorageOutageError)
    if was_retried or _is_from_another_op(error) or not _retries_allowed.get():
        return 0
    if isinstance(error, _OUTAGES):
        return OUTAGE_PATIENCE_SECS
    # The ops that write a checkpoint report some failed requests as missing or corrupt files.
    may_pass = isinstance(error, _REFUSALS) or _op_type(error) in _WRITE_OPS
    return _REFUSAL_PATIENCE_SECS if may_pass and is_remote(path) else 0


def is_lost_task(error: BaseException) -> bool:
    """Whether a session failed because a task of its cluster is gone. It needs a new session."""
    return isinstance(
        error, (tf.errors.AbortedError, tf.errors.UnavailableError)
    ) and _is_from_another_op(error)


def _is_from_another_op(error: tf.errors.OpError) -> bool:
    """Whether a session raised `error`, but not from an op that reads or writes a checkpoint."""
    return came_from_a_session(error) and _op_type(error) not in _FILE_OPS


def _op_type(error: tf.errors.OpError) -> str | None:
    return error.node_def.op if error.node_def else None


def cause_of(error: tf.errors.OpError) -> str:
    """An error's message on one line, without the tracebacks and node names that a session adds."""
    if came_from_a_session(error) and isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    lines = (line.strip() for line in error.message.splitlines())
    return " ".join(line for line in lines if not line.startswith("[["))[:400].strip()
