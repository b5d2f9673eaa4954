"""Private names that make a strategy's collective ops work in a graph that runs many times."""

import contextlib
import functools
import math
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.distribute.cross_device_ops import CollectiveAllReduce
from tensorflow.python.distribute.cross_device_utils import CollectiveReplicaLauncher

_FIRST_INSTANCE_KEY = 2**29  # Far from the keys that strategies count up.
# The sizes that a gathered tensor is padded to: four for each doubling.
_PADDED_SIZES = sorted({math.ceil(2 ** (quarter / 4)) for quarter in range(4 * 31)})


@contextlib.contextmanager
def collectives_for_sessions(strategy: tf.distribute.Strategy | None) -> Iterator[None]:
    """Within this, `strategy` adds collective ops that suit a session.

    A strategy that was created eagerly counts on `tf.function` to give each op a new instance key
    on each call, and to order the NCCL ops. A session does neither.
    """
    extended = getattr(strategy, "extended", None)
    names = ("_cross_device_ops", "_host_cross_device_ops", "_collective_ops")
    found = {getattr(extended, name, None) for name in names}
    with contextlib.ExitStack() as undo:
        for ops in (ops for ops in found if isinstance(ops, CollectiveAllReduce)):
            # With this, only batches of tensors use NCCL, as in a strategy created in a graph.
            undo.callback(setattr, ops, "_limited_nccl", ops._limited_nccl)
            ops._limited_nccl = True
            for launcher in ops._launchers:
                if "_all_gather" not in vars(launcher):  # An enclosing call may have set it.
                    launcher._all_gather = functools.partial(_gather_any_size, launcher)
                    undo.callback(delattr, launcher, "_all_gather")
        yield


def is_in_v1_control_flow(op: tf.Operation) -> bool:
    """Whether an op is in a branch or a loop that is made of Switch and Merge ops."""
    return op._control_flow_context is not None


def _gather_any_size(
    launcher: CollectiveReplicaLauncher,
    tensor: tf.Tensor,
    options: tf.distribute.experimental.CommunicationOptions,
) -> tf.Tensor:
    """Concatenates the replicas' tensors, whose common shape may change from step to step.

    TensorFlow fixes the shape for an instance key when it first runs. So the tensor is padded to
    one of a few sizes, and each size has a key of its own.
    """
    if tf.executing_eagerly():
        return type(launcher)._all_gather(launcher, tensor, options)
    options = launcher._options.merge(options)
    hint = options.implementation.value
    if hint == "NCCL" and tensor.graph._get_control_flow_context() is not None:
        hint = "RING"  # A control edge out of such a branch cannot give the op a place in an order.
    with tf.device(launcher._device):
        size, shape = tf.size(tensor), tf.shape(tensor)
        choice = tf.reduce_sum(tf.cast(size > _PADDED_SIZES, tf.int32))
        padding = tf.gather(_PADDED_SIZES, choice) - size
        first_key = _FIRST_INSTANCE_KEY + launcher._next_instance_key() * len(_PADDED_SIZES)
        rows = tf.raw_ops.CollectiveGatherV2(
            input=tf.pad(tf.reshape(tensor, [1, size]), [[0, 0], [0, padding]]),
            group_size=launcher._group_size,
            group_key=launcher._group_key,
            instance_key=first_key + choice,
            ordering_token=[],
            communication_hint=hint,
            timeout_seconds=options.timeout_seconds or 0,
        )
        whole_shape = tf.concat([shape[:1] * launcher._group_size, shape[1:]], 0)
        gathered = tf.reshape(rows[:, :size], whole_shape)
    gathered.set_shape(tf.TensorShape([None]).concatenate(tensor.shape[1:]))
    return gathered
