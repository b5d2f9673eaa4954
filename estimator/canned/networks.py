"""The networks of the ready-made models, from features to logits, for v1 and v2 alike."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from .._tf import feature_columns as fc
from ..heads.checks import require
from ..heads.types import FeatureColumn, Features
from . import columns, lookups
from .types import Activation, FeatureColumns, Partitioner
from .weights import Weights

_ZEROS = tf.compat.v1.zeros_initializer
_ONES = tf.compat.v1.ones_initializer
BATCH_NORM_MOMENTUM = 0.999
BATCH_NORM_EPSILON = 1e-3


def summarize_layer(values: tf.Tensor, tag: str) -> None:
    tf.compat.v1.summary.scalar(f"{tag}/fraction_of_zero_values", tf.nn.zero_fraction(values))
    tf.compat.v1.summary.histogram(f"{tag}/activation", values)


def baseline_logits(features: Features, units: int, weights: Weights) -> tf.Tensor:
    """Returns the same learned logits for every example."""
    sizes = tf.stack(
        [
            value.nrows(tf.int32) if isinstance(value, tf.RaggedTensor) else tf.shape(value)[0]
            for value in columns.checked_features(features).values()
        ]
    )
    agree = tf.reduce_all(tf.equal(sizes, sizes[0]))
    sizes = require(sizes, agree, "The features must share one batch size. They have", sizes)
    with weights.scope("baseline"):
        return weights.add("bias", [units], _ZEROS) * tf.ones([sizes[0], units])


@dataclasses.dataclass
class Dnn:
    """Fully connected layers over dense feature columns."""

    hidden_units: Sequence[int]
    feature_columns: FeatureColumns | None
    activation_fn: Activation
    dropout: float | None
    batch_norm: bool

    def __post_init__(self) -> None:
        self.feature_columns = columns.reusable(self.feature_columns)

    def logits(
        self,
        features: Features,
        units: int,
        weights: Weights,
        training: bool,
        input_partitioner: Partitioner | None = None,
    ) -> tf.Tensor:
        """Builds the layers, with their variables in `weights`, and returns `units` logits."""
        if training and self.hidden_units and not _is_valid_dropout(self.dropout):
            raise ValueError(f"dropout must be at least 0 and below 1. Got {self.dropout}.")
        inputs = columns.checked_columns(self.feature_columns)
        with weights.scope("input_from_feature_columns", input_partitioner):
            values = columns.dense_input(features, inputs, weights, training)
        activation = activation_function(self.activation_fn)
        for index, width in enumerate(self.hidden_units):
            name = f"hiddenlayer_{index}"
            with weights.scope(name):
                values = activation(_dense(values, width, weights))
                if training and self.dropout:
                    values = tf.nn.dropout(values, self.dropout)
                if self.batch_norm:
                    with weights.scope(f"batchnorm_{index}"):
                        values = _batch_norm(values, weights, training)
            summarize_layer(values, weights.summary_tag(name))
        with weights.scope("logits"):
            logits = _dense(values, units, weights)
        summarize_layer(logits, weights.summary_tag("logits"))
        return logits


def _is_valid_dropout(rate: float | tf.Tensor | None) -> bool:
    return rate is None or tf.is_tensor(rate) or 0 <= rate < 1


def activation_function(activation: Activation) -> Callable[[tf.Tensor], tf.Tensor]:
    """Returns the function that a DNN's `activation_fn` argument stands for."""
    if activation == "hard_sigmoid":  # This is the slope of Keras 2, which Keras 3 changed.
        return lambda values: tf.clip_by_value(0.2 * values + 0.5, 0.0, 1.0)
    if isinstance(activation, str):
        return tf.keras.activations.get(activation)
    return activation or tf.identity


def _dense(values: tf.Tensor, width: int, weights: Weights) -> tf.Tensor:
    shape = [values.shape[-1], int(width)]
    kernel = weights.add("kernel", shape, tf.compat.v1.glorot_uniform_initializer)
    return tf.nn.bias_add(tf.matmul(values, kernel), weights.add("bias", shape[1:], _ZEROS))


def _batch_norm(values: tf.Tensor, weights: Weights, training: bool) -> tf.Tensor:
    """Normalizes by the batch's statistics in training, and otherwise by their moving averages."""
    shape = values.shape[-1:]
    gamma, beta = weights.add("gamma", shape, _ONES), weights.add("beta", shape, _ZEROS)
    per_replica = {
        "synchronization": tf.VariableSynchronization.ON_READ,
        "aggregation": tf.VariableAggregation.MEAN,
    }
    moving = (
        weights.add("moving_mean", shape, _ZEROS, trainable=False, **per_replica),
        weights.add("moving_variance", shape, _ONES, trainable=False, **per_replica),
    )
    mean, variance = tf.nn.moments(values, [0]) if training else moving
    if training:
        for average, latest in zip(moving, (mean, variance), strict=True):
            weights.add_update(average.assign_sub((average - latest) * (1 - BATCH_NORM_MOMENTUM)))
    beta, gamma = tf.convert_to_tensor(beta), tf.convert_to_tensor(gamma)
    return tf.nn.batch_normalization(values, mean, variance, beta, gamma, BATCH_NORM_EPSILON)


