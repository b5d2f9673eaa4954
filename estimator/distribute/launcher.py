"""`estimator launch`: a cluster on this machine, one process a task. Imports no TensorFlow."""

import contextlib
import json
import math
import os
import queue
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import IO, Any, TextIO

# Tasks that have ended and signals that have come, in the order they did.
_Events = queue.SimpleQueue["_Task | signal.Signals"]

_OUTPUT_LOCK = threading.Lock()
# These ports are below the ephemeral range, where any outgoing connection could take the port of a
# task that is still starting.
_PORTS = range(20_000, 30_000)


def _write(stream: TextIO, line: bytes) -> None:
    # Output that nobody reads any more (`| head`) must neither block the job nor end it.
    with _OUTPUT_LOCK, contextlib.suppress(OSError):
        while line:
            line = line[os.write(stream.fileno(), line) :]


def _log(message: str) -> None:
    _write(sys.stderr, f"[launch] {message}\n".encode())


def _free_addresses() -> Iterator[str]:
    for port in random.sample(_PORTS, len(_PORTS)):
        try:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        yield f"127.0.0.1:{port}"
    raise OSError(f"Too few ports from {_PORTS[0]} to {_PORTS[-1]} are free on 127.0.0.1.")


def _task_configs(workers: int, ps: int, evaluator: bool) -> list[dict[str, Any]]:
    """The `TF_CONFIG` of each task, on loopback ports that are free now."""
    counts = {"chief": 1, "worker": workers - 1, "ps": ps, "evaluator": int(evaluator)}
    free = _free_addresses()
    cluster = {job: [next(free) for _ in range(n)] for job, n in counts.items() if n}
    return [
        {"cluster": cluster, "task": {"type": job, "index": index}}
        for job, count in counts.items()
        for index in range(count)
    ]


