"""Wide-and-deep models: a linear model and a DNN that are trained together (v1)."""

from collections.abc import Sequence

import tensorflow as tf

from ...config import RunConfig
from ...core import EstimatorV1
from ...heads.types import WeightColumn
from ...heads.v1 import SUM, _Head, _regression_head, classifier_head
from ...paths import PathLike
from ..model_fns import V1ModelFnBuilder
from ..networks import Dnn, Linear
from ..types import Activation, FeatureColumns, Partitioner, V1OptimizerArgument, WarmStartFrom


class DNNLinearCombinedClassifier(EstimatorV1):
    """A wide-and-deep classifier, which adds the logits of a linear model and of a DNN.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The labels are class ids below `n_classes`, or strings of
    `label_vocabulary`.

    `evaluate` returns `loss`, `average_loss` and `accuracy`, and with two classes also `auc`,
    `precision`, `recall` and more. `predict` yields a dict for each example, with `class_ids`,
    `classes`, `probabilities` and `logits` among its keys.

    Unlike `tf.estimator.DNNLinearCombinedClassifier`, it takes v1 optimizers and by default sums
    the losses of a batch.

    Args:
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        linear_feature_columns: The inputs of the linear part: columns of `tf.feature_column`, dense
            or categorical.
        linear_optimizer: Trains the linear part. `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or
            `"SGD"`, an optimizer of `tf.compat.v1.train`, or a function that returns one. With a
            name, the learning rate is 0.005.
        dnn_feature_columns: The inputs of the DNN: dense columns. Wrap a categorical column in
            `embedding_column` or `indicator_column`.
        dnn_optimizer: Trains the DNN. `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an
            optimizer of `tf.compat.v1.train`, or a function that returns one. With a name, the
            learning rate is 0.001.
        dnn_hidden_units: The width of each hidden layer, such as `[64, 32]`. It is needed if there
            are `dnn_feature_columns`.
        dnn_activation_fn: The activation of the hidden layers: a function, the name of a Keras
            activation, or None for none.
        dnn_dropout: The share of each hidden layer's outputs to drop in training, below 1.
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        input_layer_partitioner: Splits the variables of the feature columns, as
            `tf.compat.v1.fixed_size_partitioner(2)` does. By default, they are spread over the
            parameter servers in parts of at least 64 MiB.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        loss_reduction: A `tf.compat.v1.losses.Reduction` other than `NONE`. By default, the losses
            of a batch are summed.
        batch_norm: Whether to apply batch normalization after each hidden layer and its dropout.
        linear_sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.

    Raises:
        ValueError: `n_classes`, `label_vocabulary` or `loss_reduction` is invalid, there are no
            feature columns, or `model_dir` differs from that of `config`. The columns and the
            optimizers are checked later, when a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4], "city": [0, 1, 1]}
            return tf.data.Dataset.from_tensors((features, [0, 2, 1])).repeat()

        city = tf.feature_column.categorical_column_with_identity("city", 2)
        model = tf.compat.v1.estimator.DNNLinearCombinedClassifier(
            linear_feature_columns=[city],
            dnn_feature_columns=[tf.feature_column.numeric_column("age")],
            dnn_hidden_units=[16, 8],
            n_classes=3,
        )
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["accuracy"])
        print(next(model.predict(input_fn))["probabilities"])
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        linear_feature_columns: FeatureColumns | None = None,
        linear_optimizer: V1OptimizerArgument = "Ftrl",
        dnn_feature_columns: FeatureColumns | None = None,
        dnn_optimizer: V1OptimizerArgument = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V1ModelFnBuilder(head, input_layer_partitioner).combined(
            wide, linear_optimizer, deep, dnn_optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedRegressor(EstimatorV1):
    """A wide-and-deep regressor, which adds the outputs of a linear model and of a DNN.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The labels have the shape `[batch, label_dimension]`, or `[batch]`
    for one number.

    `evaluate` returns `loss`, `average_loss` (the mean squared error), `label/mean` and
    `prediction/mean`. `predict` yields a dict for each example, with the key `predictions`.

    Unlike `tf.estimator.DNNLinearCombinedRegressor`, it takes v1 optimizers and by default sums the
    losses of a batch.

    Args:
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        linear_feature_columns: The inputs of the linear part: columns of `tf.feature_column`, dense
            or categorical.
        linear_optimizer: Trains the linear part. `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or
            `"SGD"`, an optimizer of `tf.compat.v1.train`, or a function that returns one. With a
            name, the learning rate is 0.005.
        dnn_feature_columns: The inputs of the DNN: dense columns. Wrap a categorical column in
            `embedding_column` or `indicator_column`.
        dnn_optimizer: Trains the DNN. `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an
            optimizer of `tf.compat.v1.train`, or a function that returns one. With a name, the
            learning rate is 0.001.
        dnn_hidden_units: The width of each hidden layer, such as `[64, 32]`. It is needed if there
            are `dnn_feature_columns`.
        dnn_activation_fn: The activation of the hidden layers: a function, the name of a Keras
            activation, or None for none.
        dnn_dropout: The share of each hidden layer's outputs to drop in training, below 1.
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        input_layer_partitioner: Splits the variables of the feature columns, as
            `tf.compat.v1.fixed_size_partitioner(2)` does. By default, they are spread over the
            parameter servers in parts of at least 64 MiB.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        loss_reduction: A `tf.compat.v1.losses.Reduction` other than `NONE`. By default, the losses
            of a batch are summed.
        batch_norm: Whether to apply batch normalization after each hidden layer and its dropout.
        linear_sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.

    Raises:
        ValueError: `label_dimension` or `loss_reduction` is invalid, there are no feature columns,
            or `model_dir` differs from that of `config`. The columns and the optimizers are checked
            later, when a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4], "city": [0, 1, 1]}
            return tf.data.Dataset.from_tensors((features, [1.5, 4.0, 2.5])).repeat()

        city = tf.feature_column.categorical_column_with_identity("city", 2)
        model = tf.compat.v1.estimator.DNNLinearCombinedRegressor(
            linear_feature_columns=[city],
            dnn_feature_columns=[tf.feature_column.numeric_column("age")],
            dnn_hidden_units=[16, 8],
        )
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
        print(next(model.predict(input_fn))["predictions"])
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        linear_feature_columns: FeatureColumns | None = None,
        linear_optimizer: V1OptimizerArgument = "Ftrl",
        dnn_feature_columns: FeatureColumns | None = None,
        dnn_optimizer: V1OptimizerArgument = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V1ModelFnBuilder(head, input_layer_partitioner).combined(
            wide, linear_optimizer, deep, dnn_optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedEstimator(EstimatorV1):
    """A wide-and-deep model with any head. It adds the logits of a linear model and of a DNN.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The head says what the labels are, and what `evaluate` and `predict`
    return.

    Unlike `tf.estimator.DNNLinearCombinedEstimator`, it takes v1 optimizers and v1 heads.

    Args:
        head: A v1 head, from `tensorflow_estimator.python.estimator.canned.head`, which defines the
            labels, the loss, the metrics and the predictions.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        linear_feature_columns: The inputs of the linear part: columns of `tf.feature_column`, dense
            or categorical.
        linear_optimizer: Trains the linear part. `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or
            `"SGD"`, an optimizer of `tf.compat.v1.train`, or a function that returns one. With a
            name, the learning rate is 0.005.
        dnn_feature_columns: The inputs of the DNN: dense columns. Wrap a categorical column in
            `embedding_column` or `indicator_column`.
        dnn_optimizer: Trains the DNN. `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an
            optimizer of `tf.compat.v1.train`, or a function that returns one. With a name, the
            learning rate is 0.001.
        dnn_hidden_units: The width of each hidden layer, such as `[64, 32]`. It is needed if there
            are `dnn_feature_columns`.
        dnn_activation_fn: The activation of the hidden layers: a function, the name of a Keras
            activation, or None for none.
        dnn_dropout: The share of each hidden layer's outputs to drop in training, below 1.
        input_layer_partitioner: Splits the variables of the feature columns, as
            `tf.compat.v1.fixed_size_partitioner(2)` does. By default, they are spread over the
            parameter servers in parts of at least 64 MiB.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        batch_norm: Whether to apply batch normalization after each hidden layer and its dropout.
        linear_sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.

    Raises:
        ValueError: There are no feature columns, or `model_dir` differs from that of `config`. The
            columns and the optimizers are checked later, when a method builds the graph.

    Example:
        from tensorflow_estimator.python.estimator.canned.head import _regression_head

        def input_fn():
            features = {"age": [0.2, 0.7, 0.4], "city": [0, 1, 1]}
            return tf.data.Dataset.from_tensors((features, [1.0, 4.0, 2.0])).repeat()

        head = _regression_head()
        city = tf.feature_column.categorical_column_with_identity("city", 2)
        model = tf.compat.v1.estimator.DNNLinearCombinedEstimator(
            head,
            linear_feature_columns=[city],
            dnn_feature_columns=[tf.feature_column.numeric_column("age")],
            dnn_hidden_units=[16, 8],
        )
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
    """

    def __init__(
        self,
        head: _Head,
        model_dir: PathLike | None = None,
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
    ) -> None:
        wide = Linear(linear_feature_columns, linear_sparse_combiner)
        deep = Dnn(
            dnn_hidden_units or (), dnn_feature_columns, dnn_activation_fn, dnn_dropout, batch_norm
        )
        model_fn = V1ModelFnBuilder(head, input_layer_partitioner).combined(
            wide, linear_optimizer, deep, dnn_optimizer
        )
        super().__init__(model_fn, model_dir, config)
