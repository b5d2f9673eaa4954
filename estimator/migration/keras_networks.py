"""The linear and DNN networks as Keras layers, with the weights of a checkpoint."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers, ops

from .._tf import column_kinds as kinds
from .._tf import feature_columns as fc
from ..canned import networks
from ..canned.columns import checked_columns
from . import keras_functions
from .keras_features import Features, Ids, check_built_in
from .keras_functions import NoLayer
from .variables import Checkpoint

_DNN_INPUTS = "dnn/input_from_feature_columns/input_layer"
_LINEAR = "linear/linear_model"
_BATCH_NORM_WEIGHTS = ("gamma", "beta", "moving_mean", "moving_variance")


class Networks:
    """Builds the logits of each network.

    Args:
        features: The model's inputs.
        checkpoint: The source of the weights.
        units: The number of logits.
        is_v2: Whether the Estimator is of v2, which numbers the scopes that columns would share.
    """

    def __init__(self, features: Features, checkpoint: Checkpoint, units: int, is_v2: bool) -> None:
        self._features, self._checkpoint, self._units = features, checkpoint, units
        self._is_v2 = is_v2
        self._used: set[str] = set()
        self._tables: dict[str, layers.Embedding] = {}

    def logits(self, dnn: networks.Dnn | None, linear: networks.Linear | None) -> KerasTensor:
        """The sum of the networks' logits. A refusal names every column that has no layer."""
        refusals = []

        def for_each(columns: Any, parent: str, convert: Callable) -> list[KerasTensor]:
            converted = []
            for column, scope in self._scopes(columns):
                try:
                    check_built_in(column)
                    converted.append(convert(column, f"{parent}/{scope}"))
                except NoLayer as refusal:
                    refusals.append(f"the column {column.name!r}, as {refusal}")
            return converted

        deep, wide = [], []
        if dnn:
            deep = for_each(dnn.feature_columns, _DNN_INPUTS, self._dense_values)
        if linear:
            term = functools.partial(self._term, combiner=linear.sparse_combiner)
            wide = for_each(linear.feature_columns, _LINEAR, term)
        if refusals:
            raise NoLayer("; ".join(refusals))
        if dnn and linear:
            return layers.Add()([self._dnn(dnn, deep), self._linear(wide)])
        return self._dnn(dnn, deep) if dnn else self._linear(wide)

    def unused_variables(self) -> list[str]:
        """The weights of the checkpoint's networks that `logits` did not take."""
        variables = self._checkpoint.variables.values()
        names = (v.name for v in variables if not v.is_optimizer_state)
        return [n for n in names if n.startswith(("dnn/", "linear/")) and n not in self._used]

    def _scopes(self, columns: Any) -> Iterator[tuple[Any, str]]:
        """Each column with the scope of its variables.

        A scope has `_` for each odd character, and a graph ignores case as it keeps names apart. So
        in v2, `a b` and `A_b` have the scopes `a_b_1` and `A_b`.
        """
        graph = tf.Graph()
        for column in checked_columns(columns):
            name = fc.scope_name(column)
            yield column, graph.unique_name(name) if self._is_v2 else name

    def _dnn(self, network: networks.Dnn, parts: list[KerasTensor]) -> KerasTensor:
        values = layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
        activation = networks.activation_function(network.activation_fn)
        for index, width in enumerate(network.hidden_units):
            scope = f"dnn/hiddenlayer_{index}"
            values = self._dense(values, int(width), scope)
            values = keras_functions.apply(activation, values, "activation_fn")
            if network.dropout:
                values = layers.Dropout(network.dropout)(values)
            if network.batch_norm:
                layer = layers.BatchNormalization(
                    momentum=networks.BATCH_NORM_MOMENTUM,
                    epsilon=networks.BATCH_NORM_EPSILON,
                    name=self._features.name(f"dnn_batchnorm_{index}"),
                )
                values = layer(values)
                self._fill(layer, [f"{scope}/batchnorm_{index}/{n}" for n in _BATCH_NORM_WEIGHTS])
        return self._dense(values, self._units, "dnn/logits")

    def _linear(self, terms: list[KerasTensor]) -> KerasTensor:
        # No layer of Keras is a bias alone, so it is the weight of an input that is always 1.
        layer = layers.Dense(self._units, use_bias=False, name=self._features.name("linear_bias"))
        bias = layer(ops.ones_like(ops.sum(terms[0], axis=1, keepdims=True)))
        layer.set_weights([self._read(f"{_LINEAR}/bias_weights", (self._units,))[None]])
        return layers.Add(name=self._features.name("linear_logits"))([*terms, bias])

    def _term(self, column: Any, scope: str, combiner: str) -> KerasTensor:
        variable, name = f"{scope}/weights", f"linear_{column.name}"
        if isinstance(column, kinds.CATEGORICAL):
            ids = self._features.ids(column)
            table = self._table(variable, (kinds.num_buckets(column), self._units), name)
            return _combined(table, ids, combiner)
        if isinstance(column, kinds.SHARED_EMBEDDING) and not fc.is_v2(column):
            raise NoLayer("a linear model does not name the weights of v1's shared embeddings")
        layer = layers.Dense(self._units, use_bias=False, name=self._features.name(name))
        term = layer(self._dense_values(column, scope))
        self._fill(layer, [variable])
        return term

    def _dense_values(self, column: Any, scope: str) -> KerasTensor:
        """The values of a dense column, as `[batch, size]`."""
        if isinstance(column, fc.NUMERIC_COLUMNS):
            return self._features.numbers(column)
        if isinstance(column, kinds.BUCKETIZED):
            return _counted(self._features.ids(column), kinds.num_buckets(column))
        if not isinstance(column, kinds.WRAPS_A_CATEGORICAL):
            raise NoLayer(f"Keras has no layer for a {type(column).__name__}")
        ids = self._features.ids(column.categorical_column)
        rows = kinds.num_buckets(column.categorical_column)
        if isinstance(column, kinds.INDICATOR):
            return _counted(ids, rows)
        if isinstance(column, kinds.EMBEDDING):
            variable, name = f"{scope}/embedding_weights", column.name
        else:
            name = kinds.shared_table_name(column)
            variable = self._shared_variable(name, scope.partition("/")[0])
        width = kinds.embedding_width(column)
        table = self._table(variable, (rows, width), name.partition("/")[0])
        table.trainable = getattr(column, "trainable", True)
        return _combined(table, ids, column.combiner, column.max_norm)

    def _shared_variable(self, ending: str, network: str) -> str:
        """A shared table is in the scope of whichever network used it first."""
        variables = self._checkpoint.variables.values()
        names = [v.name for v in variables if f"/{v.name}".endswith(f"/{ending}")]
        return min(names, key=lambda name: not name.startswith(network), default=ending)

    def _table(self, variable: str, shape: tuple[int, int], name: str) -> layers.Embedding:
        if variable not in self._tables:
            table = layers.Embedding(*shape, "zeros", name=self._features.name(name))
            table.build((None, None))
            self._fill(table, [variable])
            self._tables[variable] = table
        return self._tables[variable]

    def _dense(self, values: KerasTensor, width: int, scope: str) -> KerasTensor:
        layer = layers.Dense(width, name=self._features.name(scope))
        values = layer(values)
        self._fill(layer, [f"{scope}/kernel", f"{scope}/bias"])
        return values

    def _fill(self, layer: layers.Layer, variables: Iterable[str]) -> None:
        for weight, name in zip(layer.weights, variables, strict=True):
            weight.assign(self._read(name, tuple(weight.shape)))

    def _read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        found = self._checkpoint.variables.get(name)
        if not found or found.shape != shape:
            has = f"has it with the shape {list(found.shape)}" if found else "lacks it"
            raise ValueError(
                f"The model needs {name} of the shape {list(shape)}, but {self._checkpoint.prefix} "
                f"{has}. Create `estimator` with the arguments that it was trained with."
            )
        self._used.add(name)
        return self._checkpoint.read(name)


