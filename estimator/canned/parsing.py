"""Specs for `tf.io.parse_example` that cover a model's features, label and weights."""

import tensorflow as tf

from .._tf import feature_columns as fc
from ..heads.types import FeatureColumn, TensorLike, WeightColumn
from .types import FeatureColumns

ParseSpec = dict[str, tf.io.FixedLenFeature | tf.io.VarLenFeature]


def classifier_parse_example_spec(
    feature_columns: FeatureColumns,
    label_key: str,
    label_dtype: tf.DType = tf.int64,
    label_default: TensorLike | None = None,
    weight_column: WeightColumn = None,
) -> ParseSpec:
    """Returns the spec that parses a classifier's features, label and weight from `Example`s.

    Args:
        feature_columns: The model's columns.
        label_key: The key of the label in a `tf.train.Example`.
        label_dtype: `tf.int64` for class ids, or `tf.string` for the names of classes.
        label_default: The label of an example that has none. By default, such an example is an
            error.
        weight_column: The key of the feature that weights each example, or a `numeric_column`.

    Returns:
        A dict for `tf.io.parse_example`, with an entry for each feature, the label and the weight.

    Raises:
        ValueError: The key of the label or of the weight is already in use, or `weight_column` is
            neither a key nor a `numeric_column`.

    Example:
        spec = tf.estimator.classifier_parse_example_spec(columns, label_key="clicked")
        features = tf.io.parse_example(serialized, spec)
        labels = features.pop("clicked")
    """
    return regressor_parse_example_spec(
        feature_columns, label_key, label_dtype, label_default, 1, weight_column
    )


def regressor_parse_example_spec(
    feature_columns: FeatureColumns,
    label_key: str,
    label_dtype: tf.DType = tf.float32,
    label_default: TensorLike | None = None,
    label_dimension: int = 1,
    weight_column: WeightColumn = None,
) -> ParseSpec:
    """Returns the spec that parses a regressor's features, label and weight from `Example`s.

    Args:
        feature_columns: The model's columns.
        label_key: The key of the label in a `tf.train.Example`.
        label_dtype: `tf.float32` or `tf.int64`.
        label_default: The label of an example that has none. By default, such an example is an
            error.
        label_dimension: How many numbers a label has.
        weight_column: The key of the feature that weights each example, or a `numeric_column`.

    Returns:
        A dict for `tf.io.parse_example`, with an entry for each feature, the label and the weight.

    Raises:
        ValueError: The key of the label or of the weight is already in use, or `weight_column` is
            neither a key nor a `numeric_column`.

    Example:
        spec = tf.estimator.regressor_parse_example_spec(columns, "price", weight_column="count")
        features = tf.io.parse_example(serialized, spec)
        labels = features.pop("price")
    """
    spec = _spec_of_columns(list(feature_columns))
    _check_key_is_free(spec, "label_key", label_key)
    spec[label_key] = tf.io.FixedLenFeature((label_dimension,), label_dtype, label_default)
    if weight_column is None:
        return spec
    if isinstance(weight_column, str):
        weight_column = tf.feature_column.numeric_column(weight_column)
    if not isinstance(weight_column, fc.NUMERIC_COLUMNS):
        raise ValueError(f"weight_column must be a name or a numeric_column. Got {weight_column}.")
    _check_key_is_free(spec, "weight_column", weight_column.key)
    return spec | _spec_of_columns([weight_column])


def _spec_of_columns(columns: list[FeatureColumn]) -> ParseSpec:
    api = tf.feature_column if all(map(fc.is_v2, columns)) else tf.compat.v1.feature_column
    return api.make_parse_example_spec(columns)


def _check_key_is_free(spec: ParseSpec, argument: str, key: str) -> None:
    if key in spec:
        raise ValueError(f"{argument} is {key!r}, which is taken: {list(spec)}. Use another key.")
