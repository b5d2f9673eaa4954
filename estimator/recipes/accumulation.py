"""Gradient accumulation."""

import functools
from typing import Any

import tensorflow as tf

from .checks import check_count
from .graphs import run_if
from .pieces import Gradient, Piece, Update, map_values, scaled, widened
from .variables import copies, create_state


class _DenseSum:
    def __init__(self, gradient: Gradient, variable: tf.Variable, **where: Any) -> None:
        name = f"{variable.op.name}/accumulated"
        self._gradient = tf.cast(gradient, widened(gradient.dtype))
        self._total = create_state(name, 0, self._gradient.dtype, shape=variable.shape, **where)

    def add(self) -> Any:
        return self._total.assign_add(self._gradient, read_value=False)

    def read(self) -> Gradient:
        return self._total.read_value()

    def clear(self) -> Any:
        return self._total.assign(tf.zeros(self._total.shape, self._total.dtype), read_value=False)


class _SparseSum:
    """Lists the rows that were looked up, so its size follows the batches and not the table."""

    def __init__(self, gradient: Gradient, variable: tf.Variable, **where: Any) -> None:
        name, shape = f"{variable.op.name}/accumulated", [None, *variable.shape[1:]]
        self._gradient = gradient
        self._values = create_state(f"{name}_values", 0, gradient.dtype, shape=shape, **where)
        self._rows = create_state(f"{name}_rows", 0, tf.int64, shape=[None], **where)

    def add(self) -> Any:
        rows = tf.cast(self._gradient.indices, tf.int64)
        return [
            kept.assign(tf.concat([kept, new], 0), read_value=False)
            for kept, new in ((self._values, self._gradient.values), (self._rows, rows))
        ]

    def read(self) -> Gradient:
        values, rows = self._values.read_value(), self._rows.read_value()
        return tf.IndexedSlices(values, rows, tf.cast(self._gradient.dense_shape, tf.int64))

    def clear(self) -> Any:
        return [kept.assign(kept[:0], read_value=False) for kept in (self._values, self._rows)]


class _Accumulate(Piece):
    name = "accumulate"
    whole_step = True

    def __init__(self, batches: int) -> None:
        self.batches = batches

    def apply(self, update: Update) -> Update:
        if self.batches == 1:
            return update
        # Workers that update parameter servers on their own would spoil one another's sums.
        on_servers = tf.DeviceSpec.from_string(copies(update.gradients[0][1])[0].device).job == "ps"
        where: dict[str, Any] = {"device": update.device, "saved": not on_servers}
        count = create_state("accumulated_batches", 0, tf.int64, **where)
        sums = [
            (_SparseSum if isinstance(g, tf.IndexedSlices) else _DenseSum)(g, v, **where)
            for g, v in update.gradients
        ]

        # Count a batch only once its gradients exist: the input may end instead.
        with tf.control_dependencies(update.work):
            added = run_if(update.due, lambda: [count.assign_add(1).op, [s.add() for s in sums]])
        with tf.control_dependencies([added]):
            seen, totals = count.read_value(), [total.read() for total in sums]
        due = update.due_if(seen >= self.batches)
        with tf.control_dependencies([tf.group(seen, totals)]):
            cleared = run_if(due, lambda: [count.assign(0).op, [s.clear() for s in sums]])

        if update.mean:
            totals = [scaled(total, 1 / tf.maximum(seen, 1)) for total in totals]
        gradients = [
            (map_values(functools.partial(tf.cast, dtype=gradient.dtype), total), variable)
            for total, (gradient, variable) in zip(totals, update.gradients, strict=True)
        ]
        return update.then(cleared, due=due, gradients=gradients)


def accumulate(batches: int) -> Piece:
    """Makes one update, and one global step, from every `batches` runs of the train op.

        minimize(loss, accumulate(4), clip_by_global_norm(1.0), optimizer)

    Later pieces see the gradient of the large batch. A partial sum is saved in checkpoints,
    except with parameter servers, where each worker keeps its own.
    """
    check_count("batches", batches)
    return _Accumulate(batches)
