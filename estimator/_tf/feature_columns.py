"""The protocol of feature columns. TensorFlow ships them, but only Keras 2 had layers for them."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import tensorflow as tf
from tensorflow.python.feature_column import feature_column as _old
from tensorflow.python.feature_column import feature_column_v2 as _new

# Kinds of column have no public names, and each kind is read by a method of its own.
FeatureColumn: TypeAlias = tf.__internal__.feature_column.FeatureColumn
CategoricalColumn = _new.CategoricalColumn
DenseColumn = tf.__internal__.feature_column.DenseColumn
SequenceDenseColumn = tf.__internal__.feature_column.SequenceDenseColumn
SequenceCategoricalColumn = _new.SequenceCategoricalColumn
EmbeddingColumn = _new.EmbeddingColumn
SharedEmbeddingColumn = _new.SharedEmbeddingColumn
HASHING_COLUMNS = (_new.HashedCategoricalColumn, _new.CrossedColumn)  # No id of theirs is negative.
NUMERIC_COLUMNS = (_new.NumericColumn, _old._NumericColumn)
ALL_COLUMNS = (FeatureColumn, _old._FeatureColumn)

# The two arguments of those methods: the features, and the owner of the column's variables.
FeatureTransformationCache = tf.__internal__.feature_column.FeatureTransformationCache
StateManager = tf.__internal__.feature_column.StateManager


def is_v2(column: FeatureColumn) -> bool:
    """Whether a column can keep its variables in a `StateManager`. v1's shared ones cannot."""
    return isinstance(column, ALL_COLUMNS[0]) and column._is_v2_column


def transformed(column: FeatureColumn, features: Mapping[str, tf.Tensor] | None) -> tf.Tensor:
    """A column's feature after its own conversions, such as a `normalizer_fn`."""
    if is_v2(column):
        return FeatureTransformationCache(features).get(column, None)
    return _old._LazyBuilder(features).get(column)


def scope_name(column: FeatureColumn) -> str:
    """A column's name as it stands in the names of its variables."""
    return re.sub(r"[^A-Za-z0-9_.\-]", "_", column.name)
