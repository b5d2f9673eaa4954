"""The ready-made models of `tf.compat.v1.estimator`: summed losses, v1 optimizers, partitioners."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..config import RunConfig
from ..core import EstimatorV1
from ..heads.v1 import SUM, _regression_head
from ..heads.v1 import _binary_logistic_or_multi_class_head as _classifier_head
from .logit_fns import dnn_logit_fn_builder as dnn_logit_fn_builder
from .logit_fns import linear_logit_fn_builder as linear_logit_fn_builder
from .model_fns import V1, ModelDir
from .networks import Activation, Dnn, Linear


class BaselineClassifier(EstimatorV1):
    """`tf.estimator.BaselineClassifier`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.BaselineClassifier(n_classes=3)
    """

    def __init__(
        self,
        model_dir: ModelDir = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM,
    ) -> None:
        head = _classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(V1(head).baseline(optimizer), model_dir, config)


class BaselineRegressor(EstimatorV1):
    """`tf.estimator.BaselineRegressor`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.BaselineRegressor(label_dimension=2)
    """

    def __init__(
        self,
        model_dir: ModelDir = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM,
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        super().__init__(V1(head).baseline(optimizer), model_dir, config)


class BaselineEstimator(EstimatorV1):
    """`tf.estimator.BaselineEstimator`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.BaselineEstimator(head)
    """

    def __init__(
        self,
        head: Any,
        model_dir: ModelDir = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(V1(head).baseline(optimizer), model_dir, config)


class LinearClassifier(EstimatorV1):
    """`tf.estimator.LinearClassifier`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.LinearClassifier(columns, n_classes=3)
    """

    def __init__(
        self,
        feature_columns: Any,
        model_dir: ModelDir = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Callable | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = _classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        model_fn = V1(head, partitioner).linear(Linear(feature_columns, sparse_combiner), optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearRegressor(EstimatorV1):
    """`tf.estimator.LinearRegressor`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.LinearRegressor(columns, weight_column="importance")
    """

    def __init__(
        self,
        feature_columns: Any,
        model_dir: ModelDir = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Callable | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        model_fn = V1(head, partitioner).linear(Linear(feature_columns, sparse_combiner), optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearEstimator(EstimatorV1):
    """`tf.estimator.LinearEstimator`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.LinearEstimator(head, columns)
    """

    def __init__(
        self,
        head: Any,
        feature_columns: Any,
        model_dir: ModelDir = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Callable | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: Any = None,
    ) -> None:
        model_fn = V1(head, partitioner).linear(Linear(feature_columns, sparse_combiner), optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNClassifier(EstimatorV1):
    """`tf.estimator.DNNClassifier`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.DNNClassifier([64, 32], columns, n_classes=3)
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Any,
        model_dir: ModelDir = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Callable | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
    ) -> None:
        head = _classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V1(head, input_layer_partitioner).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNRegressor(EstimatorV1):
    """`tf.estimator.DNNRegressor`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.DNNRegressor([64, 32], columns, dropout=0.1)
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Any,
        model_dir: ModelDir = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Callable | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V1(head, input_layer_partitioner).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNEstimator(EstimatorV1):
    """`tf.estimator.DNNEstimator`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.DNNEstimator(head, [64, 32], columns)
    """

    def __init__(
        self,
        head: Any,
        hidden_units: Sequence[int],
        feature_columns: Any,
        model_dir: ModelDir = None,
        optimizer: Any = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Callable | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V1(head, input_layer_partitioner).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedClassifier(EstimatorV1):
    """`tf.estimator.DNNLinearCombinedClassifier`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=wide, dnn_feature_columns=deep, dnn_hidden_units=[32]
    )
    """

    def __init__(
        self,
        model_dir: ModelDir = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        input_layer_partitioner: Callable | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = _classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V1(head, input_layer_partitioner).combined(
            wide, linear_optimizer, deep, dnn_optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedRegressor(EstimatorV1):
    """`tf.estimator.DNNLinearCombinedRegressor`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.DNNLinearCombinedRegressor(
        linear_feature_columns=wide, dnn_feature_columns=deep, dnn_hidden_units=[32]
    )
    """

    def __init__(
        self,
        model_dir: ModelDir = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        input_layer_partitioner: Callable | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V1(head, input_layer_partitioner).combined(
            wide, linear_optimizer, deep, dnn_optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedEstimator(EstimatorV1):
    """`tf.estimator.DNNLinearCombinedEstimator`, with the defaults and the optimizers of v1.

    model = tf.compat.v1.estimator.DNNLinearCombinedEstimator(
        head, linear_feature_columns=wide, dnn_feature_columns=deep, dnn_hidden_units=[32]
    )
    """

    def __init__(
        self,
        head: Any,
        model_dir: ModelDir = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        input_layer_partitioner: Callable | None = None,
        config: RunConfig | None = None,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V1(head, input_layer_partitioner).combined(
            wide, linear_optimizer, deep, dnn_optimizer
        )
        super().__init__(model_fn, model_dir, config)
