"""Queues that batch examples of a similar kind, from `tf.contrib.training`."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

Example = Sequence[Any] | Mapping[str, Any]
BatchSize: TypeAlias = int | tf.Tensor | Sequence[int]


def bucket(
    tensors: Example,
    which_bucket: int | tf.Tensor,
    batch_size: BatchSize,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: bool | tf.Tensor = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[tf.Tensor, Any]:
    """Sorts examples into buckets, and gives a batch whenever a bucket has enough for one.

    It adds queue runners to the graph, which a `MonitoredSession` starts.

    Args:
        tensors: One example, as a list or dict of tensors and sparse tensors.
        which_bucket: The number of the example's bucket.
        batch_size: One size, or a size for each bucket.
        num_buckets: How many buckets there are.
        num_threads: How many threads read examples.
        capacity: How many finished batches may wait.
        bucket_capacities: How many examples each bucket holds. The default is `capacity`.
        shapes: The shapes of `tensors`, in order of key for a dict, if they are not known.
        dynamic_pad: Whether to pad dimensions of unknown size to the longest in the batch.
        allow_smaller_final_batch: Whether to give out what is left when the input ends.
        keep_input: Whether to use the example or to drop it.
        shared_name: A prefix under which other sessions can share the queues.
        name: The name scope.

    Returns:
        The number of the batch's bucket, and the batch in the structure of `tensors`. A list of one
        tensor gives just a tensor.

    Raises:
        ValueError: If a list does not have one entry for each bucket, or too little is known of a
            shape.
    """
    sizes = _for_each_bucket("batch_size", batch_size, num_buckets)
    capacities = capacity if bucket_capacities is None else bucket_capacities
    capacities = _for_each_bucket("bucket_capacities", capacities, num_buckets)
    parts = _as_list(tensors)
    with v1.name_scope(name, "bucket", parts) as scope:
        parts = [v1.convert_to_tensor_or_sparse_tensor(part) for part in parts]
        dense = [v1.serialize_sparse(part) if _is_sparse(part) else part for part in parts]
        dtypes = [tensor.dtype for tensor in dense]
        shapes = _example_shapes(dense, shapes, dynamic_pad)
        make_queue = v1.PaddingFIFOQueue if dynamic_pad else v1.FIFOQueue
        queues = [
            make_queue(size, dtypes, shapes, shared_name=shared_name and f"{shared_name}_{index}")
            for index, size in enumerate(capacities)
        ]
        _fill(queues, dense, which_bucket, keep_input, num_threads)

        finished = v1.FIFOQueue(
            capacity, [tf.int32, *dtypes], shared_name=shared_name and f"{shared_name}_top"
        )
        movers = []
        for index, (queue, size) in enumerate(zip(queues, sizes, strict=True)):
            take = queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many
            movers.append(finished.enqueue([index, *tf.nest.flatten(take(size))]))
            v1.summary.scalar(f"bucket/{index}/size", tf.cast(queue.size(), tf.float32))
        # This runner closes its queue only when every bucket has run dry.
        v1.train.add_queue_runner(v1.train.QueueRunner(finished, movers))

        number, *batch = finished.dequeue(name=scope)
        number.set_shape([])
        is_fixed = not (allow_smaller_final_batch or isinstance(batch_size, Sequence))
        rows = tf.TensorShape([tf.get_static_value(batch_size) if is_fixed else None])
        for index, (part, shape) in enumerate(zip(parts, shapes, strict=True)):
            batch[index].set_shape(rows.concatenate(shape))
            if _is_sparse(part):
                batch[index] = v1.deserialize_many_sparse(batch[index], part.dtype)
        is_single = len(batch) == 1 and not isinstance(tensors, Mapping)
        return number, batch[0] if is_single else _like(tensors, batch)


def bucket_by_sequence_length(
    input_length: int | tf.Tensor,
    tensors: Example,
    batch_size: BatchSize,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: bool | tf.Tensor = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[tf.Tensor, Any]:
    """Batches examples of about the same length.

    Args:
        input_length: The example's length.
        tensors: As for `bucket`.
        batch_size: One size, or one more than there are boundaries.
        bucket_boundaries: The increasing lengths at which the next bucket starts.
        num_threads: As for `bucket`.
        capacity: As for `bucket`.
        bucket_capacities: As for `bucket`.
        shapes: As for `bucket`.
        dynamic_pad: As for `bucket`.
        allow_smaller_final_batch: As for `bucket`.
        keep_input: As for `bucket`.
        shared_name: As for `bucket`.
        name: The name scope.

    Returns:
        The lengths of the batch's examples, and the batch in the structure of `tensors`.

    Raises:
        TypeError: If the boundaries are not a list of ints.
        ValueError: If they are empty or do not increase, or as for `bucket`.
    """
    if not isinstance(bucket_boundaries, (list, tuple)) or not all(
        isinstance(boundary, int) for boundary in bucket_boundaries
    ):
        raise TypeError(f"bucket_boundaries must be a list of ints, not {bucket_boundaries!r}.")
    if not bucket_boundaries or any(a >= b for a, b in itertools.pairwise(bucket_boundaries)):
        raise ValueError(
            f"bucket_boundaries must be one or more increasing lengths, not {bucket_boundaries}."
        )
    parts = _as_list(tensors)
    with v1.name_scope(name, "bucket_by_sequence_length", parts) as scope:
        length = tf.convert_to_tensor(input_length, tf.int32)
        _, (lengths, *batch) = bucket(
            [length, *parts],
            tf.reduce_sum(tf.cast(length >= tf.constant(bucket_boundaries), tf.int32)),
            batch_size,
            len(bucket_boundaries) + 1,
            num_threads,
            capacity,
            bucket_capacities,
            None if shapes is None else [length.shape, *shapes],
            dynamic_pad,
            allow_smaller_final_batch,
            keep_input,
            shared_name,
            scope,
        )
        return lengths, _like(tensors, batch)


def _fill(
    queues: list[tf.queue.QueueBase],
    example: list[tf.Tensor],
    which_bucket: int | tf.Tensor,
    keep_input: bool | tf.Tensor,
    num_threads: int,
) -> None:
    """Adds the runner that puts each example in its queue, and closes them all at the end."""
    number = tf.cast(which_bucket, tf.int32)
    wanted = tf.convert_to_tensor(keep_input, tf.bool)
    puts = [
        v1.cond(wanted & tf.equal(number, index), lambda q=queue: q.enqueue(example), tf.no_op)
        for index, queue in enumerate(queues)
    ]
    runner = v1.train.QueueRunner(
        queues[0],
        [tf.group(puts)] * num_threads,
        close_op=tf.group([queue.close() for queue in queues]),
        cancel_op=tf.group([queue.close(cancel_pending_enqueues=True) for queue in queues]),
        queue_closed_exception_types=(tf.errors.OutOfRangeError, tf.errors.CancelledError),
    )
    v1.train.add_queue_runner(runner)


def _for_each_bucket(argument: str, value: Any, num_buckets: int) -> list[Any]:
    if not isinstance(value, Sequence):
        return [value] * num_buckets
    if len(value) != num_buckets:
        raise ValueError(
            f"{argument} needs an entry for each of the {num_buckets} buckets, not {len(value)}."
        )
    return list(value)


def _example_shapes(
    tensors: list[tf.Tensor], given: Sequence[Any] | None, dynamic_pad: bool
) -> list[tf.TensorShape]:
    shapes = [tensor.shape for tensor in tensors] if given is None else map(tf.TensorShape, given)
    shapes = list(shapes)
    for tensor, shape in zip(tensors, shapes, strict=True):
        if shape.rank is None or not (dynamic_pad or shape.is_fully_defined()):
            raise ValueError(
                f"Cannot batch {tensor.name}, whose shape is {shape}. Pass `shapes`, or pass "
                "dynamic_pad=True if its rank is known and its sizes vary."
            )
    return shapes


def _is_sparse(tensor: object) -> bool:
    return isinstance(tensor, tf.SparseTensor)


def _as_list(example: Example) -> list[Any]:
    if isinstance(example, Mapping):
        return [example[key] for key in sorted(example, key=str)]
    return list(example)


def _like(example: Example, batch: list[Any]) -> Any:
    if isinstance(example, Mapping):
        return dict(zip(sorted(example, key=str), batch, strict=True))
    return batch