class _Task:
    """One process, in a process group of its own that holds whatever it starts."""

    def __init__(
        self, command: Sequence[str], config: dict[str, Any], restarts: int, events: _Events
    ) -> None:
        self.name = "{type}:{index}".format(**config["task"])
        self.is_ps = config["task"]["type"] == "ps"
        self.process = subprocess.Popen(
            command,
            env={
                **os.environ,
                "TF_CONFIG": json.dumps(config),
                "ESTIMATOR_RESTART_COUNT": str(restarts),
                "PYTHONUNBUFFERED": "1",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        # The reaper kills the group once its input closes: when the task has ended, or when the
        # launcher dies, even by SIGKILL.
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self.process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._threads = [
            threading.Thread(target=self._wait, args=[events]),
            threading.Thread(target=self._relay, args=[self.process.stdout, sys.stdout]),
            threading.Thread(target=self._relay, args=[self.process.stderr, sys.stderr]),
        ]
        for thread in self._threads:
            thread.daemon = True
            thread.start()

    def _wait(self, events: _Events) -> None:
        self.process.wait()
        events.put(self)
        self._reaper.communicate()

    def _relay(self, source: IO[bytes], stream: TextIO) -> None:
        with source:
            for line in source:
                _write(stream, b"[%s] %s\n" % (self.name.encode(), line.removesuffix(b"\n")))

    def send(self, number: signal.Signals) -> None:
        if self.process.returncode is None:
            # macOS answers with PermissionError for a group that has just ended.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def close(self) -> None:
        """Kills what is left of the task and passes on the last of its output."""
        self.send(signal.SIGKILL)
        for thread in self._threads:
            thread.join(5)  # A daemon that left the group could hold the pipes open for good.
            while thread.is_alive() and _OUTPUT_LOCK.locked():  # A slow reader is waited for.
                thread.join(1)


class _Attempt:
    """One attempt at the job: a process for each task.

    Attributes:
        running: The tasks that have not ended yet.
        failure: The exit code of the first task that failed, or 0.
        interrupt: The signal that asked the launcher to stop, if one has.
    """

    def __init__(self, events: _Events, grace_secs: float) -> None:
        self.running: list[_Task] = []
        self.failure = 0
        self.interrupt: signal.Signals | None = None
        self._events = events
        self._grace_secs = grace_secs
        self._stopping = False
        self._interrupted_at = 0.0

    def supervise(self) -> None:
        """Returns when every task has ended."""
        self._wait_for(self._tasks_except_ps(), math.inf)
        if not (self.failure or self.interrupt):
            self._wait_for(list(self.running), self._grace_secs)
            if self.running and not (self.failure or self.interrupt):
                _log("Training is over, so the parameter servers still running are stopped.")
        self._stopping = True
        # The parameter servers go last: they hold the variables that the chief is about to save.
        self._stop(self._tasks_except_ps())
        self._stop(list(self.running))

    def _tasks_except_ps(self) -> list[_Task]:
        return [task for task in self.running if not task.is_ps]

    def _stop(self, tasks: list[_Task]) -> None:
        for task in tasks:
            task.send(signal.SIGINT if self.interrupt == signal.SIGINT else signal.SIGTERM)
        self._wait_for(tasks, self._grace_secs)
        for task in filter(self.running.__contains__, tasks):
            _log(f"{task.name} is still running after {self._grace_secs:g} s, and is killed.")
            task.send(signal.SIGKILL)
        self._wait_for(tasks, math.inf)

    def _wait_for(self, tasks: list[_Task], seconds: float) -> None:
        """Handles events until `tasks` have ended, time is up or there is a reason to stop."""
        deadline = time.monotonic() + seconds
        while any(task in self.running for task in tasks) and time.monotonic() < deadline:
            if (self.failure or self.interrupt) and not self._stopping:
                return
            try:
                # In short waits, since a signal that lands on another thread does not wake this.
                event = self._events.get(timeout=0.1)
            except queue.Empty:
                continue
            if isinstance(event, _Task):
                self._on_task_ended(event)
            else:
                self._on_signal(event)

    def _on_task_ended(self, task: _Task) -> None:
        self.running.remove(task)
        code = task.process.returncode
        if code and not self._stopping:
            self.failure = code if code > 0 else 128 - code
            how = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
            _log(f"{task.name} {how}. Stopping the other tasks.")

    def _on_signal(self, number: signal.Signals) -> None:
        if number in (signal.SIGUSR1, signal.SIGUSR2):
            for task in self.running:
                task.send(number)
        elif self.interrupt is None:
            self.interrupt, self._interrupted_at = number, time.monotonic()
            _log(f"Received {number.name}. Tasks get {self._grace_secs:g} s to save and exit.")
        elif number == signal.SIGINT and time.monotonic() > self._interrupted_at + 0.5:
            # A second Ctrl-C. Supervisors repeat SIGTERM, and wrappers such as `timeout` deliver
            # one signal twice in a moment: neither must cost the save.
            _log("Received SIGINT while stopping. Killing every task.")
            for task in self.running:
                task.send(signal.SIGKILL)


@contextlib.contextmanager
def _signals_as_events(events: _Events) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
        numbers.append(signal.SIGHUP)
    previous = {
        number: signal.signal(number, lambda received, _: events.put(signal.Signals(received)))
        for number in numbers
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def launch(
    command: Sequence[str],
    *,
    workers: int,
    ps: int = 0,
    evaluator: bool = False,
    max_restarts: int = 0,
    grace_secs: float = 30,
) -> int:
    """Runs `command` once for each task, and returns the job's exit code.

    Args:
        command: The program and its arguments.
        workers: The number of tasks that train. The first of them is the chief.
        ps: The number of parameter servers.
        evaluator: Whether there is an evaluator task.
        max_restarts: How often all tasks are started again after one has failed.
        grace_secs: How long a task has to exit after it was asked to, before it is killed.

    Returns:
        0, or the code of the first task to fail in the last attempt, or 128 plus the number of the
        signal that stopped the launcher.
    """
    events = _Events()
    with _signals_as_events(events):
        for restarts in range(max_restarts + 1):
            if restarts:
                _log(f"Restarting every task ({restarts} of {max_restarts}).")
            attempt = _Attempt(events, grace_secs)
            with contextlib.ExitStack() as tasks:
                for config in _task_configs(workers, ps, evaluator):
                    attempt.running.append(_Task(command, config, restarts, events))
                    tasks.callback(attempt.running[-1].close)
                attempt.supervise()
            if attempt.interrupt:
                return 128 + attempt.interrupt
            if not attempt.failure:
                break
    return attempt.failure