def _weights(ids: Ids) -> KerasTensor:
    """The weight of each id, as `[batch, count, 1]`. Padding and negative ids weigh nothing."""
    weights = ops.multiply(ids.present, ops.cast(ops.greater_equal(ids.ids, 0), "float32"))
    return ops.expand_dims(
        weights if ids.weights is None else ops.multiply(weights, ids.weights), -1
    )


def _counted(ids: Ids, buckets: int) -> KerasTensor:
    return ops.sum(
        ops.multiply(ops.one_hot(ops.maximum(ids.ids, 0), buckets), _weights(ids)), axis=1
    )


def _combined(
    table: layers.Embedding, ids: Ids, combiner: str, max_norm: float | None = None
) -> KerasTensor:
    """One vector for each row, from those of its ids. A row with no ids gets zeros."""
    vectors, weights = table(ops.maximum(ids.ids, 0)), _weights(ids)
    if max_norm is not None:
        squares = ops.sum(ops.square(vectors), axis=-1, keepdims=True)
        scale = ops.multiply(ops.rsqrt(ops.maximum(squares, float(max_norm) ** 2)), float(max_norm))
        vectors = ops.multiply(vectors, scale)
    if combiner == "sum":
        return ops.sum(ops.multiply(vectors, weights), axis=1)
    weights = ops.relu(weights)  # These combiners drop the ids whose weights are negative.
    if combiner == "mean":
        divisor = ops.sum(weights, axis=1)
    else:
        divisor = ops.sqrt(ops.sum(ops.square(weights), axis=1))
    total = ops.sum(ops.multiply(vectors, weights), axis=1)
    return ops.divide(total, ops.where(ops.greater(divisor, 0.0), divisor, 1.0))
