"""The heads of the v1 models: the v2 heads with v1's reductions, optimizers and AUC."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..spec import EstimatorSpec, ModeKeys
from . import metrics, training
from .base import Losses, SingleHead
from .classes import Classes
from .classification import BinaryClassHead, MultiClassHead
from .regression import RegressionHead

_Reduction = tf.compat.v1.losses.Reduction
SUM: str = _Reduction.SUM


class LossSpec(NamedTuple):
    """What `create_loss` returns. `training_loss` is `unreduced_loss`, weighted and reduced."""

    training_loss: Any
    unreduced_loss: Any
    weights: Any
    processed_labels: Any


class _Head:
    """The interface of a v1 head. A subclass defines all four members.

    tf.compat.v1.estimator.DNNEstimator(MyHead(), [64], columns)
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
    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        """The loss of a batch, without regularization."""
        raise NotImplementedError(f"{type(self).__name__} must define create_loss.")

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable | None = None,
        regularization_losses: Losses = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns. To train, give a v1 `optimizer` or a `train_op_fn`."""
        for_tpu = getattr(self, "_create_tpu_estimator_spec", None)
        if for_tpu is None:
            raise NotImplementedError(f"{type(self).__name__} must define create_estimator_spec.")
        how = (optimizer, train_op_fn, regularization_losses)
        return for_tpu(features, mode, logits, labels, *how).as_estimator_spec()


class _Adapted(_Head):
    """A v2 head behind the v1 interface."""

    def __init__(self, head: SingleHead, loss_reduction: str) -> None:
        allowed = [name for name in _Reduction.all() if name != _Reduction.NONE]
        if loss_reduction not in allowed:
            raise ValueError(f"Invalid loss_reduction {loss_reduction!r}. Use one of {allowed}.")
        head._auc = metrics.TrapezoidAUC
        self._head = head
        self._loss_reduction = loss_reduction

    @property
    def name(self) -> str | None:
        return self._head.name

    @property
    def logits_dimension(self) -> int:
        return self._head.logits_dimension

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        _, labels, losses, weights = self._head._batch(features, logits, labels)
        loss = tf.compat.v1.losses.compute_weighted_loss(
            losses, weights, reduction=self._loss_reduction
        )
        return LossSpec(loss, losses, weights, labels)

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable | None = None,
        regularization_losses: Losses = None,
    ) -> EstimatorSpec:
        head = self._head
        if mode == ModeKeys.PREDICT:
            return head.create_estimator_spec(features, mode, logits)
        # Adam's variables are named after this scope, in checkpoints too.
        with tf.compat.v1.name_scope(self.name, "head"):
            predictions = head.predictions(logits)
            plain, losses, weights, _ = self.create_loss(features, mode, logits, labels)
            loss = training.regularized(plain, regularization_losses)
            if mode == ModeKeys.EVAL:
                measured = head.metrics(regularization_losses)
                head.update_metrics(measured, features, logits, labels, regularization_losses)
                pairs = metrics.as_pairs(measured)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=pairs)
            average = None
            if self._loss_reduction == SUM:
                average = plain / tf.reduce_sum(weights * tf.ones_like(losses))
            step = _train_op(loss, optimizer, train_op_fn)
            training.summarize(self.name, loss, regularization_losses, average)
            return EstimatorSpec(mode, predictions, loss, step)


def unwrapped(head: Any) -> Any:
    """The v2 head behind a built-in v1 head. Any other head is returned as it is."""
    return head._head if isinstance(head, _Adapted) else head


def _train_op(loss: tf.Tensor, optimizer: Any, train_op_fn: Callable | None) -> Any:
    training.check_one_way_to_train(optimizer, train_op_fn)
    if train_op_fn is None:
        step = optimizer.minimize(loss, global_step=tf.compat.v1.train.get_global_step())
    else:
        step = train_op_fn(loss)
    updates = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.UPDATE_OPS)
    return tf.group(step, *updates) if updates else step


def _regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = SUM,
    loss_fn: Callable | None = None,
    inverse_link_fn: Callable | None = None,
    name: str | None = None,
) -> _Head:
    """`RegressionHead` for v1 models."""
    head = RegressionHead(
        label_dimension, weight_column, training.SUM, loss_fn, inverse_link_fn, name
    )
    return _Adapted(head, loss_reduction)


def _binary_logistic_head_with_sigmoid_cross_entropy_loss(
    weight_column: Any = None,
    thresholds: Sequence[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = SUM,
    loss_fn: Callable | None = None,
    name: str | None = None,
) -> _Head:
    """`BinaryClassHead` for v1 models."""
    head = BinaryClassHead(weight_column, thresholds, label_vocabulary, training.SUM, loss_fn, name)
    return _Adapted(head, loss_reduction)


def _multi_class_head_with_softmax_cross_entropy_loss(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = SUM,
    loss_fn: Callable | None = None,
    name: str | None = None,
) -> _Head:
    """`MultiClassHead` for v1 models."""
    head = MultiClassHead(n_classes, weight_column, None, training.SUM, loss_fn, name)
    head._classes = Classes(head.logits_dimension, label_vocabulary, exact=False)
    return _Adapted(head, loss_reduction)


def _binary_logistic_or_multi_class_head(
    n_classes: int, weight_column: Any, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> _Head:
    """The head of a ready-made v1 classifier."""
    if n_classes == 2:
        return _binary_logistic_head_with_sigmoid_cross_entropy_loss(
            weight_column, None, label_vocabulary, loss_reduction
        )
    return _multi_class_head_with_softmax_cross_entropy_loss(
        n_classes, weight_column, label_vocabulary, loss_reduction
    )
