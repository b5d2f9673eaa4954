"""The ready-made models of `tf.estimator`. docs/ready-made-models.md describes their arguments."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..config import RunConfig
from ..core import Estimator
from ..heads import RegressionHead, classifier_head
from ..heads.training import SUM_OVER_BATCH_SIZE
from .model_fns import V2, ModelDir
from .networks import Activation, Dnn, Linear


class BaselineClassifier(Estimator):
    """Ignores the features, and learns how common each class is.

    model = tf.estimator.BaselineClassifier(n_classes=3)
    """

    def __init__(
        self,
        model_dir: ModelDir = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(V2(head).baseline(optimizer), model_dir, config)


class BaselineRegressor(Estimator):
    """Ignores the features, and learns the mean of the labels.

    model = tf.estimator.BaselineRegressor(label_dimension=2)
    """

    def __init__(
        self,
        model_dir: ModelDir = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        super().__init__(V2(head).baseline(optimizer), model_dir, config)


class BaselineEstimator(Estimator):
    """Ignores the features, and learns the best constant logits for any head.

    model = tf.estimator.BaselineEstimator(head)
    """

    def __init__(
        self,
        head: Any,
        model_dir: ModelDir = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(V2(head).baseline(optimizer), model_dir, config)


class LinearClassifier(Estimator):
    """Logistic or softmax regression on feature columns.

    model = tf.estimator.LinearClassifier(columns, n_classes=3)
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
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        model_fn = V2(head).linear(Linear(feature_columns, sparse_combiner), optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearRegressor(Estimator):
    """Least squares on feature columns.

    model = tf.estimator.LinearRegressor(columns, weight_column="importance")
    """

    def __init__(
        self,
        feature_columns: Any,
        model_dir: ModelDir = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        model_fn = V2(head).linear(Linear(feature_columns, sparse_combiner), optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearEstimator(Estimator):
    """A linear model on feature columns, with any head.

    model = tf.estimator.LinearEstimator(head, columns)
    """

    def __init__(
        self,
        head: Any,
        feature_columns: Any,
        model_dir: ModelDir = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: Any = None,
    ) -> None:
        model_fn = V2(head).linear(Linear(feature_columns, sparse_combiner), optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNClassifier(Estimator):
    """A classifier of fully connected layers on dense feature columns.

    model = tf.estimator.DNNClassifier([64, 32], columns, n_classes=3)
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
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V2(head).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNRegressor(Estimator):
    """A regressor of fully connected layers on dense feature columns.

    model = tf.estimator.DNNRegressor([64, 32], columns, dropout=0.1)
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
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V2(head).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNEstimator(Estimator):
    """Fully connected layers on dense feature columns, with any head.

    model = tf.estimator.DNNEstimator(head, [64, 32], columns)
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
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V2(head).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedClassifier(Estimator):
    """A wide-and-deep classifier: the logits of a linear model plus those of a DNN.

    model = tf.estimator.DNNLinearCombinedClassifier(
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
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V2(head, loss_reduction).combined(wide, linear_optimizer, deep, dnn_optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedRegressor(Estimator):
    """A wide-and-deep regressor: the outputs of a linear model plus those of a DNN.

    model = tf.estimator.DNNLinearCombinedRegressor(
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
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V2(head, loss_reduction).combined(wide, linear_optimizer, deep, dnn_optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedEstimator(Estimator):
    """A wide-and-deep model, with any head.

    model = tf.estimator.DNNLinearCombinedEstimator(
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
        config: RunConfig | None = None,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V2(head).combined(wide, linear_optimizer, deep, dnn_optimizer)
        super().__init__(model_fn, model_dir, config)
