"""The heads of the v1 models: the v2 heads, with v1's reductions, optimizers and AUC.

Their names start with an underscore because programs import them by those names, from
`tensorflow_estimator.python.estimator.canned.head`.
"""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from ..spec import EstimatorSpec, ModeKeys
from ..tpu import TPUEstimatorSpec
from . import metrics, training
from .base import Head, SingleHead
from .classes import Classes
from .classification import BinaryClassHead, MultiClassHead, is_binary
from .regression import RegressionHead
from .types import Features, Labels, LossFn, RegularizationLosses, TrainOpFn, WeightColumn

Reduction = tf.compat.v1.losses.Reduction
SUM: str = Reduction.SUM


class LossSpec(NamedTuple):
    """What `create_loss` returns.

    Args:
        training_loss: `unreduced_loss`, weighted and reduced to a scalar.
        unreduced_loss: The loss of each example.
        weights: The weight of each example, or 1.0.
        processed_labels: The labels as the loss took them. Strings have become class ids.
    """

    training_loss: tf.Tensor
    unreduced_loss: tf.Tensor
    weights: tf.Tensor | float
    processed_labels: tf.Tensor


class _Head:
    """The interface of a v1 head. A subclass defines both properties and both methods.

    Example:
        model = tf.compat.v1.estimator.DNNEstimator(MyHead(), [64], columns)
    """

    @property
    @abc.abstractmethod
    def name(self) -> str | None:
        """The suffix of this head's metric keys and summary tags."""
        raise NotImplementedError(f"{type(self).__name__} must define name.")

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int:
        """The size of the last axis of the logits."""
        raise NotImplementedError(f"{type(self).__name__} must define logits_dimension.")

    @abc.abstractmethod
    def create_loss(
        self, features: Features, mode: str, logits: tf.Tensor, labels: Labels
    ) -> LossSpec:
        """Computes the loss of a batch, without regularization.

        Args:
            features: The features of the batch.
            mode: One of `ModeKeys`.
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            labels: The labels of the batch.

        Returns:
            A `LossSpec`.

        Raises:
            ValueError: The logits, labels or weights have the wrong shape or type.
        """
        raise NotImplementedError(f"{type(self).__name__} must define create_loss.")

    def create_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: tf.Tensor,
        labels: Labels | None = None,
        optimizer: tf.compat.v1.train.Optimizer | None = None,
        train_op_fn: TrainOpFn | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> EstimatorSpec:
        """Builds what a `model_fn` returns. The train op also runs the `UPDATE_OPS` collection.

        Args:
            features: The features of the batch.
            mode: One of `ModeKeys`.
            logits: The model's output, of shape `[batch, ..., logits_dimension]`.
            labels: The labels of the batch. They are needed to train and to evaluate.
            optimizer: An optimizer of `tf.compat.v1.train`, which trains every trainable variable.
            train_op_fn: In place of `optimizer`, a function from the loss to the train op.
            regularization_losses: Scalars to add to the loss.

        Returns:
            An `EstimatorSpec` for `mode`.

        Raises:
            ValueError: `labels` are missing, a tensor has the wrong shape, or training was given
                both or neither of `optimizer` and `train_op_fn`.
            NotImplementedError: A subclass defines neither this method nor
                `_create_tpu_estimator_spec`.
        """
        create_tpu_spec = getattr(self, "_create_tpu_estimator_spec", None)
        if create_tpu_spec is None:
            raise NotImplementedError(f"{type(self).__name__} must define create_estimator_spec.")
        tpu_spec = create_tpu_spec(
            features, mode, logits, labels, optimizer, train_op_fn, regularization_losses
        )
        return tpu_spec.as_estimator_spec()


