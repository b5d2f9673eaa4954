"""Holds back SIGTERM and Ctrl-C until the step has ended and its weights are saved."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_handlers: dict[int, Any] = {}  # The program's own, while ours stand in for them.
_pending: list[int] = []
_wakeup: list[int] = []  # The descriptor that the watchdog listens to.


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def pending() -> int | None:
    """The signal that is being held back from this thread, if any."""
    return _pending[0] if _pending and _on_main_thread() else None


def is_fatal(number: int) -> bool:
    """Whether a signal will end training, as it does unless the program handles it."""
    handler = _handlers.get(number, signal.getsignal(number))
    return handler in (signal.SIG_DFL, signal.default_int_handler)


def adopt(number: int) -> None:
    """Takes a signal that another worker received as this one's own."""
    if not _pending:
        _pending.append(number)


def _hold(number: int, frame: object) -> None:
    repeated = bool(_pending)
    _pending[:] = [number]
    if repeated:
        deliver()


def deliver() -> None:
    """Lets the pending signal act as it would have. Returns only if the program's handler does."""
    if pending() is not None:
        with undeferred():
            pass


@contextlib.contextmanager
def undeferred() -> Iterator[None]:
    """Within this, signals act at once, beginning with one that is pending."""
    ours = dict(_handlers) if _on_main_thread() else {}
    _release(ours)
    try:
        if (number := pending()) is not None:
            _pending.clear()
            signal.raise_signal(number)
            if signal.getsignal(number) == signal.SIG_DFL:  # Process 1 of a container survives.
                raise SystemExit(128 + number)
        yield
    finally:
        _take(ours)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this, a first signal waits for `deliver`, or for the end. A second acts at once.

    Python gives signals to the main thread alone, so on any other this does nothing.
    """
    if not _on_main_thread() or _handlers:
        yield
        return
    _take(_SIGNALS)
    try:
        with _watchdog():
            yield
    except Exception:
        if _pending:  # The signal may end the process before Python reports this.
            logging.getLogger("tensorflow").exception("Training failed while a signal waited.")
        raise
    finally:
        _release(dict(_handlers))
        deliver()


def _take(numbers: Any) -> None:
    for number in numbers:
        if signal.getsignal(number) not in (signal.SIG_IGN, None):
            _handlers[number] = signal.signal(number, _hold)


def _release(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        del _handlers[number]
        if signal.getsignal(number) is _hold:  # Unless a hook has installed its own meanwhile.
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
            _wakeup.append(writer.fileno())
        else:  # An event loop relies on it.
            signal.set_wakeup_fd(previous)
        thread = threading.Thread(target=watch, name="estimator-signals", daemon=True)
        thread.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            _wakeup.clear()
            finished.set()
            writer.shutdown(socket.SHUT_WR)
            thread.join()


def _let_go() -> None:
    """A forked child, such as a worker of a `multiprocessing.Pool`, has signals of its own."""
    if _wakeup:
        signal.set_wakeup_fd(-1)
    _release(dict(_handlers))
    _pending.clear()
    _wakeup.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)
