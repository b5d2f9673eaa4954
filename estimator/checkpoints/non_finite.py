"""Finds out whether the weights hold a NaN or an infinity, in one pass and with no copy."""

import enum

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import reopened

# An op with one of these words in its type works on some rows of a variable, in place.
_SPARSE_WORDS = ("Sparse", "Scatter", "Gather")


class Severity(enum.IntEnum):
    """How bad the worst trainable weight is."""

    FINITE = 0
    INFINITE = 1
    NAN = 2


class WeightCheck:
    """Checks the trainable variables of the default graph."""

    def __init__(self) -> None:
        self._global_step = v1.train.get_global_step().read_value()
        self._values: list[tf.Tensor] = []
        self._sums: list[tf.Tensor] = []
        self._extremes: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}
        self._spare_copies: list[tf.Operation] = []
        trainable = set(map(id, v1.trainable_variables()))
        for variable in v1.global_variables():
            first_replica = getattr(variable, "values", [variable])[0]
            with tf.device(first_replica.device):
                spare_copy = _spare_the_copy(first_replica)
                self._spare_copies += spare_copy
                if id(variable) in trainable and variable.dtype.is_floating:
                    with tf.control_dependencies(spare_copy):
                        self._values.append(first_replica.read_value())
                    self._sums.append(tf.reduce_sum(self._values[-1]))

    def run(self, session: v1.Session) -> tuple[int, Severity]:
        """Returns the global step, and how bad the worst weight is.

        One run reads both, since a session takes long to prepare each new kind of run. A save that
        follows at once reads sparsely updated variables without a copy, too.
        """
        step, sums, _ = session.run([self._global_step, self._sums, self._spare_copies])
        return step, self._severity(session, sums)

    def _severity(self, session: v1.Session, sums: list[np.floating]) -> Severity:
        # A finite sum proves that every term is finite. Any other sum may just have overflowed.
        suspects = [i for i, total in enumerate(sums) if not np.isfinite(np.float64(total))]
        if not suspects:
            return Severity.FINITE
        extremes = np.array(session.run([self._extremes_of(i) for i in suspects]), np.float64)
        if np.isnan(extremes).any():
            return Severity.NAN
        return Severity.INFINITE if np.isinf(extremes).any() else Severity.FINITE

    def _extremes_of(self, index: int) -> tuple[tf.Tensor, tf.Tensor]:
        if index not in self._extremes:
            value = self._values[index]
            with reopened(value.graph), tf.device(self._sums[index].device):
                self._extremes[index] = tf.reduce_min(value), tf.reduce_max(value)
        return self._extremes[index]


def _spare_the_copy(variable: tf.Variable) -> list[tf.Operation]:
    """The op, if one is needed, after which reads of a variable share its buffer.

    TensorFlow copies a resource variable on every read once it has been used sparsely. This op
    turns that off until the next sparse use, which costs nothing if no read is still held.
    """
    handle = getattr(variable, "handle", None)
    users = [] if handle is None else handle.consumers()
    is_sparse = any(word in op.type for op in users for word in _SPARSE_WORDS)
    return [tf.raw_ops.DisableCopyOnRead(resource=handle)] if is_sparse else []
