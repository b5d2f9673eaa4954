"""The kinds of feature column, which have no public names. Each has a v2 and a v1 class."""

from typing import Any

from tensorflow.python.feature_column import feature_column as _old
from tensorflow.python.feature_column import feature_column_v2 as _new

from .feature_columns import is_v2


def _classes(*names: str) -> tuple[Any, ...]:
    return (*(getattr(_new, name) for name in names), *(getattr(_old, f"_{n}") for n in names))


BUCKETIZED = _classes("BucketizedColumn")
CATEGORICAL = _classes("CategoricalColumn")
CROSSED = _classes("CrossedColumn")
EMBEDDING = _classes("EmbeddingColumn")
HASHED = _classes("HashedCategoricalColumn")
IDENTITY = _classes("IdentityCategoricalColumn")
INDICATOR = _classes("IndicatorColumn")
SHARED_EMBEDDING = _classes("SharedEmbeddingColumn")
VOCABULARY = _classes("VocabularyListCategoricalColumn", "VocabularyFileCategoricalColumn")
WEIGHTED = _classes("WeightedCategoricalColumn")

# The categorical columns that read one feature, and the dense columns that wrap a categorical one.
READS_A_FEATURE = HASHED + IDENTITY + VOCABULARY
WRAPS_A_CATEGORICAL = INDICATOR + EMBEDDING + SHARED_EMBEDDING


def embedding_width(column: Any) -> int:
    """The length of an embedding column's vectors. A v1 column keeps it private."""
    return (column.variable_shape if is_v2(column) else column._variable_shape)[-1]


def num_buckets(column: Any) -> int:
    """How many ids a categorical column has. A v1 column keeps it private."""
    return column.num_buckets if is_v2(column) else column._num_buckets


def shared_table_name(column: _new.SharedEmbeddingColumn | _old._SharedEmbeddingColumn) -> str:
    """How the name of a shared embedding's variable ends."""
    if isinstance(column, _new.SharedEmbeddingColumn):
        return column.shared_embedding_column_creator._name
    return f"{column.shared_embedding_collection_name}/embedding_weights"
