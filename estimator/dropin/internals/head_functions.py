"""The helper functions of `head.base_head` and `canned.head`, for code that builds its own spec."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...export import ClassificationOutput
from ...heads import checks, training
from ...heads.classes import Classes
from ...heads.types import (
    KerasOptimizer,
    MetricOps,
    RegularizationLosses,
    TensorLike,
    TrainOp,
    TrainOpFn,
)


def check_logits_final_dim(logits: TensorLike, expected_logits_dimension: int) -> tf.Tensor:
    return checks.checked_logits(logits, expected_logits_dimension)


def all_class_ids(logits: tf.Tensor, n_classes: int) -> tf.Tensor:
    return Classes(n_classes, None).all_ids(logits)


def all_classes(
    logits: tf.Tensor, n_classes: int, label_vocabulary: Sequence[str] | None = None
) -> tf.Tensor:
    return Classes(n_classes, label_vocabulary, exact=False).all_names(logits)


def classification_output(
    scores: tf.Tensor, n_classes: int, label_vocabulary: Sequence[str] | None = None
) -> ClassificationOutput:
    return Classes(n_classes, label_vocabulary, exact=False).classification_output(scores)


def summary_key(head_name: str | None, val: str) -> str:
    return training.summary_key(head_name, val)


def create_eval_metrics_tuple(
    fn: Callable[..., MetricOps], kwargs: dict[str, Any]
) -> tuple[Callable[..., MetricOps], dict[str, Any]]:
    """Returns the `eval_metrics` of a `TPUEstimatorSpec`. Off a TPU, they need not be tensors."""
    return fn, kwargs


def create_estimator_spec_train_op(
    head_name: str | None,
    optimizer: KerasOptimizer | None = None,
    trainable_variables: Sequence[tf.Variable] | None = None,
    train_op_fn: TrainOpFn | None = None,
    update_ops: Sequence[TrainOp] | None = None,
    regularized_training_loss: tf.Tensor | None = None,
    loss_reduction: str = training.SUM_OVER_BATCH_SIZE,
) -> TrainOp:
    return training.create_train_op(
        regularized_training_loss,
        loss_reduction,
        optimizer,
        trainable_variables,
        train_op_fn,
        update_ops,
    )


def create_estimator_spec_summary(
    regularized_training_loss: tf.Tensor,
    regularization_losses: RegularizationLosses = None,
    summary_key_fn: Callable[[str], str] | None = None,
) -> None:
    tag_for = summary_key_fn or (lambda key: key)
    training.add_loss_summaries(tag_for, regularized_training_loss, regularization_losses)
