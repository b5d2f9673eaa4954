"""A worker's link to the other synchronous workers: messages, and a watch on their heartbeats."""

import contextlib
import functools
import json
import time
import uuid
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.speed import prepare_call
from ...config import RunConfig
from ...graphs import reachable
from ...loop.fetching import PreparedCall
from ...loop.session import SessionTarget
from ...spec import Nest
from ..heartbeats import PEER_LOST_CODE, HeartbeatTable, exit_process

# The group key and instance key of the message exchange, far from those that strategies count up.
_COLLECTIVE_KEY = 0x45535431
_CHUNK_BYTES = 128
_HOW_TO_RESUME = "Start all workers again, and they resume from the last checkpoint."

# By session target. A group lasts as long as the process, as do those of the other workers.
_groups: dict[str, "WorkerGroup"] = {}


def worker_group(config: RunConfig, target: SessionTarget) -> "WorkerGroup":
    """This process's group, which is created on the first call."""
    if target.master not in _groups:
        _groups[target.master] = WorkerGroup(config, target)
    return _groups[target.master]


class WorkerGroup:
    """The synchronous workers, as one of them sees them.

    Attributes:
        name: This worker's name, such as "worker:0".
        chief_works_alone: Whether this is the chief, and is doing something that the other workers
            do not, such as saving. They wait in `all_gather` meanwhile.
    """

    def __init__(self, config: RunConfig, target: SessionTarget) -> None:
        self.name = f"{config.task_type}:{config.task_id}"
        self.chief_works_alone = False
        self._size = config.num_worker_replicas
        self._calls = 0
        # A restarted worker gets a new id, so the others still see that the old one has died.
        heartbeat = f"alive {self.name} {uuid.uuid4().hex}"
        self._table = HeartbeatTable(config, heartbeat, reconnects=False)
        with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
            self._chunk = v1.placeholder(tf.int32, [1, _CHUNK_BYTES // 4])
            self._all_chunks = tf.raw_ops.CollectiveGatherV2(
                input=self._chunk,
                group_size=self._size,
                group_key=_COLLECTIVE_KEY,
                instance_key=_COLLECTIVE_KEY,
                ordering_token=[],
            )
        self._session = v1.Session(target.master, graph, target.session_config)
        self._exchange: PreparedCall | None = None

    def all_gather(self, message: object) -> list[Any]:
        """Waits until every worker has called this, and returns all their messages.

        A message is anything that JSON can hold. It is sent in chunks of a fixed size, padded with
        zero bytes, until every worker's message has ended.
        """
        unsent, received = json.dumps(message).encode(), [b""] * self._size
        while not all(text.endswith(b"\0") for text in received):
            chunk, unsent = unsent[:_CHUNK_BYTES].ljust(_CHUNK_BYTES, b"\0"), unsent[_CHUNK_BYTES:]
            try:
                self._exchange = self._exchange or prepare_call(
                    self._session, [self._all_chunks.name], feeds=[self._chunk.name]
                )
                (chunks,) = self._exchange(np.frombuffer(chunk, np.int32).reshape([1, -1]))
            except tf.errors.OpError as error:
                raise lost_contact_error() from error
            received = [text + row.tobytes() for text, row in zip(received, chunks, strict=True)]
        return [json.loads(text.rstrip(b"\0")) for text in received]

    def mean_in_graph(self, value: tf.Tensor) -> tf.Tensor:
        """The mean of a float32 scalar over the workers. A run may compute only one of these."""
        with tf.device("/cpu:0"):
            total = tf.raw_ops.CollectiveReduceV2(
                input=tf.reshape(value, [1]),
                group_size=self._size,
                group_key=_COLLECTIVE_KEY,
                instance_key=_COLLECTIVE_KEY + 1,
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
            )
            return total[0] / self._size

    @contextlib.contextmanager
    def watching(self, config: RunConfig) -> Iterator[None]:
        """Spans a call of train or evaluate. If another worker dies or fails, this process exits.

        It would otherwise wait for ever in a collective op. An error in this process is posted for
        the other workers to see.
        """
        if self.chief_works_alone:
            raise RuntimeError(
                "Saving listeners run on the chief alone, so they cannot use a strategy that "
                "spans workers. Leave `eval_distribute` unset, or add an evaluator task."
            )
        self._calls += 1
        failure_prefix = f"failed {self._calls} "
        check = functools.partial(self._check_workers, config, failure_prefix, time.time())
        with self._table.after_each_heartbeat(check):
            try:
                yield
            except BaseException:
                self._table.post(failure_prefix + self.name)
                raise
            finally:
                self.chief_works_alone = False

    def _check_workers(self, config: RunConfig, failure_prefix: str, began: float) -> None:
        table, timeout = self._table, config.heartbeat_timeout_secs
        silent = f"has had no heartbeat for {timeout:g} s (`heartbeat_timeout_secs`)"
        if table.has_answered and table.secs_since_answer() > timeout:
            _exit_for_restart(f"the chief {silent}")
        for key, age in table.ages.items():
            if key.startswith("alive ") and age > timeout:
                _exit_for_restart(f"{key.split()[1]} {silent}")
            # Wait a little first, since this worker may be about to raise the same error itself.
            if key.startswith(failure_prefix) and age > timeout / 4:
                failed = key.removeprefix(failure_prefix)
                if failed != self.name:
                    _exit_for_restart(f"{failed} has failed, and its log says why")
        present = sorted({key.split()[1] for key in table.ages if key.startswith("alive ")})
        if len(present) < self._size and time.time() - began > config.session_creation_timeout_secs:
            exit_process(
                f"of {self._size} workers, only {present} have reached the chief within "
                "`session_creation_timeout_secs`. Check the others' logs, and TF_CONFIG."
            )


def _exit_for_restart(reason: str) -> NoReturn:
    exit_process(f"{reason}. {_HOW_TO_RESUME}", PEER_LOST_CODE)


class _LostContactError(SystemExit, RuntimeError):
    """A RuntimeError that, unless it is caught, ends the process with its `code`."""


def lost_contact_error() -> RuntimeError:
    """Logs that another worker is gone, and returns the error to raise."""
    message = f"Lost contact with another worker, which has probably died. {_HOW_TO_RESUME}"
    tf.get_logger().error(message)  # Python prints nothing for a SystemExit.
    error = _LostContactError(message)
    error.code = PEER_LOST_CODE
    return error


def collective_ops_behind(graph: tf.Graph, fetches: Nest) -> list[str]:
    """The names of the collective ops that run when `fetches` are fetched."""
    leaves = tf.nest.flatten(fetches, expand_composites=True)
    elements = [graph.as_graph_element(leaf) for leaf in leaves if leaf is not None]
    ops = reachable(getattr(element, "op", element) for element in elements)
    return [op.name for op in ops if op.type.startswith("Collective")]
