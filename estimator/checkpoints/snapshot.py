"""Copies what a `Saver` saves, so that it can be written while the originals change.

The copy stays inside the session, in the main memory of the task that would have written each
tensor. It is written by duplicates of the saver's own ops, so the files are the saver's, whatever
it saves and however it shards them.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import saver_that_runs
from .._tf.session import reopened
from ..graphs import before, depth_first
from .durable import write_durably

# The inputs of a `SaveV2` op are the prefix, the keys, the slices, and then the tensors.
_FIRST_TENSOR = 3
# It ends the name of each staging area that holds a copy.
_AREA_SUFFIX = "/estimator_snapshot"

# The types for which the `Snapshot` op has a kernel.
_PLAIN_TYPES = frozenset(
    tf.as_dtype(name)
    for name in (
        *("bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    )
)


def why_not_copyable(saver: v1.train.Saver, graph: tf.Graph) -> str | None:
    """The reason that no `Snapshot` can be made of a saver's tensors, if there is one."""
    for op in _writing_ops(graph.as_graph_element(saver.saver_def.save_tensor_name).op):
        if op.type == "SaveV2":
            for tensor in op.inputs[_FIRST_TENSOR:]:
                if not _can_freeze(tensor):
                    return f"TensorFlow cannot copy {tensor.name}, of the type {tensor.dtype.name}"
        elif op.op_def.is_stateful and op.type != "MergeV2Checkpoints":
            return f"the Saver's builder saves with an op of the type {op.type}"
    return None


def holds_a_snapshot(op: tf.Operation) -> bool:
    """Whether an op works on the staging area of a `Snapshot`. No step runs such an op."""
    is_staging = op.type in ("Stage", "StagePeek", "StageClear")
    return is_staging and op.get_attr("shared_name").decode().endswith(_AREA_SUFFIX)


class Snapshot:
    """Adds ops to a graph that hold one copy of a saver's tensors at a time, and write it."""

    def __init__(self, saver: v1.train.Saver, graph: tf.Graph) -> None:
        self._take: list[tf.Operation] = []
        self._release: list[tf.Operation] = []
        save_op = graph.as_graph_element(saver.saver_def.save_tensor_name).op
        with reopened(graph), tf.device(None), graph.name_scope("snapshot"):
            duplicate = self._duplicate_writing_ops(save_op)
        self._saver = saver_that_runs(saver, duplicate.outputs[0])

    def take(self, session: v1.Session) -> None:
        """Copies the tensors."""
        session.run(self._take)

    def write(self, session: v1.Session, prefix: str) -> None:
        """Writes the copy to the disk, and frees it. Any thread may call this."""
        # The wrappers around a session watch what the hooks run, and are for their thread alone.
        session = inspect.unwrap(session)
        with session.graph.as_default(), self._released_afterwards(session):
            write_durably(self._saver, session, prefix, on_this_thread=True)

    @contextlib.contextmanager
    def _released_afterwards(self, session: v1.Session) -> Iterator[None]:
        try:
            yield
        except Exception:
            with contextlib.suppress(tf.errors.OpError):  # The first error is the one to report.
                session.run(self._release)
            raise
        session.run(self._release)

    def _duplicate_writing_ops(self, save_op: tf.Operation) -> tf.Operation:
        """Returns an op that does what `save_op` does, but with the copied tensors."""

        @functools.cache
        def duplicate(op: tf.Operation) -> tf.Operation:
            if op.type == "SaveV2":
                inputs, controls = [*op.inputs[:_FIRST_TENSOR], *self._hold_tensors_of(op)], []
            else:
                inputs = [duplicate(t.op).outputs[t.value_index] for t in op.inputs]
                controls = [duplicate(control) for control in op.control_inputs]
                if all(duplicate(earlier) is earlier for earlier in before(op)):
                    return op  # It does not wait for any write, so both savers can use it.
            dtypes = [tensor.dtype for tensor in op.outputs]
            with tf.device(op.device), tf.control_dependencies(controls):
                return op.graph.create_op(op.type, inputs, dtypes, attrs=dict(op.node_def.attr))

        return duplicate(save_op)

    def _hold_tensors_of(self, op: tf.Operation) -> list[tf.Tensor]:
        """Adds the ops that copy and free what a `SaveV2` op saves, and returns the copies."""
        tensors, name = op.inputs[_FIRST_TENSOR:], op.name + _AREA_SUFFIX
        cpu = tf.DeviceSpec.from_string(op.device).replace(device_type="CPU", device_index=0)
        dtypes = [tensor.dtype.base_dtype for tensor in tensors]
        with tf.device(cpu.to_string()):
            release = tf.raw_ops.StageClear(dtypes=dtypes, shared_name=name)
        # All three ops must be in one task, even if the saver's device names none.
        with op.graph.colocate_with(release):
            # A parameter server may still hold a copy from a session that was lost.
            with tf.control_dependencies([release]):
                copies = [_frozen(tensor) for tensor in tensors]
                self._take.append(tf.raw_ops.Stage(values=copies, shared_name=name))
            self._release.append(release)
            return tf.raw_ops.StagePeek(index=0, dtypes=dtypes, shared_name=name)


def _writing_ops(save_op: tf.Operation) -> Iterator[tf.Operation]:
    """The ops of a save, without those that compute the tensors to be saved."""

    def neighbors(op: tf.Operation) -> list[tf.Operation]:
        return [t.op for t in op.inputs[:_FIRST_TENSOR]] if op.type == "SaveV2" else before(op)

    return depth_first([save_op], neighbors)


def _can_freeze(tensor: tf.Tensor) -> bool:
    return tensor.dtype.base_dtype in (*_PLAIN_TYPES, tf.string) or _never_changes(tensor)


def _never_changes(tensor: tf.Tensor) -> bool:
    """Whether a tensor is a serialized iterator, or a read of a resource variable.

    An update of a resource variable moves to a new buffer while a read still holds the old one.
    """
    op = tensor.op
    while op.type == "Identity":
        op = op.inputs[0].op
    return op.type in ("SerializeIterator", "ReadVariableOp")


def _frozen(tensor: tf.Tensor) -> tf.Tensor:
    """The value of a tensor, in a buffer that no later step writes to.

    Reference variables and dense hash tables hand out the very buffer that they update. `Snapshot`
    copies a buffer only if something else holds it, so it does not copy again what has just come
    from a GPU, or from a sparsely updated variable, which TensorFlow copies on every read.
    """
    if tensor.dtype.base_dtype in _PLAIN_TYPES:
        return tf.raw_ops.Snapshot(input=tensor)
    return tensor if _never_changes(tensor) else tf.raw_ops.DeepCopy(x=tensor)
