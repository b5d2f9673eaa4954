"""Checks feature columns, creates their variables and reads their values from the features."""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping

import tensorflow as tf

from .._tf import feature_columns as fc
from ..calling import fn_args
from ..heads.types import Feature, FeatureColumn, Features
from . import lookups
from .types import FeatureColumns
from .weights import ScopedWeights, Weights


def checked_columns(columns: FeatureColumns | FeatureColumn | None) -> list[FeatureColumn]:
    """Returns one column, or an iterable of them, as a list in the order of their names."""
    if isinstance(columns, Mapping):
        raise ValueError("feature_columns must be a list of columns. Got a dict: pass its values.")
    columns = [columns] if isinstance(columns, fc.ALL_COLUMNS) else list(columns or ())
    if not columns:
        raise ValueError("feature_columns must not be empty.")
    if others := [column for column in columns if not isinstance(column, fc.ALL_COLUMNS)]:
        raise ValueError(f"feature_columns must come from tf.feature_column. Got {others}.")
    counts = collections.Counter(column.name for column in columns)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"Several feature_columns are called {repeated}. Names must be unique.")
    return sorted(columns, key=lambda column: column.name)


def reusable(columns: FeatureColumns | None) -> FeatureColumns | None:
    """Turns an iterator of columns into a list, since every graph that is built reads them."""
    return list(columns) if isinstance(columns, Iterator) else columns


def checked_features(features: Features) -> dict[str, Feature]:
    if not isinstance(features, Mapping):
        raise ValueError(
            f"features must be a dict of tensors, keyed as the feature columns are. Got a "
            f"{type(features).__name__}. Check what the input_fn returns."
        )
    return dict(features)


def feature_cache(features: Features) -> fc.FeatureTransformationCache:
    """Wraps the features in the object that columns read them from."""
    return fc.FeatureTransformationCache(checked_features(features))


def needs_v1_layers(columns: Iterable[FeatureColumn], weights: Weights) -> bool:
    """Whether a v1 model has columns that only `tf.compat.v1.feature_column` can read."""
    return isinstance(weights, ScopedWeights) and not all(map(fc.is_v2, columns))


def create_state(
    columns: Iterable[FeatureColumn],
    weights: Weights,
    create_more: Callable[[FeatureColumn], None] | None = None,
) -> None:
    """Creates each column's variables in a scope of its name, and calls `create_more` there."""
    for column in columns:
        if not fc.is_v2(column):
            raise ValueError(
                f"feature_columns holds {column.name!r}, a v1 column. Use a model from "
                "tf.compat.v1.estimator, or v2 columns such as tf.feature_column.shared_embeddings."
            )
        if isinstance(column, fc.SharedEmbeddingColumn) and type(weights) is Weights:
            tf.get_logger().warning(
                "As in TensorFlow 2.15, v2 ready-made models do not train the shared embedding of "
                "%r. Those of tf.compat.v1.estimator do.",
                column.name,
            )
        with weights.scope(fc.scope_name(column)):
            column.create_state(weights)
            if create_more:
                create_more(column)


def flat_values(
    column: FeatureColumn,
    cache: fc.FeatureTransformationCache,
    weights: Weights,
    training: bool = False,
) -> tf.Tensor:
    """Returns the values of a dense column, in the shape `[batch, size]`."""
    extra = {"training": training} if "training" in fn_args(column.get_dense_tensor) else {}
    with tf.name_scope(fc.scope_name(column)):
        if lookups.is_plain_embedding(column):
            source = column.categorical_column
            table = weights.get_variable(column, "embedding_weights")
            ids, id_weights = source.get_sparse_tensors(cache, weights)
            values = lookups.combined_rows(table, source, ids, id_weights, column.combiner)
        else:
            values = column.get_dense_tensor(cache, weights, **extra)
        size = column.variable_shape.num_elements()
        if values.shape.rank == 2 and values.shape[1] == size:
            return values
        return tf.reshape(values, [tf.shape(values)[0], size])


def dense_input(
    features: Features, columns: list[FeatureColumn], weights: Weights, training: bool = False
) -> tf.Tensor:
    """Concatenates the values of checked columns into one `[batch, size]` tensor."""
    if needs_v1_layers(columns, weights):
        return tf.compat.v1.feature_column.input_layer(checked_features(features), columns)
    cache = feature_cache(features)
    with weights.scope("input_layer"):
        create_state(columns, weights)
    if sparse := [column.name for column in columns if not isinstance(column, fc.DenseColumn)]:
        raise ValueError(
            f"The feature_columns {sparse} are not dense. Wrap each in an embedding_column or an "
            "indicator_column."
        )
    return tf.concat([flat_values(column, cache, weights, training) for column in columns], -1)
