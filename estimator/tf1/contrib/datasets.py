"""The transformations of `tf.contrib.data` that have since become arguments of others."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Transformation = Callable[[tf.data.Dataset], tf.data.Dataset]


def batch_and_drop_remainder(batch_size: int | tf.Tensor) -> Transformation:
    """Batches a dataset, and leaves out a last batch that is too small.

    Args:
        batch_size: The size of every batch.

    Returns:
        A function for `Dataset.apply`.
    """
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: int | tf.Tensor, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    """Pads and batches a dataset, and leaves out a last batch that is too small.

    Args:
        batch_size: The size of every batch.
        padded_shapes: As for `Dataset.padded_batch`.
        padding_values: As for `Dataset.padded_batch`.

    Returns:
        A function for `Dataset.apply`.
    """
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def sloppy_interleave(
    map_func: Callable[..., tf.data.Dataset], cycle_length: int, block_length: int = 1
) -> Transformation:
    """Interleaves datasets in whatever order their elements are ready.

    Args:
        map_func: As for `Dataset.interleave`.
        cycle_length: As for `Dataset.interleave`.
        block_length: As for `Dataset.interleave`.

    Returns:
        A function for `Dataset.apply`.
    """
    return tf.data.experimental.parallel_interleave(map_func, cycle_length, block_length, True)
