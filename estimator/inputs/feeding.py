"""Streams the rows of arrays through a queue, so that the data stays out of the graph."""

import contextlib
import numbers
import random
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

Tensors: TypeAlias = tf.Tensor | dict[str, tf.Tensor]
# The features alone, or the features and the labels.
InputFnResult: TypeAlias = Tensors | tuple[Tensors, Tensors]


@dataclass(frozen=True)
class Batching:
    """How rows are repeated, mixed and grouped."""

    batch_size: int
    num_epochs: int | None
    shuffle: bool | None
    queue_capacity: int | None
    num_threads: int

    def __post_init__(self) -> None:
        if not isinstance(self.shuffle, bool):
            raise ValueError(
                f"Received shuffle={self.shuffle!r}, expected True or False. It has no default: "
                "pass True to train, and False to keep the rows in order."
            )

    def batches(self, columns: Sequence[np.ndarray]) -> list[tf.Tensor]:
        """Returns a tensor for each of `columns`, which must be equally long."""
        if tf.executing_eagerly():
            raise RuntimeError(
                "This input_fn builds a queue, which needs a graph. Pass the function itself to "
                "an Estimator, or call it inside `with tf.Graph().as_default():`."
            )
        self._check()
        with v1.name_scope("enqueue_input"):
            queue = self._queue(columns)
            v1.train.add_queue_runner(_FeedingQueueRunner(queue, columns, self))
        dequeue = queue.dequeue_many if self.num_epochs is None else queue.dequeue_up_to
        return tf.nest.flatten(dequeue(self.batch_size))

    def row_numbers(self, length: int) -> Iterator[np.ndarray]:
        """Yields the rows that one thread enqueues, a batch at a time."""
        # The queue mixes only nearby rows. An unseeded start keeps workers, and short `train`
        # calls in a loop, from all seeing the same first rows.
        position = random.SystemRandom().randrange(length) if self.shuffle else 0
        end = np.inf if self.num_epochs is None else position + int(length * self.num_epochs)
        while position < end:
            stop = int(min(position + self.batch_size, end))
            yield np.arange(position, stop) % length
            position = stop

    def _check(self) -> None:
        counts = {"batch_size": self.batch_size, "num_threads": self.num_threads}
        if self.queue_capacity is not None:
            counts["queue_capacity"] = self.queue_capacity
        for name, count in counts.items():
            message = f"Received {name}={count!r}, expected a positive integer."
            if count is not None and not isinstance(count, numbers.Integral):
                raise TypeError(message)
            if count is None or count < 1:
                raise ValueError(message)
        if not isinstance(self.num_epochs, numbers.Real | None):
            raise TypeError(f"Received num_epochs={self.num_epochs!r}, expected a number or None.")
        if self.num_threads > 1 and (self.num_epochs is not None or not self.shuffle):
            tf.get_logger().warning(
                "Each of the %d input threads reads all the rows for num_epochs, and their "
                "batches interleave. Use num_threads=1 to evaluate or predict.",
                self.num_threads,
            )

    def _queue(self, columns: Sequence[np.ndarray]) -> tf.queue.QueueBase:
        capacity = self.queue_capacity or len(columns[0]) * (4 if self.shuffle else 1)
        layout = {
            "dtypes": [tf.as_dtype(column.dtype) for column in columns],
            "shapes": [column.shape[1:] for column in columns],
        }
        min_after_dequeue = capacity // 4 if self.shuffle else 0
        if self.shuffle:
            queue = tf.queue.RandomShuffleQueue(capacity, min_after_dequeue, **layout)
        else:
            queue = tf.queue.FIFOQueue(capacity, **layout)
        room = capacity - min_after_dequeue
        v1.summary.scalar(
            f"queue/{queue.name}fraction_over_{min_after_dequeue}_of_{room}_full",
            tf.cast(tf.maximum(queue.size() - min_after_dequeue, 0), tf.float32) / room,
        )
        return queue


class _FeedingQueueRunner(tf.compat.v1.train.QueueRunner):
    """A queue runner whose threads feed rows from memory."""

    def __init__(
        self, queue: tf.queue.QueueBase, columns: Sequence[np.ndarray], batching: Batching
    ) -> None:
        self._columns = columns
        self._batching = batching
        self._placeholders = [v1.placeholder(dtype) for dtype in queue.dtypes]
        self._fed_sessions: weakref.WeakSet[tf.compat.v1.Session] = weakref.WeakSet()
        super().__init__(queue, [queue.enqueue_many(self._placeholders)])

    def create_threads(
        self,
        sess: tf.compat.v1.Session,
        coord: tf.train.Coordinator | None = None,
        daemon: bool = False,
        start: bool = False,
    ) -> list[threading.Thread]:
        if sess in self._fed_sessions:
            return []
        self._fed_sessions.add(sess)
        count = self._batching.num_threads
        # Each thread but the last to finish can acquire this. The last one closes the queue.
        other_feeders = threading.Semaphore(count - 1)
        jobs: list[Callable[[], None]] = [lambda: self._feed(sess, coord, other_feeders)] * count
        if coord:
            jobs.append(lambda: self._cancel_on_stop(sess, coord))
        threads = [threading.Thread(target=job, name=self.name, daemon=daemon) for job in jobs]
        for thread in threads:
            if coord:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _feed(
        self,
        session: tf.compat.v1.Session,
        coord: tf.train.Coordinator | None,
        other_feeders: threading.Semaphore,
    ) -> None:
        try:
            for rows in self._batching.row_numbers(len(self._columns[0])):
                if coord and coord.should_stop():
                    return
                values = (column[rows] for column in self._columns)
                session.run(self.enqueue_ops, dict(zip(self._placeholders, values, strict=True)))
        except tf.errors.CancelledError:
            return  # The queue or the session was closed.
        except Exception as error:
            if coord:
                coord.request_stop(error)
                return
            self.exceptions_raised.append(error)
            _close(session, self.cancel_op)  # Otherwise the reader would wait for ever.
            raise
        if not other_feeders.acquire(blocking=False):
            _close(session, self.close_op)

    def _cancel_on_stop(self, session: tf.compat.v1.Session, coord: tf.train.Coordinator) -> None:
        coord.wait_for_stop()
        _close(session, self.cancel_op)


def _close(session: tf.compat.v1.Session, closing_op: tf.Operation) -> None:
    """Closes the queue, unless it or the session is closed already."""
    with contextlib.suppress(RuntimeError, tf.errors.OpError):
        session.run(closing_op)
