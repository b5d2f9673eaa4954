"""Checks and converts what a head is given: its arguments, logits, labels and weights.

What only a run can reveal raises `ValueError` eagerly and `InvalidArgumentError` in a graph.
"""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._tf.feature_columns import NUMERIC_COLUMNS, transformed
from ..calling import fn_args


def require(tensor: tf.Tensor, holds: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """Returns `tensor`, which fails with `message` unless `holds`."""
    if tf.executing_eagerly():
        if not holds:
            parts = (part if isinstance(part, str) else str(part.numpy()) for part in message)
            raise ValueError(" ".join(parts))
        return tensor
    with tf.control_dependencies([tf.debugging.Assert(holds, message, summarize=8)]):
        return tf.identity(tensor)


def _same_shape(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Whether two shape vectors are equal, whatever their lengths."""
    ranks = tf.size(one), tf.size(other)
    shared = tf.minimum(*ranks)
    return tf.equal(*ranks) & tf.reduce_all(tf.equal(one[:shared], other[:shared]))


def _can_have_width(shape: tf.TensorShape, width: int) -> bool:
    return shape.rank is None or (shape.rank >= 2 and shape[-1:].is_compatible_with([width]))


def _shape_of(logits: tf.Tensor, width: int) -> tf.Tensor:
    return tf.concat([tf.shape(logits)[:-1], [width]], 0)


def _with_last_axis(tensor: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Adds a last axis of size 1 to a tensor that has one axis fewer than the logits."""
    if tensor.shape.rank is not None and logits.shape.rank == tensor.shape.rank + 1:
        return tf.expand_dims(tensor, -1)
    return tensor


def checked_logits(logits: Any, width: int) -> tf.Tensor:
    """Returns float32 logits of shape `[batch, ..., width]`."""
    logits = tf.cast(logits, tf.float32)
    shape = logits.shape
    expected = f"The logits shape must be [batch, ..., {width}], to match logits_dimension. Got"
    if not _can_have_width(shape, width):
        raise ValueError(f"{expected} {shape}.")
    if shape[-1:].is_fully_defined():
        return logits
    actual = tf.shape(logits)
    fits = (tf.rank(logits) >= 2) & _same_shape(actual[-1:], tf.constant([width]))
    return require(logits, fits, expected, actual)


def require_labels(labels: Any) -> None:
    if labels is None:
        raise ValueError(
            "The labels are None. To train or evaluate, the input_fn must return "
            "(features, labels)."
        )


def checked_labels(labels: Any, logits: tf.Tensor, width: int) -> tf.Tensor:
    """Returns dense labels that are shaped like the logits but for a last axis of `width`."""
    require_labels(labels)
    if isinstance(labels, tf.SparseTensor | tf.compat.v1.SparseTensorValue):
        raise ValueError(
            f"The labels are a SparseTensor, and this head needs a dense [batch, ..., {width}] "
            "tensor. Use tf.sparse.to_dense, or MultiLabelHead if an example has several classes."
        )
    if isinstance(labels, Mapping | tf.RaggedTensor):
        raise TypeError(
            f"The labels are a {type(labels).__name__}, and this head needs one dense tensor. "
            "Return that from the input_fn, or use MultiHead for a dict of labels."
        )
    labels = _with_last_axis(tf.convert_to_tensor(labels), logits)
    shape = labels.shape
    wanted = logits.shape[:-1].concatenate([width])
    clashes = shape.rank == wanted.rank and not shape.is_compatible_with(wanted)
    if clashes or not _can_have_width(shape, width):
        raise ValueError(
            f"Mismatched label shape: got {shape}, expected {wanted}. Check "
            "n_classes or label_dimension, and give a classifier class ids, not one-hot rows."
        )
    expected, actual = _shape_of(logits, width), tf.shape(labels)
    fits = _same_shape(expected, actual)
    return require(labels, fits, "Expected labels of shape", expected, "but got", actual)


def in_range(labels: tf.Tensor, highest: int, meaning: str) -> tf.Tensor:
    """Returns labels that lie in `[0, highest]`."""
    low, high = tf.reduce_min(labels), tf.reduce_max(labels)
    message = f"Labels must lie in [0, {highest}]: {meaning}. They run from"
    return require(labels, (low >= 0) & (high <= highest), message, low, "to", high)


def example_weights(features: Any, column: Any, logits: tf.Tensor, per_logit: bool) -> Any:
    """Reads weights that broadcast against the logits: one for each example, or for each logit."""
    if column is None:
        return 1.0
    if isinstance(column, str):
        column = tf.feature_column.numeric_column(column)
    if not isinstance(column, NUMERIC_COLUMNS):
        raise TypeError(f"weight_column must be a feature's name or a numeric_column: {column!r}.")
    weights = transformed(column, features)
    weights = _with_last_axis(tf.cast(weights, tf.float32), logits)
    actual, one_each = tf.shape(weights), _shape_of(logits, 1)
    fits = _same_shape(actual, one_each)
    if per_logit:
        fits |= _same_shape(actual, tf.shape(logits))
    expected = f"Expected the weights {column.key!r} to have shape"
    weights = require(weights, fits, expected, one_each, "but got", actual)
    if not per_logit and weights.shape.rank and not weights.shape[-1:].is_compatible_with([1]):
        message = f"{expected} {logits.shape[:-1]}, one for each example. Got {weights.shape}."
        raise tf.errors.InvalidArgumentError(None, None, message)
    return weights


def custom_loss(
    loss_fn: Callable, labels: tf.Tensor, logits: tf.Tensor, features: Any, width: int
) -> tf.Tensor:
    """Calls a user's `loss_fn`, which must not reduce its result."""
    extra = {"features": features} if "features" in fn_args(loss_fn) else {}
    losses = tf.convert_to_tensor(loss_fn(labels=labels, logits=logits, **extra))
    expected, actual = _shape_of(logits, width), tf.shape(losses)
    message = "loss_fn must return unreduced losses of shape"
    return require(losses, _same_shape(expected, actual), message, expected, "but gave", actual)


def check_loss_fn(loss_fn: Callable | None) -> None:
    if loss_fn is None:
        return
    names = fn_args(loss_fn)
    if set(names) - {"features"} != {"labels", "logits"}:
        raise ValueError(
            f"loss_fn takes the arguments {names}. It must take labels and logits, may take "
            "features, and can take nothing else."
        )


def checked_n_classes(n_classes: Any) -> int:
    if not isinstance(n_classes, numbers.Integral) or n_classes < 2:
        raise ValueError(f"n_classes must be a whole number, 2 or more. Got {n_classes!r}.")
    return int(n_classes)


def checked_thresholds(thresholds: Sequence[float] | None) -> tuple[float, ...]:
    values = () if thresholds is None else tuple(thresholds)
    if not all(0 < value < 1 for value in values):
        raise ValueError(f"thresholds must lie strictly between 0 and 1. Got {values}.")
    return values
