"""Catches SIGTERM for training on other threads than the main one."""

import contextlib
import faulthandler
import os
import signal


class SigtermTrap:
    """While it is set, SIGTERM is noted instead of ending the process.

    Only the main thread may call `signal.signal`, but any thread may have `faulthandler` catch a
    signal. That writes a traceback to a pipe, and any byte in the pipe means that SIGTERM came.
    Windows has no such thing, so there the trap is never set.
    """

    def __init__(self) -> None:
        self._pipe: tuple[int, int] | None = None
        self._is_set = False

    def set(self) -> None:
        """Starts to catch SIGTERM, unless the program handles or ignores it."""
        if hasattr(faulthandler, "register") and _has_default_action() and not self._is_set:
            self._pipe = self._pipe or os.pipe()
            os.set_blocking(self._pipe[0], False)
            faulthandler.register(signal.SIGTERM, self._pipe[1], all_threads=False)
            self._is_set = True

    def release(self) -> None:
        """Gives SIGTERM its default action back, unless the program has installed a handler."""
        if self._is_set and _has_default_action():
            faulthandler.unregister(signal.SIGTERM)
            self._is_set = False

    def has_caught(self) -> bool:
        """Whether SIGTERM has come since the last call."""
        if self._pipe:
            with contextlib.suppress(BlockingIOError):
                return bool(os.read(self._pipe[0], 2**16))
        return False


def _has_default_action() -> bool:
    return signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
