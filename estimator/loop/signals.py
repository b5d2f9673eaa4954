"""Defers SIGTERM and Ctrl-C until every training in the process has saved its weights.

A training runs within `deferred`. After each step it asks whether a signal is `pending`, and if so
it saves and calls `deliver`. The signal acts when the last training has done that.

Only a second Ctrl-C acts at once. Schedulers repeat SIGTERM, and a wrapper such as `timeout`
delivers one signal twice in a moment: to its child, and then to the process group.
"""

import contextlib
import dataclasses
import logging
import math
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from .sigterm_trap import SigtermTrap

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SAME_CTRL_C_SECS = 0.5  # Two SIGINTs that are closer than this are one Ctrl-C.
_STUCK_SECS = 5  # How long after a second Ctrl-C a step may stay inside TensorFlow.


@dataclasses.dataclass(eq=False)
class _Training:
    """A call of `train` that is under way.

    Attributes:
        save: Saves it between two steps.
        thread: The thread that it runs on.
        is_paused: Whether it is within `immediate`, and so has nothing to lose.
        has_saved: Whether it has saved for the pending signals.
        has_unsaved_steps: Whether it is within `unsaved_steps`.
    """

    save: Callable[[], None]
    thread: threading.Thread = dataclasses.field(default_factory=threading.current_thread)
    is_paused: bool = False
    has_saved: bool = False
    has_unsaved_steps: bool = False


_trainings: list[_Training] = []  # In the order in which they began.
_pending: dict[int, float] = {}  # When each deferred signal first came.
_program_handlers: dict[int, Any] = {}  # The handlers that `_defer` has replaced, by signal.
_wakeup_fd: list[int] = []  # The descriptor that the watchdog listens to.
_before_exit: list[Callable[[], None]] = []  # The callbacks of `before_acting`.
_trap = SigtermTrap()
_lock = threading.RLock()


def pending() -> int | None:
    """The signal that waits for this thread's training to save, if any. A fatal one comes first."""
    if _trap.has_caught():
        set_pending(signal.SIGTERM)
    if _pending and not all(training.has_saved for training in _own_trainings()):
        return max(list(_pending), key=is_fatal, default=None)
    return None


def is_fatal(number: int) -> bool:
    """Whether a signal will end training, as it does unless the program handles it."""
    handler = _program_handlers.get(number, signal.getsignal(number))
    return handler in (signal.SIG_DFL, signal.default_int_handler)


def set_pending(number: int) -> None:
    """Defers a signal as if this process had received it."""
    _pending.setdefault(number, time.monotonic())


def deliver() -> None:
    """Reports that this thread's training has saved, and lets a pending signal act once all have.

    On the main thread this returns only if the program's handler does. Any other thread goes on
    training while others have yet to save, since they may be waiting for it.
    """
    if pending() is None:
        return
    own = _own_trainings()
    for outer in own[:-1]:  # A hook of theirs has started another training.
        outer.save()
    for training in own:
        training.has_saved = True
    while _on_main_thread() and not _all_have_saved():
        time.sleep(0.05)
    if _all_have_saved() and (_on_main_thread() or not _program_handlers):
        _act()


@contextlib.contextmanager
def deferred(save: Callable[[], None]) -> Iterator[None]:
    """Spans a training. Within this, a signal waits for `deliver`, or for the end.

    Args:
        save: Saves this training. It is called if a signal comes during a nested one.
    """
    training = _Training(save)
    needs_watchdog = _on_main_thread() and not _own_trainings()
    _trainings.append(training)
    try:
        _update_handlers()
        with _watchdog() if needs_watchdog else contextlib.nullcontext():
            yield
    except Exception:
        if _pending:  # The signal may end the process before Python reports this.
            logging.getLogger("tensorflow").exception("Training failed while a signal waited.")
        raise
    finally:
        try:
            _pause(training)
        finally:
            with contextlib.suppress(ValueError):  # A forked child starts with an empty list.
                _trainings.remove(training)


@contextlib.contextmanager
def immediate() -> Iterator[None]:
    """Within this, signals do not wait for this thread's training, whose weights are saved.

    It has no effect within `unsaved_steps`.
    """
    own = _own_trainings()
    if not own or own[-1].is_paused or own[-1].has_unsaved_steps:
        yield
        return
    try:
        _pause(own[-1])
        yield
    finally:
        own[-1].is_paused = False
        _update_handlers()