@dataclasses.dataclass
class Linear:
    """A weighted sum of feature columns, plus a bias."""

    feature_columns: FeatureColumns | None
    sparse_combiner: str

    def __post_init__(self) -> None:
        self.feature_columns = columns.reusable(self.feature_columns)

    @property
    def inputs(self) -> list[FeatureColumn]:
        """The checked columns, in the order of their names."""
        return columns.checked_columns(self.feature_columns)

    def logits(self, features: Features, units: int, weights: Weights) -> tf.Tensor:
        """Returns the logits. The bias is the last variable that this adds to `weights`."""
        if columns.needs_v1_layers(self.inputs, weights):
            return self._v1_logits(features, units, weights)
        cache = columns.feature_cache(features)

        def add_weights(column: FeatureColumn) -> None:
            weights.create_variable(
                column, "weights", [_weight_count(column), units], initializer=_ZEROS
            )

        with weights.scope("linear_model"):
            columns.create_state(self.inputs, weights, add_weights)
            bias = weights.add("bias_weights", [units], _ZEROS)
        terms = [self._weighted_sum(column, cache, weights) for column in self.inputs]
        return tf.nn.bias_add(tf.add_n(terms), bias)

    def _weighted_sum(
        self, column: FeatureColumn, cache: fc.FeatureTransformationCache, weights: Weights
    ) -> tf.Tensor:
        matrix = weights.get_variable(column, "weights")
        if not isinstance(column, fc.CategoricalColumn):
            return tf.matmul(columns.flat_values(column, cache, weights), matrix)
        ids, values = sparse_values(column, cache, weights)
        return lookups.combined_rows(matrix, column, ids, values, self.sparse_combiner)

    def _v1_logits(self, features: Features, units: int, weights: Weights) -> tf.Tensor:
        created: dict[FeatureColumn | str, list[tf.Variable]] = {}
        logits = tf.compat.v1.feature_column.linear_model(
            columns.checked_features(features),
            self.inputs,
            units,
            self.sparse_combiner,
            cols_to_vars=created,
        )
        bias = created.pop("bias")
        weights.trainable += [*tf.nest.flatten(list(created.values())), tf.concat(bias, 0)]
        return logits


def _weight_count(column: FeatureColumn) -> int:
    if isinstance(column, fc.CategoricalColumn):
        return column.num_buckets
    if isinstance(column, fc.DenseColumn):
        return column.variable_shape.num_elements()
    raise ValueError(f"The column {column.name!r} is neither dense nor categorical.")


def sparse_values(
    column: FeatureColumn, cache: fc.FeatureTransformationCache, weights: Weights
) -> tuple[tf.SparseTensor, tf.SparseTensor | None]:
    """Returns the ids of a categorical column and their weights, if any, as `[batch, count]`."""
    with tf.name_scope(fc.scope_name(column)):
        ids, values = column.get_sparse_tensors(cache, weights)
        if ids.shape.rank == 2 and values is None:
            return ids, None
        shape = [tf.shape(ids)[0], -1]
        values = None if values is None else tf.sparse.reshape(values, shape)
        return tf.sparse.reshape(ids, shape), values


def shards(variable: tf.Variable) -> list[tf.Variable]:
    """Returns the parts of a partitioned variable, or a list of the one plain variable."""
    return [variable] if tf.is_tensor(variable) else list(variable)


def summarize_linear(weights: Weights) -> None:
    """Adds summaries of a linear model's bias, and of the share of its weights that are zero."""
    *matrices, bias = weights.trainable
    bias = tf.convert_to_tensor(bias)
    if bias.shape[0] > 1:
        tf.compat.v1.summary.histogram("bias", bias)
    else:
        tf.compat.v1.summary.scalar("bias", bias[0])
    parts = [part for matrix in matrices for part in shards(matrix)]
    nonzero = tf.add_n([tf.math.count_nonzero(part) for part in parts])
    size = sum(part.shape.num_elements() for part in parts)
    zero_share = tf.cast(1 - nonzero / size, tf.float32)
    tf.compat.v1.summary.scalar("fraction_of_zero_weights", zero_share)
