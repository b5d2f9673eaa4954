"""The inputs of a Keras model, and the ids and numbers that feature columns make of them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers, ops

from .._tf import column_kinds as kinds
from .._tf.keras_operations import operations_behind
from .._tf.serving import read_records
from . import keras_functions
from .keras_functions import NoLayer


class Ids(NamedTuple):
    """The values of a categorical column, each as `[batch, count]`.

    Attributes:
        ids: The ids. One that is outside the vocabulary may be negative.
        present: 1 for a value, and 0 for padding.
        weights: The weight of each id, or None if all weigh 1.
    """

    ids: KerasTensor
    present: KerasTensor
    weights: KerasTensor | None = None


class Features:
    """Makes one input for each feature, and the layers that turn inputs into ids and numbers.

    Args:
        columns: Every feature column of the model.
        specs: What `to_keras` was given as `feature_specs`.
    """

    def __init__(self, columns: Iterable[Any], specs: Mapping[str, tf.TypeSpec]) -> None:
        self.inputs: dict[str, KerasTensor] = {}
        self._specs = specs
        self._names: set[str] = set()
        self._ids: dict[str, list[tuple[Any, Ids]]] = {}
        every = [part for column in columns for part in _parts(column)]
        self._dtypes = {
            part.key: part.dtype
            for part in every
            if hasattr(part, "key") and hasattr(part, "dtype")
        }
        self._dtypes |= {part.key: tf.int64 for part in every if isinstance(part, kinds.IDENTITY)}
        self._categorical = {part.key for part in every if isinstance(part, kinds.READS_A_FEATURE)}
        self._crossed = {
            getattr(leaf, "key", leaf)
            for part in every
            if isinstance(part, kinds.CROSSED)
            for leaf in _leaves(part)
        }

    def name(self, wanted: str) -> str:
        """A name that Keras accepts and that no other layer has."""
        base = re.sub(r"[^A-Za-z0-9_.\-]", "_", wanted)
        names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(1)))
        name = next(name for name in names if name not in self._names)
        self._names.add(name)
        return name

    def rename_namesakes(self, outputs: Iterable[KerasTensor]) -> None:
        """Renames each op to which Keras gave a name that is taken, as by a feature "cast"."""
        operations = operations_behind(outputs)
        self._names.update(operation.name for operation in operations)
        taken = set()
        # The inputs come first, and then the outputs, so that both keep their names.
        for operation in sorted(operations, key=lambda op: not isinstance(op, layers.InputLayer)):
            if operation.name in taken:
                operation.name = self.name(operation.name)
            taken.add(operation.name)

    def numbers(self, column: Any) -> KerasTensor:
        """The values of a numeric column, as `[batch, size]`."""
        spec = self._specs.get(column.key)
        dtype = spec.dtype if spec else column.dtype
        # A feature may be declared as an integer and fed fractions, which its column keeps.
        if not (column.normalizer_fn or dtype.is_floating):
            dtype = tf.float32
        if column.key in self._categorical | self._crossed:  # A float32 could not hold every id.
            dtype = tf.int64
        values = self._input(column.key, dtype, tuple(column.shape))
        if column.normalizer_fn:
            values = keras_functions.apply(column.normalizer_fn, values, "normalizer_fn")
        values = values if values.dtype == "float32" else ops.cast(values, "float32")
        return layers.Flatten()(values) if len(values.shape) > 2 else values

    def ids(self, column: Any) -> Ids:
        """The ids of a categorical column. Columns that share one share its layers."""
        known = self._ids.setdefault(column.name, [])
        if found := next((ids for other, ids in known if other == column), None):
            return found
        known.append((column, self._new_ids(column)))
        return known[-1][1]

    def _new_ids(self, column: Any) -> Ids:
        if isinstance(column, kinds.BUCKETIZED):
            return self._buckets(column)
        if isinstance(column, kinds.WEIGHTED):
            ids = self.ids(column.categorical_column)
            if isinstance(column.categorical_column, kinds.BUCKETIZED) and ids.ids.shape[1] > 1:
                raise NoLayer("it weights a bucketized column with several values")
            weights = self._input(column.weight_feature_key, tf.float32, ids.ids.shape[1:])
            return ids._replace(weights=ops.cast(weights, "float32"))
        if isinstance(column, kinds.CROSSED):
            return self._cross(column)
        if not isinstance(column, kinds.READS_A_FEATURE):
            raise NoLayer(f"Keras has no layer for a {type(column).__name__}")
        values = self._categories(column.key)
        if isinstance(column, kinds.HASHED):
            ids = layers.Hashing(column.hash_bucket_size, name=self.name(f"{column.key}_hash"))(
                values
            )
        elif isinstance(column, kinds.VOCABULARY):
            ids = self._looked_up(column, values)
        elif column.default_value is None:
            ids = values
        else:
            inside = ops.logical_and(
                ops.greater_equal(values, 0), ops.less(values, column.num_buckets)
            )
            ids = ops.where(inside, values, column.default_value)
        return Ids(ids, _present(values))

    def _input(self, key: str, dtype: tf.DType, shape: tuple[int | None, ...]) -> KerasTensor:
        if key not in self.inputs:
            self.inputs[key] = keras.Input(shape, dtype=dtype.name, name=self.name(key))
        return self.inputs[key]

    def _categories(self, key: str) -> KerasTensor:
        """The input of strings or integers for a categorical feature."""
        spec = self._specs.get(key)
        dtype = spec.dtype if spec else self._dtypes.get(key, tf.string)
        width: int | None = 1
        if isinstance(spec, tf.TensorSpec) and spec.shape.rank not in (None, 1):
            width = spec.shape[1:].num_elements()
        elif self._is_sparse(key) and key not in self._crossed:
            width = None
        values = self._input(key, tf.string if dtype == tf.string else tf.int64, (width,))
        return values if values.dtype in ("string", "int64") else ops.cast(values, "int64")

    def _is_sparse(self, key: str) -> bool:
        return isinstance(self._specs.get(key), tf.SparseTensorSpec | tf.RaggedTensorSpec)

    def _buckets(self, column: Any) -> Ids:
        values = self.numbers(column.source_column)
        boundaries = [float(boundary) for boundary in column.boundaries]
        ids = layers.Discretization(boundaries, name=self.name(column.name))(values)
        if (width := values.shape[1]) > 1:  # Each position has buckets of its own.
            ids = ops.add(ids, np.arange(width) * (len(boundaries) + 1))
        return Ids(ids, ops.ones_like(values))

    def _looked_up(self, column: Any, values: KerasTensor) -> KerasTensor:
        """Keras numbers unknown values before the vocabulary, and a column numbers them after."""
        words = _vocabulary(column)
        name = self.name(f"{column.key}_lookup")
        if values.dtype == "string":
            lookup = layers.StringLookup(vocabulary=words, oov_token=unused_token(words), name=name)
        else:
            mark = next(mark for mark in itertools.count(-1, -1) if mark not in words)
            lookup = layers.IntegerLookup(vocabulary=words, oov_token=mark, name=name)
        ids = ops.subtract(lookup(values), 1)
        if column.num_oov_buckets:
            unknown = ops.add(layers.Hashing(column.num_oov_buckets)(values), len(words))
        elif column.default_value != -1:
            unknown = column.default_value
        else:
            return ids
        return ops.where(ops.less(ids, 0), unknown, ids)

    def _cross(self, column: Any) -> Ids:
        if column.hash_key:
            raise NoLayer("Keras's HashedCrossing takes no hash_key")
        leaves = _leaves(column)
        # The hash depends on the order, and TensorFlow puts sparse tensors before dense ones.
        ordered = sorted(
            leaves, key=lambda leaf: isinstance(leaf, str) and not self._is_sparse(leaf)
        )
        assumed = [leaf for leaf in leaves if isinstance(leaf, str) and leaf not in self._specs]
        if assumed and (ordered != leaves or not self._dtypes.keys() >= set(assumed)):
            tf.get_logger().warning(
                "The hash of the cross %r depends on the types of %s. They are taken for dense "
                "tensors, of strings unless another column declares them. If the input_fn yields "
                "integers or SparseTensors for them, pass `feature_specs` to `to_keras`.",
                column.name,
                assumed,
            )
        parts, masks = [], []
        for leaf in ordered:
            if not isinstance(leaf, str):
                ids = self.ids(leaf)
                parts.append(ops.cast(ids.ids, "int64"))
                masks.append(ids.present)
            else:
                parts.append(self._categories(leaf))
                masks += [_present(parts[-1])] if self._is_sparse(leaf) else []
        if any(part.shape[1] != 1 for part in parts):
            raise NoLayer("Keras's HashedCrossing takes one value of each feature in a row")
        if len(parts) > 2 and not hasattr(layers, "Pipeline"):
            raise NoLayer("a cross of three or more features needs a newer Keras")
        layer = layers.HashedCrossing(column.hash_bucket_size, name=self.name(column.name))
        # The layer crosses any number of features, but can predict its shape for two only. A
        # pipeline finds the shape by running it.
        crossed = (layer if len(parts) == 2 else layers.Pipeline([layer]))(parts)
        present = ops.ones_like(crossed, dtype="float32")
        for mask in masks:
            present = ops.multiply(present, mask)
        return Ids(crossed, present)


def check_built_in(column: Any) -> None:
    """A subclass of a column may compute anything, so only TensorFlow's own classes convert."""
    for kind in map(type, _parts(column)):
        if not kind.__module__.startswith("tensorflow."):
            raise NoLayer(f"Keras has no layer for a {kind.__name__}")