@contextlib.contextmanager
def before_acting(callback: Callable[[], None]) -> Iterator[None]:
    """Within this, `callback` is called just before a deferred signal ends the process.

    That is after the saves. Such a signal raises nothing, so no `finally` block would run.
    """
    _before_exit.append(callback)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # A forked child starts with an empty list.
            _before_exit.remove(callback)


@contextlib.contextmanager
def unsaved_steps() -> Iterator[None]:
    """Spans the listeners of a background save, after which this thread's training has gone on."""
    own = _own_trainings()[-1:]
    for training in own:
        training.has_unsaved_steps = True
    try:
        yield
    finally:
        for training in own:
            training.has_unsaved_steps = False


def has_unsaved_steps() -> bool:
    """Whether this thread's training is within `unsaved_steps`."""
    return any(training.has_unsaved_steps for training in _own_trainings()[-1:])


def save_and_deliver() -> None:
    """Serves a pending signal from within other work that this thread's training waits for."""
    for training in _own_trainings()[-1:]:
        training.save()
    deliver()


def _pause(training: _Training) -> None:
    training.is_paused = True
    _update_handlers()
    deliver()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _own_trainings() -> list[_Training]:
    return [training for training in _trainings[:] if training.thread is threading.current_thread()]


def _all_have_saved() -> bool:
    return all(training.has_saved or training.is_paused for training in _trainings[:])


def _defer(number: int, frame: object) -> None:
    set_pending(number)
    if number == signal.SIGINT and time.monotonic() > _pending[number] + _SAME_CTRL_C_SECS:
        _act()


def _act() -> None:
    """Lets the pending signals act as they would have."""
    try:
        with _lock:
            numbers = list(_pending)
            _pending.clear()
            for training in _trainings:
                training.has_saved = False
            _catch_signals_for(set())
        for number in numbers:
            try:
                if signal.getsignal(number) == signal.SIG_DFL:
                    for callback in _before_exit[::-1]:
                        callback()
            finally:
                signal.raise_signal(number)
            if signal.getsignal(number) == signal.SIG_DFL:
                # The default action does not end process 1 of a container.
                if _on_main_thread():
                    raise SystemExit(128 + number)
                os._exit(128 + number)
    finally:
        _update_handlers()


def _update_handlers() -> None:
    with _lock:
        _catch_signals_for({training.thread for training in _trainings if not training.is_paused})


def _catch_signals_for(threads: set[threading.Thread]) -> None:
    """Catches signals by `_defer` if the main thread trains, or by the trap if only others do."""
    if _on_main_thread() and threading.main_thread() not in threads:
        _restore_handlers()
    elif _on_main_thread() and not _program_handlers:
        _trap.release()
        for number in _SIGNALS:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                _program_handlers[number] = signal.signal(number, _defer)
    if threads:
        _trap.set()
    else:
        _trap.release()


def _restore_handlers() -> None:
    while _program_handlers:
        number, handler = _program_handlers.popitem()
        if signal.getsignal(number) is _defer:  # Unless a hook has installed its own meanwhile.
            signal.signal(number, handler)


@contextlib.contextmanager
def _watchdog() -> Iterator[None]:
    """Ends the process at a second Ctrl-C, even while a step is stuck in TensorFlow.

    Python handlers wait for the running op, but the wakeup descriptor is written to at once.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    finished = threading.Event()

    def watch() -> None:
        first = math.inf
        while received := reader.recv(1):
            if received[0] == signal.SIGINT and is_fatal(signal.SIGINT):
                first = min(first, time.monotonic())
                if time.monotonic() > first + _SAME_CTRL_C_SECS and not finished.wait(_STUCK_SECS):
                    os._exit(128 + signal.SIGINT)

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
    global _lock, _trap
    if _wakeup_fd:
        signal.set_wakeup_fd(-1)
    _restore_handlers()
    _trap.release()
    _lock, _trap = threading.RLock(), SigtermTrap()
    _trainings.clear()
    _pending.clear()
    _wakeup_fd.clear()
    _before_exit.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