class V1HeadAdapter(_Head):
    """Presents a v2 head through the v1 interface."""

    def __init__(self, head: SingleHead, loss_reduction: str) -> None:
        head._auc = metrics.TrapezoidAUC
        self._head = head
        self._loss_reduction = loss_reduction

    @property
    def name(self) -> str | None:
        return self._head.name

    @property
    def logits_dimension(self) -> int:
        return self._head.logits_dimension

    def create_loss(
        self, features: Features, mode: str, logits: tf.Tensor, labels: Labels
    ) -> LossSpec:
        batch = self._head._checked_batch(features, logits, labels)
        loss = tf.compat.v1.losses.compute_weighted_loss(
            batch.losses, batch.weights, reduction=self._loss_reduction
        )
        return LossSpec(loss, batch.losses, batch.weights, batch.labels)

    def _create_tpu_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: tf.Tensor,
        labels: Labels | None = None,
        optimizer: tf.compat.v1.train.Optimizer | None = None,
        train_op_fn: TrainOpFn | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> TPUEstimatorSpec:
        """Does the work of `create_estimator_spec`. Other packages override it by this name."""
        head = self._head
        if mode == ModeKeys.PREDICT:
            return head._create_tpu_estimator_spec(features, mode, logits)

        # Adam's variables are named after this scope, so checkpoints depend on it.
        with tf.compat.v1.name_scope(self.name, "head"):
            predictions = head.predictions(logits)
            data_loss, losses, weights, _ = self.create_loss(features, mode, logits, labels)
            loss = training.add_regularization(data_loss, regularization_losses)
            if mode == ModeKeys.EVAL:
                eval_metrics = (head._metric_ops, [features, logits, labels, regularization_losses])
                return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=eval_metrics)

            average_loss = None
            if self._loss_reduction == SUM:
                average_loss = data_loss / tf.reduce_sum(weights * tf.ones_like(losses))
            train_op = training.create_v1_train_op(loss, optimizer, train_op_fn)
            training.add_loss_summaries(
                head._summary_key, loss, regularization_losses, average_loss
            )
            return TPUEstimatorSpec(mode, predictions, loss, train_op)


_Adapted = V1HeadAdapter  # The class's name in pickles of format version 1.


def unwrapped(head: Head | _Head) -> Head | _Head:
    """Returns the v2 head behind a built-in v1 head. Any other head is returned as it is."""
    return head._head if isinstance(head, V1HeadAdapter) else head


def _adapt(head: SingleHead, loss_reduction: str) -> V1HeadAdapter:
    allowed = [name for name in Reduction.all() if name != Reduction.NONE]
    if loss_reduction not in allowed:
        raise ValueError(f"Invalid loss_reduction {loss_reduction!r}. Use one of {allowed}.")
    return V1HeadAdapter(head, loss_reduction)


def _regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = SUM,
    loss_fn: LossFn | None = None,
    inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str | None = None,
) -> V1HeadAdapter:
    """Returns the v1 form of `RegressionHead`, which describes the arguments."""
    head = RegressionHead(
        label_dimension, weight_column, training.SUM, loss_fn, inverse_link_fn, name
    )
    return _adapt(head, loss_reduction)


def _binary_logistic_head_with_sigmoid_cross_entropy_loss(
    weight_column: WeightColumn = None,
    thresholds: Sequence[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = SUM,
    loss_fn: LossFn | None = None,
    name: str | None = None,
) -> V1HeadAdapter:
    """Returns the v1 form of `BinaryClassHead`, which describes the arguments."""
    head = BinaryClassHead(weight_column, thresholds, label_vocabulary, training.SUM, loss_fn, name)
    return _adapt(head, loss_reduction)


def _multi_class_head_with_softmax_cross_entropy_loss(
    n_classes: int | tf.Tensor,
    weight_column: WeightColumn = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = SUM,
    loss_fn: LossFn | None = None,
    name: str | None = None,
) -> V1HeadAdapter:
    """Returns the v1 form of `MultiClassHead`, which describes the arguments."""
    head = MultiClassHead(n_classes, weight_column, None, training.SUM, loss_fn, name)
    # Unlike the v2 head, this one accepts a vocabulary that is too long or too short.
    head._set_classes(Classes(head.logits_dimension, label_vocabulary, exact=False))
    return _adapt(head, loss_reduction)


def classifier_head(
    n_classes: int | tf.Tensor,
    weight_column: WeightColumn,
    label_vocabulary: Sequence[str] | None,
    loss_reduction: str,
) -> V1HeadAdapter:
    """Returns the head of a ready-made v1 classifier: binary for two classes, else multi-class."""
    if is_binary(n_classes):
        return _binary_logistic_head_with_sigmoid_cross_entropy_loss(
            weight_column, None, label_vocabulary, loss_reduction
        )
    return _multi_class_head_with_softmax_cross_entropy_loss(
        n_classes, weight_column, label_vocabulary, loss_reduction
    )
