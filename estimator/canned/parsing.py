"""Specs for `tf.io.parse_example` that cover a model's features, label and weights."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from .._tf import feature_columns as fc


def classifier_parse_example_spec(
    feature_columns: Iterable[Any],
    label_key: str,
    label_dtype: tf.DType = tf.int64,
    label_default: Any = None,
    weight_column: Any = None,
) -> dict[str, Any]:
    """The spec for a classifier, whose label is one class id or, with `tf.string`, one name.

    spec = tf.estimator.classifier_parse_example_spec(columns, label_key="clicked")
    features = tf.io.parse_example(serialized, spec)
    labels = features.pop("clicked")
    """
    return regressor_parse_example_spec(
        feature_columns, label_key, label_dtype, label_default, 1, weight_column
    )


def regressor_parse_example_spec(
    feature_columns: Iterable[Any],
    label_key: str,
    label_dtype: tf.DType = tf.float32,
    label_default: Any = None,
    label_dimension: int = 1,
    weight_column: Any = None,
) -> dict[str, Any]:
    """The spec for a regressor, whose label is `label_dimension` numbers.

    spec = tf.estimator.regressor_parse_example_spec(columns, "price", weight_column="count")
    """
    spec = _spec_of(list(feature_columns))
    _claim(spec, "label_key", label_key)
    spec[label_key] = tf.io.FixedLenFeature((label_dimension,), label_dtype, label_default)
    if weight_column is None:
        return spec
    if isinstance(weight_column, str):
        weight_column = tf.feature_column.numeric_column(weight_column)
    if not isinstance(weight_column, fc.NUMERIC_COLUMNS):
        raise ValueError(f"weight_column must be a name or a numeric_column. Got {weight_column}.")
    _claim(spec, "weight_column", weight_column.key)
    return spec | _spec_of([weight_column])


def _spec_of(columns: list[Any]) -> dict[str, Any]:
    api = tf.feature_column if all(map(fc.is_v2, columns)) else tf.compat.v1.feature_column
    return api.make_parse_example_spec(columns)


def _claim(spec: dict[str, Any], argument: str, key: str) -> None:
    if key in spec:
        raise ValueError(f"{argument} is {key!r}, which is taken: {list(spec)}. Use another key.")
