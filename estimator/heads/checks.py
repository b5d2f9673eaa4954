"""Checks and converts what a head is given: its arguments, logits, labels and weights.

A fault that shows in a static shape or type raises `ValueError` at once. One that depends on the
values raises `ValueError` in eager mode, and `InvalidArgumentError` when a graph runs.
"""

import numbers
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from .._tf.feature_columns import NUMERIC_COLUMNS, transformed
from ..calling import fn_args
from .types import FeatureColumn, Features, Labels, LossFn, TensorLike, WeightColumn


def require(tensor: tf.Tensor, condition: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """Returns `tensor`, but fails with `message` if `condition` is false."""
    if tf.executing_eagerly():
        if not condition:
            parts = (part if isinstance(part, str) else str(part.numpy()) for part in message)
            raise ValueError(" ".join(parts))
        return tensor
    with tf.control_dependencies([tf.debugging.Assert(condition, message, summarize=8)]):
        return tf.identity(tensor)


def _same_shape(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Whether two shape vectors are equal, whatever their lengths."""
    ranks = tf.size(one), tf.size(other)
    shared = tf.minimum(*ranks)
    return tf.equal(*ranks) & tf.reduce_all(tf.equal(one[:shared], other[:shared]))


def _can_have_width(shape: tf.TensorShape, width: int | None) -> bool:
    """Whether a static shape is compatible with `[batch, ..., width]`."""
    return shape.rank is None or (shape.rank >= 2 and shape[-1:].is_compatible_with([width]))


def _shape_with_width(logits: tf.Tensor, width: int) -> tf.Tensor:
    """Returns the shape of the logits, with `width` in place of the last axis."""
    return tf.concat([tf.shape(logits)[:-1], [width]], 0)


def _with_last_axis(tensor: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Adds a last axis of size 1 to a tensor that has one axis fewer than the logits."""
    if tensor.shape.rank is not None and logits.shape.rank == tensor.shape.rank + 1:
        return tf.expand_dims(tensor, -1)
    return tensor


def checked_logits(logits: TensorLike, width: int | tf.Tensor) -> tf.Tensor:
    """Returns float32 logits of shape `[batch, ..., width]`."""
    logits = tf.cast(logits, tf.float32)
    static_width = None if tf.is_tensor(width) else width
    last_axis = "n_classes" if static_width is None else static_width
    expected = f"The logits shape must be [batch, ..., {last_axis}], to match logits_dimension. Got"
    if not _can_have_width(logits.shape, static_width):
        raise ValueError(f"{expected} {logits.shape}.")
    if static_width is not None and logits.shape[-1:].is_fully_defined():
        return logits
    actual = tf.shape(logits)
    fits = (tf.rank(logits) >= 2) & _same_shape(actual[-1:], tf.reshape(width, [1]))
    return require(logits, fits, expected, actual)


def require_labels(labels: Labels | None) -> None:
    if labels is None:
        raise ValueError(
            "The labels are None. To train or evaluate, the input_fn must return "
            "(features, labels)."
        )


def checked_labels(labels: Labels, logits: tf.Tensor, width: int) -> tf.Tensor:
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
            f"Mismatched label shape: the labels are {shape}, expected {wanted}. Check "
            "n_classes or label_dimension, and give a classifier class ids, not one-hot rows."
        )
    expected, actual = _shape_with_width(logits, width), tf.shape(labels)
    fits = _same_shape(expected, actual)
    return require(labels, fits, "Expected labels of shape", expected, "but got", actual)


def labels_in_range(labels: tf.Tensor, highest: int | tf.Tensor, hint: str) -> tf.Tensor:
    """Returns `labels`, but fails with `hint` in the message unless they lie in `[0, highest]`."""
    low, high = tf.reduce_min(labels), tf.reduce_max(labels)
    limit = "n_classes - 1" if tf.is_tensor(highest) else highest
    message = f"The labels must lie in [0, {limit}]: {hint}. They run from"
    fits = (low >= 0) & (tf.cast(high, tf.float64) <= tf.cast(highest, tf.float64))
    return require(labels, fits, message, low, "to", high)


def example_weights(
    features: Features | None, column: WeightColumn, logits: tf.Tensor, per_logit: bool
) -> tf.Tensor | float:
    """Reads the weights from the features, in a shape that broadcasts against the logits.

    There must be one for each example or, if `per_logit` allows it, one for each logit.
    """
    if column is None:
        return 1.0
    if isinstance(column, str):
        column = tf.feature_column.numeric_column(column)
    if not isinstance(column, NUMERIC_COLUMNS):
        raise TypeError(f"weight_column must be a feature's name or a numeric_column: {column!r}.")
    weights = _read_weight_column(column, features)
    weights = _with_last_axis(tf.cast(weights, tf.float32), logits)
    actual, per_example = tf.shape(weights), _shape_with_width(logits, 1)
    fits = _same_shape(actual, per_example)
    if per_logit:
        fits |= _same_shape(actual, tf.shape(logits))
    expected = f"Expected the weights {column.key!r} to have shape"
    weights = require(weights, fits, expected, per_example, "but got", actual)
    if not per_logit and weights.shape.rank and not weights.shape[-1:].is_compatible_with([1]):
        message = f"{expected} {logits.shape[:-1]}, one for each example. Got {weights.shape}."
        raise tf.errors.InvalidArgumentError(None, None, message)
    return weights


def _read_weight_column(column: FeatureColumn, features: Features | None) -> tf.Tensor:
    feature = features.get(column.key) if isinstance(features, Mapping) else None
    if getattr(feature, "dtype", None) is tf.string and column.normalizer_fn is None:
        # This is the type of the error that casting the strings would raise.
        message = f"The weight_column {column.key!r} holds strings. Convert them to numbers."
        raise tf.errors.UnimplementedError(None, None, message)
    try:
        return transformed(column, features)
    except ValueError as error:  # The feature is missing or sparse, or its normalizer_fn failed.
        raise ValueError(f"Cannot read the weight_column {column.key!r}: {error}") from error


def call_loss_fn(
    loss_fn: LossFn, labels: tf.Tensor, logits: tf.Tensor, features: Features | None, width: int
) -> tf.Tensor:
    """Calls a user's `loss_fn`, which must not reduce its result."""
    extra = {"features": features} if "features" in fn_args(loss_fn) else {}
    losses = tf.convert_to_tensor(loss_fn(labels=labels, logits=logits, **extra))
    expected, actual = _shape_with_width(logits, width), tf.shape(losses)
    message = "loss_fn must return unreduced losses of shape"
    return require(losses, _same_shape(expected, actual), message, expected, "but gave", actual)


def check_loss_fn(loss_fn: LossFn | None) -> None:
    if loss_fn is None:
        return
    names = fn_args(loss_fn)
    if set(names) - {"features"} != {"labels", "logits"}:
        raise ValueError(
            f"loss_fn takes the arguments {names}. It must take labels and logits, may take "
            "features, and can take nothing else."
        )


def static_int(size: int | TensorLike) -> int | tf.Tensor:
    """Turns an integer scalar of TensorFlow or NumPy into an `int`, if its value is known by now.

    A plain `int` can be used in every graph that an Estimator builds, which a tensor cannot.
    Anything else is returned as it is.
    """
    value = tf.get_static_value(tf.convert_to_tensor(size)) if tf.is_tensor(size) else size
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 and value.dtype.kind in "iu":
        return int(value)
    return size


def checked_n_classes(n_classes: int | TensorLike) -> int | tf.Tensor:
    """Returns an `int` of 2 or more, or an int32 tensor if the value is unknown until a run."""
    count = static_int(n_classes)
    if isinstance(count, numbers.Integral) and int(count) >= 2:
        return int(count)
    if _is_integer_scalar(count):
        return tf.cast(count, tf.int32)
    raise ValueError(f"n_classes must be a whole number, 2 or more. Got {n_classes!r}.")


def _is_integer_scalar(value: TensorLike) -> bool:
    return tf.is_tensor(value) and value.dtype.is_integer and value.shape.rank in (0, None)


def checked_thresholds(thresholds: Sequence[float] | None) -> tuple[float, ...]:
    values = () if thresholds is None else tuple(thresholds)
    if not all(0 < value < 1 for value in values):
        raise ValueError(f"thresholds must lie strictly between 0 and 1. Got {values}.")
    return values
