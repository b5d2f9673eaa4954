"""The embedding functions of `tf.contrib.layers`, which tf-slim left out."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

Table: TypeAlias = tf.Variable | tf.Tensor | Sequence[tf.Variable | tf.Tensor]
_MODEL_VARIABLE = [v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.MODEL_VARIABLES]


def embed_sequence(
    ids: tf.Tensor,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Callable[..., tf.Tensor] | None = None,
    regularizer: Callable[[tf.Tensor], tf.Tensor] | None = None,
    trainable: bool = True,
    scope: str | v1.VariableScope | None = None,
    reuse: bool | None = None,
) -> tf.Tensor:
    """Looks ids up in the variable `<scope>/embeddings`, which it creates or reuses.

    Args:
        ids: Integers, of any shape.
        vocab_size: The table's number of rows. It may be left out with `reuse`.
        embed_dim: Its number of columns. It may be left out with `reuse`.
        unique: Whether to fetch each distinct row only once.
        initializer: The table's initializer.
        regularizer: Its regularizer.
        trainable: Whether it is trained.
        scope: The variable scope. The default is `EmbedSequence`.
        reuse: Whether the table exists already.

    Returns:
        The embeddings, with one more axis than `ids`.

    Raises:
        ValueError: If a new table's size is not given.
    """
    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    if not (shape or reuse):
        raise ValueError(
            f"A new table needs `vocab_size` and `embed_dim`. Received: {vocab_size}, {embed_dim}"
        )
    with v1.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = v1.get_variable(
            "embeddings", shape, tf.float32, initializer, regularizer, trainable, _MODEL_VARIABLE
        )
        return (embedding_lookup_unique if unique else v1.nn.embedding_lookup)(table, ids)


def embedding_lookup_unique(
    params: Table, ids: tf.Tensor, partition_strategy: str = "mod", name: str | None = None
) -> tf.Tensor:
    """`embedding_lookup` that fetches each distinct row only once.

    Args:
        params: The table, or its partitions.
        ids: Integers, of any shape.
        partition_strategy: `mod` or `div`.
        name: The name scope.

    Returns:
        The row of each id.
    """
    with v1.name_scope(name, "EmbeddingLookupUnique"):
        ids = tf.convert_to_tensor(ids)
        distinct, positions = tf.unique(tf.reshape(ids, [-1]))
        positions = tf.ensure_shape(tf.reshape(positions, tf.shape(ids)), ids.shape)
        return tf.gather(v1.nn.embedding_lookup(params, distinct, partition_strategy), positions)


def safe_embedding_lookup_sparse(
    embedding_weights: Table,
    sparse_ids: tf.SparseTensor,
    sparse_weights: tf.SparseTensor | None = None,
    combiner: str | None = None,
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: float | None = None,
) -> tf.Tensor:
    """`tf.compat.v1.nn.safe_embedding_lookup_sparse`, for which a `combiner` of None means `mean`.

    Args:
        embedding_weights: The table, or its partitions.
        sparse_ids: The ids. Negative ones are skipped.
        sparse_weights: Their weights.
        combiner: `mean`, `sqrtn` or `sum`.
        default_id: The row for examples without ids. By default they get zeros.
        name: The name scope.
        partition_strategy: `mod` or `div`.
        max_norm: The norm to which longer rows are cut.

    Returns:
        The combined embedding of each example.
    """
    options = (combiner or "mean", default_id, name, partition_strategy, max_norm)
    return v1.nn.safe_embedding_lookup_sparse(
        embedding_weights, sparse_ids, sparse_weights, *options
    )
