"""Looks the ids of a categorical column up in a table, and combines each example's rows.

The results and gradients are those of `tf.nn.safe_embedding_lookup_sparse`. That function serves
ids of any rank, with or without weights, and spends most of its ops on finding out which it was
given. A model with dozens of columns pays for those ops in every step and at start-up, so the
usual case, a matrix of ids with no weights, has a shorter way here.
"""

import tensorflow as tf

from .._tf import feature_columns as fc
from ..heads.types import FeatureColumn

_COMBINERS = {
    "sum": tf.sparse.segment_sum,
    "mean": tf.sparse.segment_mean,
    "sqrtn": tf.sparse.segment_sqrt_n,
}


def combined_rows(
    table: tf.Variable,
    column: FeatureColumn,
    ids: tf.SparseTensor,
    id_weights: tf.SparseTensor | None,
    combiner: str,
) -> tf.Tensor:
    """Returns one row for each example. Negative ids are left out, and no ids give zeros."""
    if id_weights is not None or ids.shape.rank != 2 or combiner not in _COMBINERS:
        return tf.nn.safe_embedding_lookup_sparse(table, ids, id_weights, combiner)
    if not isinstance(column, fc.HASHING_COLUMNS):
        ids = tf.sparse.retain(ids, ids.values >= 0)
    # An example with no ids reads row 0, which then counts as used. Optimizers such as FTRL change
    # a used row even when its gradient is zero, so leaving it out would give other weights.
    positions, values, is_empty, _ = tf.raw_ops.SparseFillEmptyRows(
        indices=ids.indices, values=ids.values, dense_shape=ids.dense_shape, default_value=0
    )
    examples, _ = tf.unstack(positions, 2, axis=1)
    distinct_ids, places = tf.unique(values)
    rows = _COMBINERS[combiner](tf.nn.embedding_lookup(table, distinct_ids), places, examples)
    return tf.compat.v1.where(is_empty, tf.zeros_like(rows), rows)


def is_plain_embedding(column: FeatureColumn) -> bool:
    """Whether `combined_rows` does all that the column's own lookup would."""
    return (
        type(column) is fc.EmbeddingColumn
        and not isinstance(column.categorical_column, fc.SequenceCategoricalColumn)
        and column.ckpt_to_load_from is None
        and column.max_norm is None
        and column.use_safe_embedding_lookup
    )
