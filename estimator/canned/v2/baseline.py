"""Models that ignore the features, as a baseline for others to beat."""

from collections.abc import Sequence

from ...config import RunConfig
from ...core import Estimator
from ...heads import Head, RegressionHead, classifier_head
from ...heads.training import SUM_OVER_BATCH_SIZE
from ...heads.types import WeightColumn
from ...paths import PathLike
from ..model_fns import V2ModelFnBuilder
from ..types import OptimizerArgument


class BaselineClassifier(Estimator):
    """A classifier that ignores the features, and learns how common each class is.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict of tensors.
    The labels are class ids below `n_classes`, or strings of `label_vocabulary`.

    `evaluate` returns `loss`, `average_loss` and `accuracy`, and with two classes also `auc`,
    `precision`, `recall` and more. `predict` yields a dict for each example, with `class_ids`,
    `classes`, `probabilities` and `logits` among its keys.

    Args:
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.3.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.

    Raises:
        ValueError: `n_classes`, `label_vocabulary` or `loss_reduction` is invalid, or `model_dir`
            differs from that of `config`. The optimizer is checked later, when a method builds the
            graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [0, 2, 1])).repeat()

        model = tf.estimator.BaselineClassifier(n_classes=3)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["accuracy"])
        print(next(model.predict(input_fn))["probabilities"])
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: OptimizerArgument = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(V2ModelFnBuilder(head).baseline(optimizer), model_dir, config)


class BaselineRegressor(Estimator):
    """A regressor that ignores the features, and learns the mean of the labels.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict of tensors.
    The labels have the shape `[batch, label_dimension]`, or `[batch]` for one number.

    `evaluate` returns `loss`, `average_loss` (the mean squared error), `label/mean` and
    `prediction/mean`. `predict` yields a dict for each example, with the key `predictions`.

    Args:
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.3.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.

    Raises:
        ValueError: `label_dimension` or `loss_reduction` is invalid, or `model_dir` differs from
            that of `config`. The optimizer is checked later, when a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.5, 4.0, 2.5])).repeat()

        model = tf.estimator.BaselineRegressor()
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
        print(next(model.predict(input_fn))["predictions"])
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerArgument = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        super().__init__(V2ModelFnBuilder(head).baseline(optimizer), model_dir, config)


class BaselineEstimator(Estimator):
    """A model that ignores the features, and learns the best constant logits for any head.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict of tensors.
    The head says what the labels are, and what `evaluate` and `predict` return.

    Args:
        head: A `tf.estimator.Head`, such as `MultiLabelHead`, which defines the labels, the loss,
            the metrics and the predictions.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.3.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.

    Raises:
        ValueError: `model_dir` differs from that of `config`. The optimizer is checked later, when
            a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.0, 4.0, 2.0])).repeat()

        head = tf.estimator.PoissonRegressionHead()
        model = tf.estimator.BaselineEstimator(head)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
    """

    def __init__(
        self,
        head: Head,
        model_dir: PathLike | None = None,
        optimizer: OptimizerArgument = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(V2ModelFnBuilder(head).baseline(optimizer), model_dir, config)
