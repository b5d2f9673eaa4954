"""The table builders of `tf.contrib.lookup` whose arguments differ from TensorFlow's own."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from ..._tf import lookup
from ..._tf.lookup import FAST_HASH, HasherSpec, LookupTable

Vocabulary: TypeAlias = Sequence[str | bytes | int] | tf.Tensor


class HashTable(tf.compat.v1.lookup.StaticHashTable):
    """A table that is filled once.

    Args:
        initializer: What fills it.
        default_value: The value of keys that it lacks.
        shared_name: Has no effect. Each table gets a name of its own.
        name: The name scope.
    """

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(initializer, default_value, name)

    @property
    def init(self) -> tf.Operation:
        """The op that fills the table."""
        return self.initializer


def index_table_from_tensor(
    mapping: Vocabulary,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FAST_HASH,
    dtype: tf.DType = tf.string,
    name: str | None = None,
) -> LookupTable:
    """Makes a table from each word of a vocabulary to its position.

    Args:
        mapping: The vocabulary.
        num_oov_buckets: How many further ids unknown words are hashed into.
        default_value: The id of unknown words, if there are no such buckets.
        hasher_spec: The hash function for those buckets.
        dtype: The type of the words.
        name: The name scope.

    Returns:
        The table.
    """
    return lookup.index_table_from_tensor(
        mapping, num_oov_buckets, default_value, hasher_spec, dtype, name
    )


def string_to_index_table_from_tensor(
    mapping: Vocabulary,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FAST_HASH,
    name: str | None = None,
) -> LookupTable:
    """An older form of `index_table_from_tensor`, for strings.

    Args:
        mapping: The vocabulary.
        num_oov_buckets: As for `index_table_from_tensor`.
        default_value: As for `index_table_from_tensor`.
        hasher_spec: As for `index_table_from_tensor`.
        name: The name scope.

    Returns:
        The table.
    """
    return index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, name=name)


def string_to_index_table_from_file(
    vocabulary_file: str | None = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FAST_HASH,
    name: str | None = None,
) -> LookupTable:
    """An older form of `index_table_from_file`, for strings.

    Args:
        vocabulary_file: A file with one word a line.
        num_oov_buckets: As for `index_table_from_tensor`.
        vocab_size: How many lines to use. The default is all of them.
        default_value: As for `index_table_from_tensor`.
        hasher_spec: As for `index_table_from_tensor`.
        name: The name scope.

    Returns:
        The table.
    """
    return lookup.index_table_from_file(
        vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec, name=name
    )


def index_to_string_table_from_tensor(
    mapping: Vocabulary, default_value: str = "UNK", name: str | None = None
) -> LookupTable:
    """Makes a table from each position in a vocabulary to its word.

    Args:
        mapping: The vocabulary.
        default_value: The word for positions outside it.
        name: The name scope.

    Returns:
        The table, whose keys are int64.
    """
    return lookup.index_to_string_table_from_tensor(mapping, default_value, name)


def string_to_index(
    tensor: tf.Tensor, mapping: Vocabulary, default_value: int = -1, name: str | None = None
) -> tf.Tensor:
    """Looks words up in a new `index_table_from_tensor`.

    Args:
        tensor: The words.
        mapping: The vocabulary.
        default_value: The id of unknown words.
        name: The name scope.

    Returns:
        Their positions.
    """
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(
    tensor: tf.Tensor, mapping: Vocabulary, default_value: str = "UNK", name: str | None = None
) -> tf.Tensor:
    """Looks positions up in a new `index_to_string_table_from_tensor`.

    Args:
        tensor: The positions, as int64.
        mapping: The vocabulary.
        default_value: The word for positions outside it.
        name: The name scope.

    Returns:
        Their words.
    """
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
