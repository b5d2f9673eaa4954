"""Networks of fully connected layers (v1)."""

from collections.abc import Sequence

import tensorflow as tf

from ...config import RunConfig
from ...core import EstimatorV1
from ...heads.types import WeightColumn
from ...heads.v1 import SUM, _Head, _regression_head, classifier_head
from ...paths import PathLike
from ..model_fns import V1ModelFnBuilder
from ..networks import Dnn
from ..types import Activation, FeatureColumns, Partitioner, V1OptimizerArgument, WarmStartFrom


class DNNClassifier(EstimatorV1):
    """A classifier made of fully connected layers.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The labels are class ids below `n_classes`, or strings of
    `label_vocabulary`.

    `evaluate` returns `loss`, `average_loss` and `accuracy`, and with two classes also `auc`,
    `precision`, `recall` and more. `predict` yields a dict for each example, with `class_ids`,
    `classes`, `probabilities` and `logits` among its keys.

    Unlike `tf.estimator.DNNClassifier`, it takes v1 optimizers and by default sums the losses of a
    batch.

    Args:
        hidden_units: The width of each hidden layer, such as `[64, 32]`.
        feature_columns: Dense columns of `tf.feature_column`. Wrap a categorical column in
            `embedding_column` or `indicator_column`.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one. With a name, the learning rate is
            0.05.
        activation_fn: The activation of the hidden layers: a function, the name of a Keras
            activation, or None for none.
        dropout: The share of each hidden layer's outputs to drop in training, below 1.
        input_layer_partitioner: Splits the variables of the feature columns, as
            `tf.compat.v1.fixed_size_partitioner(2)` does. By default, they are spread over the
            parameter servers in parts of at least 64 MiB.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        loss_reduction: A `tf.compat.v1.losses.Reduction` other than `NONE`. By default, the losses
            of a batch are summed.
        batch_norm: Whether to apply batch normalization after each hidden layer and its dropout.

    Raises:
        ValueError: `n_classes`, `label_vocabulary` or `loss_reduction` is invalid, or `model_dir`
            differs from that of `config`. The columns and the optimizer are checked later, when a
            method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [0, 2, 1])).repeat()

        columns = [tf.feature_column.numeric_column("age")]
        model = tf.compat.v1.estimator.DNNClassifier([16, 8], columns, n_classes=3)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["accuracy"])
        print(next(model.predict(input_fn))["probabilities"])
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: FeatureColumns,
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: V1OptimizerArgument = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V1ModelFnBuilder(head, input_layer_partitioner).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNRegressor(EstimatorV1):
    """A regressor made of fully connected layers, trained on the squared error.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The labels have the shape `[batch, label_dimension]`, or `[batch]`
    for one number.

    `evaluate` returns `loss`, `average_loss` (the mean squared error), `label/mean` and
    `prediction/mean`. `predict` yields a dict for each example, with the key `predictions`.

    Unlike `tf.estimator.DNNRegressor`, it takes v1 optimizers and by default sums the losses of a
    batch.

    Args:
        hidden_units: The width of each hidden layer, such as `[64, 32]`.
        feature_columns: Dense columns of `tf.feature_column`. Wrap a categorical column in
            `embedding_column` or `indicator_column`.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one. With a name, the learning rate is
            0.05.
        activation_fn: The activation of the hidden layers: a function, the name of a Keras
            activation, or None for none.
        dropout: The share of each hidden layer's outputs to drop in training, below 1.
        input_layer_partitioner: Splits the variables of the feature columns, as
            `tf.compat.v1.fixed_size_partitioner(2)` does. By default, they are spread over the
            parameter servers in parts of at least 64 MiB.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        loss_reduction: A `tf.compat.v1.losses.Reduction` other than `NONE`. By default, the losses
            of a batch are summed.
        batch_norm: Whether to apply batch normalization after each hidden layer and its dropout.

    Raises:
        ValueError: `label_dimension` or `loss_reduction` is invalid, or `model_dir` differs from
            that of `config`. The columns and the optimizer are checked later, when a method builds
            the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.5, 4.0, 2.5])).repeat()

        columns = [tf.feature_column.numeric_column("age")]
        model = tf.compat.v1.estimator.DNNRegressor([16, 8], columns)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
        print(next(model.predict(input_fn))["predictions"])
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: FeatureColumns,
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: V1OptimizerArgument = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        loss_reduction: str = SUM,
        batch_norm: bool = False,
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V1ModelFnBuilder(head, input_layer_partitioner).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNEstimator(EstimatorV1):
    """A network of fully connected layers, with any head.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The head says what the labels are, and what `evaluate` and `predict`
    return.

    Unlike `tf.estimator.DNNEstimator`, it takes v1 optimizers and v1 heads.

    Args:
        head: A v1 head, from `tensorflow_estimator.python.estimator.canned.head`, which defines the
            labels, the loss, the metrics and the predictions.
        hidden_units: The width of each hidden layer, such as `[64, 32]`.
        feature_columns: Dense columns of `tf.feature_column`. Wrap a categorical column in
            `embedding_column` or `indicator_column`.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one. With a name, the learning rate is
            0.05.
        activation_fn: The activation of the hidden layers: a function, the name of a Keras
            activation, or None for none.
        dropout: The share of each hidden layer's outputs to drop in training, below 1.
        input_layer_partitioner: Splits the variables of the feature columns, as
            `tf.compat.v1.fixed_size_partitioner(2)` does. By default, they are spread over the
            parameter servers in parts of at least 64 MiB.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        batch_norm: Whether to apply batch normalization after each hidden layer and its dropout.

    Raises:
        ValueError: `model_dir` differs from that of `config`. The columns and the optimizer are
            checked later, when a method builds the graph.

    Example:
        from tensorflow_estimator.python.estimator.canned.head import _regression_head

        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.0, 4.0, 2.0])).repeat()

        head = _regression_head()
        columns = [tf.feature_column.numeric_column("age")]
        model = tf.compat.v1.estimator.DNNEstimator(head, [16, 8], columns)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
    """

    def __init__(
        self,
        head: _Head,
        hidden_units: Sequence[int],
        feature_columns: FeatureColumns,
        model_dir: PathLike | None = None,
        optimizer: V1OptimizerArgument = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        batch_norm: bool = False,
    ) -> None:
        network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)
        model_fn = V1ModelFnBuilder(head, input_layer_partitioner).dnn(network, optimizer)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)
