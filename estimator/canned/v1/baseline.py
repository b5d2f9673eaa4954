"""Models that ignore the features, as a baseline for others to beat (v1)."""

from collections.abc import Sequence

from ...config import RunConfig
from ...core import EstimatorV1
from ...heads.types import WeightColumn
from ...heads.v1 import SUM, _Head, _regression_head, classifier_head
from ...paths import PathLike
from ..model_fns import V1ModelFnBuilder
from ..types import V1OptimizerArgument


class BaselineClassifier(EstimatorV1):
    """A classifier that ignores the features, and learns how common each class is.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict of tensors.
    The labels are class ids below `n_classes`, or strings of `label_vocabulary`.

    `evaluate` returns `loss`, `average_loss` and `accuracy`, and with two classes also `auc`,
    `precision`, `recall` and more. `predict` yields a dict for each example, with `class_ids`,
    `classes`, `probabilities` and `logits` among its keys.

    Unlike `tf.estimator.BaselineClassifier`, it takes v1 optimizers and by default sums the losses
    of a batch.

    Args:
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one. With a name, the learning rate is
            0.3.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        loss_reduction: A `tf.compat.v1.losses.Reduction` other than `NONE`. By default, the losses
            of a batch are summed.

    Raises:
        ValueError: `n_classes`, `label_vocabulary` or `loss_reduction` is invalid, or `model_dir`
            differs from that of `config`. The optimizer is checked later, when a method builds the
            graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [0, 2, 1])).repeat()

        model = tf.compat.v1.estimator.BaselineClassifier(n_classes=3)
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
        optimizer: V1OptimizerArgument = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM,
    ) -> None:
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(V1ModelFnBuilder(head).baseline(optimizer), model_dir, config)


class BaselineRegressor(EstimatorV1):
    """A regressor that ignores the features, and learns the mean of the labels.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict of tensors.
    The labels have the shape `[batch, label_dimension]`, or `[batch]` for one number.

    `evaluate` returns `loss`, `average_loss` (the mean squared error), `label/mean` and
    `prediction/mean`. `predict` yields a dict for each example, with the key `predictions`.

    Unlike `tf.estimator.BaselineRegressor`, it takes v1 optimizers and by default sums the losses
    of a batch.

    Args:
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        label_dimension: How many numbers to predict for each example.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one. With a name, the learning rate is
            0.3.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.
        loss_reduction: A `tf.compat.v1.losses.Reduction` other than `NONE`. By default, the losses
            of a batch are summed.

    Raises:
        ValueError: `label_dimension` or `loss_reduction` is invalid, or `model_dir` differs from
            that of `config`. The optimizer is checked later, when a method builds the graph.

    Example:
        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.5, 4.0, 2.5])).repeat()

        model = tf.compat.v1.estimator.BaselineRegressor()
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
        print(next(model.predict(input_fn))["predictions"])
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: V1OptimizerArgument = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM,
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        super().__init__(V1ModelFnBuilder(head).baseline(optimizer), model_dir, config)


class BaselineEstimator(EstimatorV1):
    """A model that ignores the features, and learns the best constant logits for any head.

    An `input_fn` returns batches of `(features, labels)`, where `features` is a dict of tensors.
    The head says what the labels are, and what `evaluate` and `predict` return.

    Unlike `tf.estimator.BaselineEstimator`, it takes v1 optimizers and v1 heads.

    Args:
        head: A v1 head, from `tensorflow_estimator.python.estimator.canned.head`, which defines the
            labels, the loss, the metrics and the predictions.
        model_dir: Where checkpoints and summaries go. Training continues from a checkpoint that is
            there. By default, the folder of `config`, or else a temporary one.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, an optimizer of
            `tf.compat.v1.train`, or a function that returns one. With a name, the learning rate is
            0.3.
        config: A `RunConfig`, which says when to save, how to distribute and what seed to use.

    Raises:
        ValueError: `model_dir` differs from that of `config`. The optimizer is checked later, when
            a method builds the graph.

    Example:
        from tensorflow_estimator.python.estimator.canned.head import _regression_head

        def input_fn():
            features = {"age": [0.2, 0.7, 0.4]}
            return tf.data.Dataset.from_tensors((features, [1.0, 4.0, 2.0])).repeat()

        head = _regression_head()
        model = tf.compat.v1.estimator.BaselineEstimator(head)
        model.train(input_fn, steps=100)
        print(model.evaluate(input_fn, steps=1)["average_loss"])
    """

    def __init__(
        self,
        head: _Head,
        model_dir: PathLike | None = None,
        optimizer: V1OptimizerArgument = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(V1ModelFnBuilder(head).baseline(optimizer), model_dir, config)
