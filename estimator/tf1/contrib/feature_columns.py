"""The feature columns of `tf.contrib.layers`, which are older than those of `tf.feature_column`.

They describe inputs for `column_layers.py` and for the ready-made models of `tf.contrib.learn`.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

Features = Mapping[str, tf.Tensor | tf.SparseTensor]


@dataclasses.dataclass(frozen=True, eq=False)
class RealValuedColumn:
    """What `real_valued_column` returns."""

    name: str
    dimension: int
    default_value: Any
    dtype: tf.DType
    normalizer: Callable[[tf.Tensor], tf.Tensor] | None

    @property
    def config(self) -> dict[str, Any]:
        """How to parse the feature."""
        default = self.default_value
        default = [default] * self.dimension if isinstance(default, (int, float)) else default
        return {self.name: tf.io.FixedLenFeature([self.dimension], self.dtype, default)}

    def _values(self, features: Features) -> tf.Tensor:
        values = features[self.name]
        values = self.normalizer(values) if self.normalizer else values
        return tf.reshape(tf.cast(values, tf.float32), [tf.shape(values)[0], self.dimension])


@dataclasses.dataclass(frozen=True, eq=False)
class SparseColumn:
    """What the `sparse_column_with_*` functions return. `length` is the number of ids."""

    name: str
    length: int
    combiner: str
    dtype: tf.DType
    kind: str
    to_ids: Callable[[tf.Tensor], tf.Tensor]

    @property
    def config(self) -> dict[str, Any]:
        """How to parse the feature."""
        return {self.name: tf.io.VarLenFeature(self.dtype)}

    def _ids(self, features: Features) -> tf.SparseTensor:
        values = v1.convert_to_tensor_or_sparse_tensor(features[self.name])
        if isinstance(values, tf.Tensor):
            values = tf.reshape(values, [tf.shape(values)[0], -1])
            present = tf.where(tf.not_equal(values, "" if values.dtype == tf.string else -1))
            values = tf.SparseTensor(
                present, tf.gather_nd(values, present), tf.shape(values, tf.int64)
            )
        return values.with_values(self.to_ids(values.values))


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddingColumn:
    """What `embedding_column` returns."""

    sparse_id_column: SparseColumn
    dimension: int
    combiner: str
    initializer: Callable[..., tf.Tensor] | None
    checkpoint: tuple[str, str] | None
    max_norm: float | None
    trainable: bool

    @property
    def name(self) -> str:
        """The variable scope of the table."""
        return f"{self.sparse_id_column.name}_embedding"

    @property
    def config(self) -> dict[str, Any]:
        """How to parse the feature."""
        return self.sparse_id_column.config


Column = RealValuedColumn | SparseColumn | EmbeddingColumn


def real_valued_column(
    column_name: str,
    dimension: int = 1,
    default_value: Any = None,
    dtype: tf.DType = tf.float32,
    normalizer: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> RealValuedColumn:
    """Describes a feature of numbers.

    Args:
        column_name: The feature's key.
        dimension: How many numbers an example has.
        default_value: What parsing gives if the feature is absent.
        dtype: The type to parse.
        normalizer: A function to apply to the numbers.

    Returns:
        The column.
    """
    return RealValuedColumn(column_name, dimension, default_value, dtype, normalizer)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: tf.DType = tf.int64
) -> SparseColumn:
    """Describes a feature of integers that are ids already.

    Args:
        column_name: The feature's key.
        bucket_size: The number of ids. Larger integers wrap around.
        combiner: How a linear model joins an example's ids: `sum`, `mean` or `sqrtn`.
        dtype: The type to parse.

    Returns:
        The column.
    """

    def to_ids(values: tf.Tensor) -> tf.Tensor:
        return tf.cast(values, tf.int64) % bucket_size

    return SparseColumn(column_name, bucket_size, combiner, dtype, "integerized", to_ids)


def sparse_column_with_keys(
    column_name: str,
    keys: Sequence[str | int],
    default_value: int = -1,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
) -> SparseColumn:
    """Describes a feature whose values come from a list.

    Args:
        column_name: The feature's key.
        keys: The list. A value's id is its position.
        default_value: The id of other values. With -1, they are skipped.
        combiner: As for `sparse_column_with_integerized_feature`.
        dtype: The type of the values.

    Returns:
        The column.
    """

    def to_ids(values: tf.Tensor) -> tf.Tensor:
        known = tf.constant(keys, dtype)
        pairs = tf.lookup.KeyValueTensorInitializer(known, tf.range(len(keys), dtype=tf.int64))
        return v1.lookup.StaticHashTable(pairs, default_value).lookup(values)

    return SparseColumn(column_name, len(keys), combiner, dtype, "keys", to_ids)


def sparse_column_with_hash_bucket(
    column_name: str,
    hash_bucket_size: int,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
    hash_keys: None = None,
) -> SparseColumn:
    """Describes a feature whose values are hashed to ids.

    Args:
        column_name: The feature's key.
        hash_bucket_size: The number of ids.
        combiner: As for `sparse_column_with_integerized_feature`.
        dtype: The type of the values.
        hash_keys: Not supported. Leave it None.

    Returns:
        The column.

    Raises:
        NotImplementedError: If `hash_keys` is given.
    """
    if hash_keys is not None:
        raise NotImplementedError("`hash_keys` is not provided. Leave it out.")

    def to_ids(values: tf.Tensor) -> tf.Tensor:
        text = values if values.dtype == tf.string else tf.as_string(values)
        return tf.strings.to_hash_bucket_fast(text, hash_bucket_size)

    return SparseColumn(column_name, hash_bucket_size, combiner, dtype, "hashed", to_ids)


def embedding_column(
    sparse_id_column: SparseColumn,
    dimension: int,
    combiner: str = "mean",
    initializer: Callable[..., tf.Tensor] | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> EmbeddingColumn:
    """Describes a trained vector for each id of a sparse column.

    Args:
        sparse_id_column: That column.
        dimension: The length of the vectors.
        combiner: How an example's vectors are joined: `sum`, `mean` or `sqrtn`.
        initializer: The table's initializer. The default is a truncated normal one, whose
            deviation is one over the root of the number of ids.
        ckpt_to_load_from: A checkpoint to take the table's first value from.
        tensor_name_in_ckpt: The table's name in it.
        max_norm: The norm to which longer vectors are cut.
        trainable: Whether the table is trained.

    Returns:
        The column.

    Raises:
        ValueError: If only one of `ckpt_to_load_from` and `tensor_name_in_ckpt` is given.
    """
    checkpoint = None
    if ckpt_to_load_from and tensor_name_in_ckpt:
        checkpoint = (ckpt_to_load_from, tensor_name_in_ckpt)
    elif ckpt_to_load_from or tensor_name_in_ckpt:
        raise ValueError("Give both `ckpt_to_load_from` and `tensor_name_in_ckpt`, or neither.")
    initializer = initializer or v1.truncated_normal_initializer(0, sparse_id_column.length**-0.5)
    return EmbeddingColumn(
        sparse_id_column, dimension, combiner, initializer, checkpoint, max_norm, trainable
    )
