"""What the tasks of a parameter server job post in the heartbeat table.

A task's heartbeat is "<phase> <name>", such as "working worker:0". The chief also posts `READY`,
`STOP` and `OVER`, in that order.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from ...config import RunConfig
from ...loop.hooks.base import Hook
from ..heartbeats import HEARTBEAT_SECS, HeartbeatTable

# The phases of a task.
WORKING = "working"
ENDING = "ending"  # A worker takes no more steps, but its hooks may still use the variables.
IDLE = "idle"  # A worker has finished, and stays only because other tasks need its server.
DONE = "done"
PHASES = (WORKING, ENDING, IDLE, DONE)

# The announcements of the chief.
READY = "ready"  # The variables have values.
STOP = "stop"  # The workers are to take no more steps.
OVER = "over"  # All tasks may exit.

# Calls `Estimator.train` with some more hooks.
TrainFn = Callable[[Sequence[Hook]], None]

# The session targets at which this process has seen a job to its end.
_finished_targets: set[str] = set()


@contextlib.contextmanager
def taking_part(config: RunConfig) -> Iterator[HeartbeatTable]:
    """Posts this task's heartbeat as `WORKING`, and at the end as `DONE`."""
    if config.master in _finished_targets:
        raise RuntimeError(
            "Parameter servers exit when `train_and_evaluate` ends, so a job can call it once. "
            "Give that call the final `max_steps`, or start the job again."
        )
    heartbeat = f"{WORKING} {config.task_type}:{config.task_id}"
    with contextlib.closing(HeartbeatTable(config, heartbeat, reconnects=True)) as table:
        yield table
        enter_phase(table, DONE)
    _finished_targets.add(config.master)


def enter_phase(table: HeartbeatTable, phase: str) -> None:
    """Changes the phase in this task's heartbeat, and posts it at once."""
    _, name = table.heartbeat.split()
    table.heartbeat = f"{phase} {name}"
    table.post()


def wait_while(condition: Callable[[], object], deadline: float) -> None:
    """Returns when `condition()` is false, or `time.monotonic()` has reached `deadline`."""
    while condition() and time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECS / 5)


def no_chief_error(config: RunConfig) -> tf.errors.OpError:
    message = (
        f"The chief has not answered for {config.session_creation_timeout_secs:g} s "
        "(`session_creation_timeout_secs`). Check its log, and its address in TF_CONFIG. "
        "It answers a new task only while every parameter server is up, so check those too."
    )
    return tf.errors.DeadlineExceededError(None, None, message)
