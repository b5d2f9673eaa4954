"""Private names that make a strategy's collective ops work in a graph that runs many times."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.distribute.cross_device_ops import CollectiveAllReduce
from tensorflow.python.distribute.cross_device_utils import CollectiveReplicaLauncher

_Options: TypeAlias = tf.distribute.experimental.CommunicationOptions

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
            spans_workers = ops._group_size > len(ops._launchers)
            if spans_workers and "_all_reduce" not in vars(ops):
                ops._all_reduce = functools.partial(_all_reduce_slices_together, ops)
                undo.callback(delattr, ops, "_all_reduce")
            for launcher in ops._launchers:
                if "_all_gather" not in vars(launcher):  # An enclosing call may have set it.
                    launcher._all_gather = functools.partial(_gather_any_size, launcher)
                    undo.callback(delattr, launcher, "_all_gather")
        yield


def is_in_v1_control_flow(op: tf.Operation) -> bool:
    """Whether an op is in a branch or a loop that is made of Switch and Merge ops."""
    return op._control_flow_context is not None


def _all_reduce_slices_together(
    ops: CollectiveAllReduce,
    reduce_op: tf.distribute.ReduceOp,
    value: Any,
    replica: int,
    options: _Options,
) -> Any:
    """Reduces a nest as TensorFlow does, but gathers all its `IndexedSlices` at once.

    TensorFlow makes three exchanges for each. This makes one for the sizes and one for each type.
    """
    reduce_as_usual = functools.partial(type(ops)._all_reduce, ops, reduce_op)
    launcher, leaves = ops._launchers[replica], tf.nest.flatten(value)
    sparse = [leaf for leaf in leaves if isinstance(leaf, tf.IndexedSlices)]
    uses_nccl = launcher._options.merge(options).implementation.value == "NCCL"
    if len(sparse) < 2 or uses_nccl or tf.executing_eagerly():
        return reduce_as_usual(value, replica, options)

    dense = [leaf for leaf in leaves if not isinstance(leaf, tf.IndexedSlices)]
    dense_results = iter(reduce_as_usual(dense, replica, options))
    results = []
    with tf.device(launcher._device):
        parts = [part for slices in sparse for part in (slices.values, slices.indices)]
        gathered = iter(_gather_together(launcher, list(map(tf.convert_to_tensor, parts)), options))
        for leaf in leaves:
            if isinstance(leaf, tf.IndexedSlices):
                values, indices = next(gathered), next(gathered)
                if reduce_op == tf.distribute.ReduceOp.MEAN:
                    values /= launcher._group_size
                results.append(tf.IndexedSlices(values, indices, leaf.dense_shape))
            else:
                results.append(next(dense_results))
    return tf.nest.pack_sequence_as(value, results)


def _gather_together(
    launcher: CollectiveReplicaLauncher, tensors: Sequence[tf.Tensor], options: _Options
) -> list[tf.Tensor]:
    """For each tensor, the concatenation of the replicas' rows, of which each has any number."""
    own_lengths = tf.stack([tf.shape(tensor)[0] for tensor in tensors])
    lengths = type(launcher)._all_gather(launcher, own_lengths[None], options)
    lengths = tf.ensure_shape(lengths, [launcher._group_size, len(tensors)])
    total_lengths = tf.unstack(tf.reduce_sum(lengths, 0))
    row_shapes = [tf.shape(tensor)[1:] for tensor in tensors]
    sizes = lengths * tf.stack([tf.reduce_prod(shape) for shape in row_shapes])

    gathered = {}
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        chosen = [index for index, tensor in enumerate(tensors) if tensor.dtype == dtype]
        chosen_sizes = tf.gather(sizes, chosen, axis=1)
        used = tf.reduce_sum(chosen_sizes, 1)
        longest = tf.reduce_max(used)
        own = tf.concat([tf.reshape(tensors[index], [-1]) for index in chosen], 0)
        rows = _gather_any_size(launcher, tf.pad(own, [[0, longest - tf.size(own)]]), options)
        # Each replica has sent its part of each tensor, and then its padding.
        piece_sizes = tf.concat([chosen_sizes, (longest - used)[:, None]], 1)
        pieces_each = len(chosen) + 1
        pieces = tf.split(rows, tf.reshape(piece_sizes, [launcher._group_size * pieces_each]))
        for place, index in enumerate(chosen):
            shape = tf.concat([[total_lengths[index]], row_shapes[index]], 0)
            gathered[index] = tf.reshape(tf.concat(pieces[place::pieces_each], 0), shape)
            gathered[index].set_shape(tf.TensorShape([None]).concatenate(tensors[index].shape[1:]))
    return [gathered[index] for index in range(len(tensors))]


def _gather_any_size(
    launcher: CollectiveReplicaLauncher,
    tensor: tf.Tensor,
    options: _Options,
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
