"""The functions of `tf.contrib.layers` that turn its feature columns into tensors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .feature_columns import Column, EmbeddingColumn, Features, RealValuedColumn, SparseColumn


def create_feature_spec_for_parsing(feature_columns: Iterable[Column]) -> dict[str, Any]:
    """Describes the features that some columns read.

    Args:
        feature_columns: The columns.

    Returns:
        The `features` for `parse_example`.
    """
    return {key: spec for column in feature_columns for key, spec in column.config.items()}


def input_from_feature_columns(
    columns_to_tensors: Features,
    feature_columns: Iterable[Column],
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
    scope: str | v1.VariableScope | None = None,
    cols_to_outs: dict[Column, tf.Tensor] | None = None,
) -> tf.Tensor:
    """Builds the input of a network.

    Args:
        columns_to_tensors: The features.
        feature_columns: Real-valued and embedding columns.
        weight_collections: More collections for the tables.
        trainable: Whether the tables are trained.
        scope: The variable scope.
        cols_to_outs: A dict in which to store each column's part.

    Returns:
        The parts side by side: the embeddings, and then the numbers.

    Raises:
        ValueError: If there is a column of another kind.
    """
    parts = {} if cols_to_outs is None else cols_to_outs
    columns = _in_order(feature_columns, (EmbeddingColumn, RealValuedColumn))
    with v1.variable_scope(scope, "input_from_feature_columns"):
        for column in columns:
            if isinstance(column, RealValuedColumn):
                parts[column] = column._values(columns_to_tensors)
                continue
            source = column.sparse_id_column
            table = _variable(
                f"{column.name}/weights",
                [source.length, column.dimension],
                weight_collections,
                trainable and column.trainable,
                column.initializer,
            )
            if column.checkpoint:
                path, name = column.checkpoint
                v1.train.init_from_checkpoint(path, {name: _partitions(table)})
            parts[column] = v1.nn.safe_embedding_lookup_sparse(
                table,
                source._ids(columns_to_tensors),
                None,
                column.combiner,
                max_norm=column.max_norm,
            )
        return tf.concat([parts[column] for column in columns], 1)


def weighted_sum_from_feature_columns(
    columns_to_tensors: Features,
    feature_columns: Iterable[Column],
    num_outputs: int,
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
    scope: str | v1.VariableScope | None = None,
) -> tuple[tf.Tensor, dict[Column, list[tf.Variable]], tf.Variable]:
    """Builds a linear model.

    Args:
        columns_to_tensors: The features.
        feature_columns: Real-valued and sparse columns.
        num_outputs: The number of sums.
        weight_collections: More collections for the weights.
        trainable: Whether the weights are trained.
        scope: The variable scope.

    Returns:
        The sums, each column's weights, and the bias.

    Raises:
        ValueError: If there is a column of another kind.
    """
    terms, weights = [], {}
    with v1.variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in _in_order(feature_columns, (RealValuedColumn, SparseColumn)):
            is_dense = isinstance(column, RealValuedColumn)
            name, rows = ("weight", column.dimension) if is_dense else ("weights", column.length)
            table = _variable(
                f"{column.name}/{name}", [rows, num_outputs], weight_collections, trainable
            )
            weights[column] = _partitions(table)
            if is_dense:
                terms.append(tf.matmul(column._values(columns_to_tensors), table))
            else:
                ids = column._ids(columns_to_tensors)
                terms.append(v1.nn.safe_embedding_lookup_sparse(table, ids, None, column.combiner))
        bias = _variable("bias_weight", [num_outputs], weight_collections, trainable)
        return tf.nn.bias_add(tf.add_n(terms), bias), weights, bias


def _in_order(columns: Iterable[Column], kinds: tuple[type, type]) -> list[Any]:
    """The order of 1.15, which the rows of a trained first layer depend on."""
    distinct = list(dict.fromkeys(columns))
    if not distinct or not all(isinstance(column, kinds) for column in distinct):
        raise ValueError(
            f"`feature_columns` must hold {kinds[0].__name__}s or {kinds[1].__name__}s of "
            f"tf.contrib.layers. Received: {distinct}"
        )

    def place(column: Column) -> tuple[int, str, str]:
        source = getattr(column, "sparse_id_column", column)
        return kinds.index(type(column)), getattr(source, "kind", ""), source.name

    return sorted(distinct, key=place)


def _variable(
    name: str,
    shape: list[int],
    collections: Sequence[str] | None,
    trainable: bool,
    initializer: Callable[..., tf.Tensor] | None = None,
) -> tf.Variable:
    everywhere = {v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.MODEL_VARIABLES, *(collections or ())}
    initializer = initializer or v1.zeros_initializer()
    return v1.get_variable(name, shape, tf.float32, initializer, None, trainable, list(everywhere))


def _partitions(variable: Any) -> list[tf.Variable]:
    return [variable] if isinstance(variable, tf.Variable) else list(variable)