def unused_token(words: Sequence[str]) -> str:
    """A lookup layer needs a token for unknown values, and it must not be in the vocabulary."""
    tokens = (f"[UNK{number or ''}]" for number in itertools.count())
    return next(token for token in tokens if token not in words)


def _present(values: KerasTensor) -> KerasTensor:
    """Columns take "" and -1 for padding. This layer gives 0 for its mask value, and else 1."""
    padding = "" if values.dtype == "string" else -1
    return ops.cast(layers.Hashing(2, mask_value=padding)(values), "float32")


def _parts(column: Any) -> Iterator[Any]:
    """A column, and all those that it is made of."""
    yield column
    inner = [getattr(column, name, None) for name in ("categorical_column", "source_column")]
    for part in [*inner, *(column.keys if isinstance(column, kinds.CROSSED) else ())]:
        if part is not None and not isinstance(part, str):
            yield from _parts(part)


def _leaves(cross: Any) -> list[Any]:
    nested = (_leaves(key) if isinstance(key, kinds.CROSSED) else [key] for key in cross.keys)
    return list(itertools.chain.from_iterable(nested))


def _vocabulary(column: Any) -> list[Any]:
    if hasattr(column, "vocabulary_list"):
        words = column.vocabulary_list
    elif getattr(column, "file_format", None) == "tfrecord_gzip":
        words = list(read_records(column.vocabulary_file, "GZIP"))[: column.vocabulary_size]
    else:
        with tf.io.gfile.GFile(column.vocabulary_file, "rb") as file:
            words = file.read().replace(b"\r", b"").split(b"\n")[: column.vocabulary_size]
    try:
        return list(map(tf.compat.as_text if column.dtype == tf.string else int, words))
    except UnicodeDecodeError:
        raise NoLayer("its vocabulary is not UTF-8, which a .keras file needs") from None
