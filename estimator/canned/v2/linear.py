"""Linear models."""

from collections.abc import Sequence

from ...config import RunConfig
from ...core import Estimator
from ...heads import Head, RegressionHead, classifier_head
from ...heads.training import SUM_OVER_BATCH_SIZE
from ...heads.types import WeightColumn
from ...paths import PathLike
from ..model_fns import V2ModelFnBuilder
from ..networks import Linear
from ..sdca import LinearSDCA
from ..types import FeatureColumns, OptimizerArgument, WarmStartFrom


class LinearClassifier(Estimator):
    """A linear classifier: logistic regression for two classes, and softmax regression for more.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The labels are class ids below `n_classes`, or strings of
    `label_vocabulary`.

    `evaluate` returns `loss`, `average_loss` and `accuracy`, and with two classes also `auc`,
    `precision`, `recall` and more. `predict` yields a dict for each example, with `class_ids`,
    `classes`, `probabilities` and `logits` among its keys.

    Args:
        feature_columns: Columns of `tf.feature_column`, dense or categorical.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.2. A model with one logit
            also takes a `LinearSDCA`.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.

    Raises:
        ValueError: `n_classes`, `label_vocabulary` or `loss_reduction` is invalid, a `LinearSDCA`
            cannot train this model, or `model_dir` differs from that of `config`. The columns and
            the optimizer are checked later, when a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [0, 2, 1])).repeat()

        columns = [tf.feature_column.numeric_column("age")]
        model = tf.estimator.LinearClassifier(columns, n_classes=3)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["accuracy"])
        print(next(model.predict(input_fn))["probabilities"])
    """

    def __init__(
        self,
        feature_columns: FeatureColumns,
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: OptimizerArgument | LinearSDCA = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        model_fn = V2ModelFnBuilder(head).linear(
            Linear(feature_columns, sparse_combiner), optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearRegressor(Estimator):
    """A linear regressor, trained on the squared error.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The labels have the shape `[batch, label_dimension]`, or `[batch]`
    for one number.

    `evaluate` returns `loss`, `average_loss` (the mean squared error), `label/mean` and
    `prediction/mean`. `predict` yields a dict for each example, with the key `predictions`.

    Args:
        feature_columns: Columns of `tf.feature_column`, dense or categorical.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.2. A model with one logit
            also takes a `LinearSDCA`.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.

    Raises:
        ValueError: `label_dimension` or `loss_reduction` is invalid, a `LinearSDCA` cannot train
            this model, or `model_dir` differs from that of `config`. The columns and the optimizer
            are checked later, when a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.5, 4.0, 2.5])).repeat()

        columns = [tf.feature_column.numeric_column("age")]
        model = tf.estimator.LinearRegressor(columns)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
        print(next(model.predict(input_fn))["predictions"])
    """

    def __init__(
        self,
        feature_columns: FeatureColumns,
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerArgument | LinearSDCA = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: WarmStartFrom = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        model_fn = V2ModelFnBuilder(head).linear(
            Linear(feature_columns, sparse_combiner), optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearEstimator(Estimator):
    """A linear model with any head.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict with a tensor
    for the key of each column. The head says what the labels are, and what `evaluate` and `predict`
    return.

    Args:
        head: A `tf.estimator.Head`, such as `MultiLabelHead`, which defines the labels, the loss,
            the metrics and the predictions.
        feature_columns: Columns of `tf.feature_column`, dense or categorical.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.2. A model with one logit
            also takes a `LinearSDCA`.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.

    Raises:
        ValueError: A `LinearSDCA` cannot train this model, or `model_dir` differs from that of
            `config`. The columns and the optimizer are checked later, when a method builds the
            graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.0, 4.0, 2.0])).repeat()

        head = tf.estimator.PoissonRegressionHead()
        columns = [tf.feature_column.numeric_column("age")]
        model = tf.estimator.LinearEstimator(head, columns)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
    """

    def __init__(
        self,
        head: Head,
        feature_columns: FeatureColumns,
        model_dir: PathLike | None = None,
        optimizer: OptimizerArgument | LinearSDCA = "Ftrl",
        config: RunConfig | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: WarmStartFrom = None,
    ) -> None:
        model_fn = V2ModelFnBuilder(head).linear(
            Linear(feature_columns, sparse_combiner), optimizer
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)
