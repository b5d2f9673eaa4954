"""The model functions that the ready-made models of 2.15 called.

Other packages call them to build such a model around a head of their own. A model that was pickled
on 2.15, with `cloudpickle` or `dill`, calls them too.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

from ...canned import rnn, sdca
from ...canned.model_fns import V1ModelFnBuilder, V2ModelFnBuilder
from ...canned.networks import Dnn, Linear
from ...canned.rnn_cells import KerasCells
from ...canned.types import (
    Activation,
    FeatureColumns,
    OptimizerArgument,
    Partitioner,
    V1OptimizerArgument,
)
from ...config import RunConfig
from ...heads import Head
from ...heads.training import SUM_OVER_BATCH_SIZE
from ...heads.types import Features, Labels, WeightColumn
from ...heads.v1 import SUM, _Head, classifier_head
from ...spec import EstimatorSpec


def _baseline_model_fn(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: _Head,
    optimizer: V1OptimizerArgument,
    weight_column: WeightColumn = None,
    config: RunConfig | None = None,
) -> EstimatorSpec:
    return V1ModelFnBuilder(head).baseline(optimizer)(features, labels, mode, config)


def _baseline_model_fn_v2(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: Head,
    optimizer: OptimizerArgument,
    weight_column: WeightColumn = None,
    config: RunConfig | None = None,
    loss_reduction: str = SUM_OVER_BATCH_SIZE,
) -> EstimatorSpec:
    return V2ModelFnBuilder(head).baseline(optimizer)(features, labels, mode, config)


def _linear_model_fn(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: _Head,
    feature_columns: FeatureColumns,
    optimizer: V1OptimizerArgument,
    partitioner: Partitioner | None,
    config: RunConfig | None,
    sparse_combiner: str = "sum",
) -> EstimatorSpec:
    network = Linear(feature_columns, sparse_combiner)
    model_fn = V1ModelFnBuilder(head, partitioner).linear(network, optimizer)
    return model_fn(features, labels, mode, config)


def _linear_model_fn_v2(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: Head,
    feature_columns: FeatureColumns,
    optimizer: OptimizerArgument,
    config: RunConfig | None,
    sparse_combiner: str = "sum",
) -> EstimatorSpec:
    model_fn = V2ModelFnBuilder(head).linear(Linear(feature_columns, sparse_combiner), optimizer)
    return model_fn(features, labels, mode, config)


def _validate_linear_sdca_optimizer_for_linear_classifier(
    feature_columns: FeatureColumns, n_classes: int, optimizer: object, sparse_combiner: str
) -> None:
    if isinstance(optimizer, sdca.LinearSDCA):
        sdca.check_can_train(classifier_head(n_classes, None, None, SUM), sparse_combiner)


def _dnn_model_fn(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: _Head,
    hidden_units: Sequence[int],
    feature_columns: FeatureColumns,
    optimizer: V1OptimizerArgument = "Adagrad",
    activation_fn: Activation = tf.nn.relu,
    dropout: float | None = None,
    input_layer_partitioner: Partitioner | None = None,
    config: RunConfig | None = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> EstimatorSpec:
    """Has no use for `use_tpu`: a `TPUEstimator` accepts the plain spec too."""
    network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
    model_fn = V1ModelFnBuilder(head, input_layer_partitioner).dnn(network, optimizer)
    return model_fn(features, labels, mode, config)


def dnn_model_fn_v2(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: Head,
    hidden_units: Sequence[int],
    feature_columns: FeatureColumns,
    optimizer: OptimizerArgument = "Adagrad",
    activation_fn: Activation = tf.nn.relu,
    dropout: float | None = None,
    config: RunConfig | None = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> EstimatorSpec:
    """Has no use for `use_tpu`: a `TPUEstimator` accepts the plain spec too."""
    network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
    return V2ModelFnBuilder(head).dnn(network, optimizer)(features, labels, mode, config)


def _dnn_linear_combined_model_fn(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: _Head,
    linear_feature_columns: FeatureColumns | None = None,
    linear_optimizer: V1OptimizerArgument = "Ftrl",
    dnn_feature_columns: FeatureColumns | None = None,
    dnn_optimizer: V1OptimizerArgument = "Adagrad",
    dnn_hidden_units: Sequence[int] | None = None,
    dnn_activation_fn: Activation = tf.nn.relu,
    dnn_dropout: float | None = None,
    input_layer_partitioner: Partitioner | None = None,
    config: RunConfig | None = None,
    batch_norm: bool = False,
    linear_sparse_combiner: str = "sum",
) -> EstimatorSpec:
    model_fn = V1ModelFnBuilder(head, input_layer_partitioner).combined(
        Linear(linear_feature_columns, linear_sparse_combiner),
        linear_optimizer,
        Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        ),
        dnn_optimizer,
    )
    return model_fn(features, labels, mode, config)


def _dnn_linear_combined_model_fn_v2(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: Head,
    linear_feature_columns: FeatureColumns | None = None,
    linear_optimizer: OptimizerArgument = "Ftrl",
    dnn_feature_columns: FeatureColumns | None = None,
    dnn_optimizer: OptimizerArgument = "Adagrad",
    dnn_hidden_units: Sequence[int] | None = None,
    dnn_activation_fn: Activation = tf.nn.relu,
    dnn_dropout: float | None = None,
    config: RunConfig | None = None,
    batch_norm: bool = False,
    linear_sparse_combiner: str = "sum",
    loss_reduction: str = SUM_OVER_BATCH_SIZE,
) -> EstimatorSpec:
    model_fn = V2ModelFnBuilder(head, loss_reduction).combined(
        Linear(linear_feature_columns, linear_sparse_combiner),
        linear_optimizer,
        Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        ),
        dnn_optimizer,
    )
    return model_fn(features, labels, mode, config)


# A pickled RNN model calls the next three functions in turn, and gives each result to the next.


def _make_rnn_layer(
    rnn_cell_fn: Callable[[], KerasCells] | None,
    units: Sequence[int] | int | None,
    cell_type: rnn.CellType,
    return_sequences: bool,
) -> rnn.Layers:
    # The default was a bare `object()`, which unpickles as a new one.
    is_default = type(cell_type) is object
    return rnn.recurrent_layers(
        units, rnn.DEFAULT_CELL_TYPE if is_default else cell_type, rnn_cell_fn
    )


def rnn_model(
    rnn_layer: rnn.Layers,
    units: int,
    sequence_feature_columns: FeatureColumns,
    context_feature_columns: FeatureColumns | None = None,
    return_sequences: bool = False,
    name: str = "rnn_model",
) -> rnn.Rnn:
    """Stands for the constructor of `RNNModel`, as far as a pickled model calls it."""
    return rnn.Rnn(rnn_layer, sequence_feature_columns, context_feature_columns, return_sequences)


def _get_rnn_estimator_spec(
    features: Features,
    labels: Labels | None,
    mode: str,
    head: Head,
    rnn_model: rnn.Rnn,
    optimizer: OptimizerArgument,
    return_sequences: bool,
) -> EstimatorSpec:
    return rnn_model.create_estimator_spec(features, labels, mode, head, optimizer)
