"""The one save that a training may have under way in the background."""

import concurrent.futures
import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.saving import call_before_session_closes

log = tf.get_logger()

# Its attribute `writes` has the saves that the thread has begun, and that may not be over.
_this_thread = threading.local()
if hasattr(os, "register_at_fork"):  # No thread of a forked child would ever finish them.
    os.register_at_fork(after_in_child=lambda: vars(_this_thread).clear())


def wait_for_own_saves() -> None:
    """Returns once the saves that this thread has begun are committed, or have failed.

    A hook that evaluates or exports then gets the checkpoint that a blocking save would have left.
    """
    concurrent.futures.wait(_unfinished_writes())


def _unfinished_writes() -> "list[concurrent.futures.Future[None]]":
    return [write for write in getattr(_this_thread, "writes", ()) if not write.done()]


@dataclasses.dataclass(frozen=True)
class _Save:
    step: int
    written: "concurrent.futures.Future[None]"
    announce: Callable[[v1.Session], bool]


class SaveInFlight:
    """Writes a checkpoint on another thread. All saver hooks of a training share one of these.

    That thread only writes files. Listeners and errors wait for the training thread to `finish`.

    Args:
        cleanup: It is closed when training ends, and then waits for the save.

    Attributes:
        stop_requested: Whether a listener of a finished save has asked for training to stop.
    """

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.stop_requested = False
        self._save: _Save | None = None
        self._session: v1.Session = None
        self._writer: threading.Thread | None = None
        cleanup.callback(self._join_writer)
        cleanup.callback(self._give_up_on_failure)

    def use_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        """Is called with each new session, which will not close while a save needs it."""
        if session is not self._session:
            self._session = session
            call_before_session_closes(coord, self._wait)
            # If a task of the cluster was lost, the save will have failed as the session did.
            self._give_up_on_failure()

    def start(
        self, step: int, write: Callable[[], None], announce: Callable[[v1.Session], bool]
    ) -> None:
        """Starts a save. The one before it must have been finished.

        Args:
            step: The step of the checkpoint.
            write: Writes and commits it.
            announce: Tells the listeners about it, and returns whether one of them wants to stop.
        """
        written: concurrent.futures.Future[None] = concurrent.futures.Future()

        def write_and_report() -> None:
            try:
                write()
            except BaseException as error:
                written.set_exception(error)
            else:
                written.set_result(None)

        # An executor takes no work once the main thread has ended, which a training may outlast.
        writer = threading.Thread(target=write_and_report, name="estimator-save")
        writer.start()
        self._writer, self._save = writer, _Save(step, written, announce)
        _this_thread.writes = [*_unfinished_writes(), written]

    def needs_attention(self) -> bool:
        """Whether there is a save to `finish` with no wait, or a request to stop."""
        return self._save.written.done() if self._save else self.stop_requested

    def finish(self) -> None:
        """Waits for the save, if there is one, and then raises its error or tells its listeners."""
        self._wait()
        save, self._save = self._save, None
        if save:
            save.written.result()
            self.stop_requested = save.announce(self._session) or self.stop_requested

    def _wait(self) -> None:
        if self._save:
            concurrent.futures.wait([self._save.written])

    def _join_writer(self) -> None:
        if self._writer:
            self._writer.join()

    def _give_up_on_failure(self) -> None:
        """Logs the error of a save, when another error has already ended the session."""
        if self._save and (error := self._save.written.exception()):
            log.error("The checkpoint of step %d was not saved.", self._save.step, exc_info=error)
            self._save = None
