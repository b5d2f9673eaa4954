"""Gradient accumulation."""

import functools
from collections.abc import Callable

import tensorflow as tf

from .checks import check_count
from .gradient_math import Gradient, at_least_float32, map_values, scaled
from .graphs import run_if
from .pieces import Piece, Update
from .variables import copies, create_state

# `create_state`, with the device and whether to save chosen already.
_StateFactory = Callable[..., tf.Variable]


class _DenseSum:
    """The running sum of a dense gradient."""

    def __init__(self, gradient: Gradient, variable: tf.Variable, create: _StateFactory) -> None:
        name = f"{variable.op.name}/accumulated"
        self._gradient = tf.cast(gradient, at_least_float32(gradient.dtype))
        self._total = create(name, 0, self._gradient.dtype, shape=variable.shape)

    def add(self) -> tf.Operation:
        return self._total.assign_add(self._gradient, read_value=False)

    def read(self) -> Gradient:
        return self._total.read_value()

    def clear(self) -> tf.Operation:
        return self._total.assign(tf.zeros(self._total.shape, self._total.dtype), read_value=False)


class _SparseSum:
    """The running sum of a sparse gradient, as a list of rows that grows with each batch."""

    def __init__(self, gradient: Gradient, variable: tf.Variable, create: _StateFactory) -> None:
        name, shape = f"{variable.op.name}/accumulated", [None, *variable.shape[1:]]
        self._gradient = gradient
        self._values = create(f"{name}_values", 0, gradient.dtype, shape=shape)
        self._rows = create(f"{name}_rows", 0, tf.int64, shape=[None])

    def add(self) -> list[tf.Operation]:
        rows = tf.cast(self._gradient.indices, tf.int64)
        return [
            kept.assign(tf.concat([kept, new], 0), read_value=False)
            for kept, new in ((self._values, self._gradient.values), (self._rows, rows))
        ]

    def read(self) -> Gradient:
        values, rows = self._values.read_value(), self._rows.read_value()
        return tf.IndexedSlices(values, rows, tf.cast(self._gradient.dense_shape, tf.int64))

    def clear(self) -> list[tf.Operation]:
        return [kept.assign(kept[:0], read_value=False) for kept in (self._values, self._rows)]


class _Accumulate(Piece):
    name = "accumulate"
    concerns_whole_step = True

    def __init__(self, batches: int) -> None:
        self.batches = batches

    def apply(self, update: Update) -> Update:
        if self.batches == 1:
            return update
        # With parameter servers each worker updates on its own, so it needs a sum of its own. A
        # checkpoint has room for only one, so then none is saved.
        on_servers = tf.DeviceSpec.from_string(copies(update.gradients[0][1])[0].device).job == "ps"
        create = functools.partial(create_state, device=update.device, saved=not on_servers)
        count = create("accumulated_batches", 0, tf.int64)
        sums = [
            (_SparseSum if isinstance(g, tf.IndexedSlices) else _DenseSum)(g, v, create)
            for g, v in update.gradients
        ]

        def add_batch() -> list:
            return [count.assign_add(1).op, [total.add() for total in sums]]

        def clear() -> list:
            return [count.assign(0).op, [total.clear() for total in sums]]

        # A batch is counted only once its gradients exist, because the input may have ended.
        with tf.control_dependencies(update.ops):
            added = run_if(update.condition, add_batch)
        with tf.control_dependencies([added]):
            seen, totals = count.read_value(), [total.read() for total in sums]
        is_complete = update.condition_and(seen >= self.batches)
        with tf.control_dependencies([tf.group(seen, totals)]):
            cleared = run_if(is_complete, clear)

        if update.mean:
            totals = [scaled(total, 1 / tf.maximum(seen, 1)) for total in totals]
        gradients = [
            (map_values(functools.partial(tf.cast, dtype=gradient.dtype), total), variable)
            for total, (gradient, variable) in zip(totals, update.gradients, strict=True)
        ]
        return update.extended(cleared, condition=is_complete, gradients=gradients)


def accumulate(batches: int) -> Piece:
    """Makes one update, and one global step, from every `batches` runs of the train op.

        minimize(loss, accumulate(4), clip_by_global_norm(1.0), optimizer)

    Later pieces see the gradient of the combined batch. A partial sum is saved in checkpoints,
    except with parameter servers, where each worker keeps its own.

    Args:
        batches: How many batches make one update.

    Returns:
        A piece for `minimize`. It goes before every optimizer.

    Raises:
        TypeError: If `batches` is not an integer.
        ValueError: If `batches` is less than 1.
    """
    check_count("batches", batches)
    return _Accumulate(batches)
