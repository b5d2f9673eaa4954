"""Writes checkpoints with given values, without a model."""

import numpy as np
import tensorflow as tf


def save(prefix, values):
    """Floats are saved as float32, unless they are in an array."""
    tensors = [tf.constant(value) for value in values.values()]
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=tensors,
    )
    return prefix


def counting(*shape, start=0):
    return np.arange(start, start + np.prod(shape), dtype=np.float32).reshape(shape)
