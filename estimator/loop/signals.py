"""Defers SIGTERM and Ctrl-C until the step has ended and its weights are saved."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterable, Iterator
from typing import Any

_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_program_handlers: dict[int, Any] = {}  # The handlers that `_defer` has replaced, by signal.
_pending: list[int] = []  # The signal that is being deferred, if there is one.
_wakeup_fd: list[int] = []  # The descriptor that the watchdog listens to.


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def pending() -> int | None:
    """The signal that is being deferred on this thread, if any."""
    return _pending[0] if _pending and _on_main_thread() else None


def is_fatal(number: int) -> bool:
    """Whether a signal will end training, as it does unless the program handles it."""
    handler = _program_handlers.get(number, signal.getsignal(number))
    return handler in (signal.SIG_DFL, signal.default_int_handler)


def set_pending(number: int) -> None:
    """Defers a signal that another worker received, as if this process had received it."""
    if not _pending:
        _pending.append(number)


def _defer(number: int, frame: object) -> None:
    repeated = bool(_pending)
    _pending[:] = [number]
    if repeated:
        deliver()


def deliver() -> None:
    """Lets the pending signal act as it would have. Returns only if the program's handler does."""
    if pending() is not None:
        with immediate():
            pass


@contextlib.contextmanager
def immediate() -> Iterator[None]:
    """Within this, signals act at once, beginning with one that is pending."""
    replaced = dict(_program_handlers) if _on_main_thread() else {}
    _restore_handlers(replaced)
    try:
        if (number := pending()) is not None:
            _pending.clear()
            signal.raise_signal(number)
            if signal.getsignal(number) == signal.SIG_DFL:
                # The default action does not end process 1 of a container.
                raise SystemExit(128 + number)
        yield
    finally:
        _install_handlers(replaced)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this, a first signal waits for `deliver`, or for the end. A second acts at once.

    Python gives signals to the main thread alone, so on any other this does nothing.
    """
    if not _on_main_thread() or _program_handlers:
        yield
        return
    _install_handlers(_SIGNALS)
    try:
        with _watchdog():
            yield
    except Exception:
        if _pending:  # The signal may end the process before Python reports this.
            logging.getLogger("tensorflow").exception("Training failed while a signal waited.")
        raise
    finally:
        _restore_handlers(dict(_program_handlers))
        deliver()


def _install_handlers(numbers: Iterable[int]) -> None:
    for number in numbers:
        if signal.getsignal(number) not in (signal.SIG_IGN, None):
            _program_handlers[number] = signal.signal(number, _defer)


def _restore_handlers(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        del _program_handlers[number]
        if signal.getsignal(number) is _defer:  # Unless a hook has installed its own meanwhile.
            signal.signal(number, handler)


@contextlib.contextmanager
def _watchdog() -> Iterator[None]:
    """Ends the process at a second fatal signal, even while a step is stuck in TensorFlow.

    Python handlers wait for the running op, but the wakeup descriptor is written to at once.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    finished = threading.Event()

    def watch() -> None:
        seen = 0
        while received := reader.recv(1):
            seen += received[0] in _SIGNALS and is_fatal(received[0])
            if seen > 1 and not finished.wait(5):
                os._exit(128 + received[0])

    with reader, writer:
        previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        if previous == -1:
            _wakeup_fd.append(writer.fileno())
        else:  # An event loop has set its own descriptor, and must keep it.
            signal.set_wakeup_fd(previous)
        thread = threading.Thread(target=watch, name="estimator-signals", daemon=True)
        thread.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            _wakeup_fd.clear()
            finished.set()
            writer.shutdown(socket.SHUT_WR)
            thread.join()


def _reset_in_child() -> None:
    """Stops deferring signals in a forked child, such as a worker of a `multiprocessing.Pool`."""
    if _wakeup_fd:
        signal.set_wakeup_fd(-1)
    _restore_handlers(dict(_program_handlers))
    _pending.clear()
    _wakeup_fd.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
