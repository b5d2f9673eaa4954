"""From a head's loss to its train op and its summaries."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .keys import MetricKeys

SUM = "sum"
SUM_OVER_BATCH_SIZE = "sum_over_batch_size"


def named(key: str, head_name: str | None) -> str:
    """A metric key or summary tag, as the head called `head_name` reports it."""
    return f"{key}/{head_name}" if head_name else key


def regularized(loss: tf.Tensor, regularization_losses: Sequence[Any] | None) -> tf.Tensor:
    return loss + tf.add_n(regularization_losses) if regularization_losses else loss


def summarize(
    head_name: str | None,
    loss: tf.Tensor,
    regularization_losses: Sequence[Any] | None,
    average_loss: tf.Tensor | None = None,
) -> None:
    """Adds the training summaries, whose tags carry no scope."""
    scalars = {MetricKeys.LOSS: loss, MetricKeys.LOSS_MEAN: average_loss}
    if regularization_losses:
        scalars[MetricKeys.LOSS_REGULARIZATION] = tf.add_n(regularization_losses)
    with root_scope():
        for key, value in scalars.items():
            if value is not None:
                tf.compat.v1.summary.scalar(named(key, head_name), value)


def root_scope() -> Any:
    return tf.compat.v1.name_scope("")


def check_one_way_to_train(optimizer: Any, train_op_fn: Callable | None) -> None:
    if (optimizer is None) == (train_op_fn is None):
        given = "neither" if optimizer is None else "both"
        raise ValueError(f"To train, a head needs either optimizer or train_op_fn. Got {given}.")


def is_keras_style(optimizer: Any) -> bool:
    """Whether this is an optimizer of Keras 2 or 3, or one that v2 models know by name."""
    methods = ("apply_gradients", "get_config")
    return not isinstance(optimizer, type) and all(hasattr(optimizer, name) for name in methods)


def replica_share(loss: tf.Tensor, loss_reduction: str) -> tf.Tensor:
    """What one replica minimizes with a Keras-style optimizer, which sums all their gradients."""
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return loss / replicas if replicas > 1 and loss_reduction == SUM_OVER_BATCH_SIZE else loss


def minimize(optimizer: Any, loss: tf.Tensor, variables: Sequence[tf.Variable]) -> Any:
    """One step of a Keras-style optimizer."""
    if hasattr(optimizer, "get_updates"):
        return optimizer.get_updates(loss, variables)[0]
    gradients = tf.gradients(loss, variables)
    return optimizer.apply_gradients(list(zip(gradients, variables, strict=True)))


def train_op(
    loss: tf.Tensor,
    loss_reduction: str,
    optimizer: Any,
    trainable_variables: Sequence[tf.Variable] | None,
    train_op_fn: Callable | None,
    update_ops: Sequence[Any] | None,
) -> Any:
    """The train op of a v2 head."""
    check_one_way_to_train(optimizer, train_op_fn)
    if update_ops is not None and not isinstance(update_ops, list | tuple):
        raise ValueError(f"update_ops must be a list or tuple of ops. Got {update_ops!r}.")
    # Optimizer variables are named after this scope, in checkpoints too.
    with root_scope(), tf.name_scope("training"):
        if train_op_fn is not None:
            step = train_op_fn(loss)
        elif not is_keras_style(optimizer):
            raise ValueError(
                f"optimizer must be a Keras optimizer. Got {optimizer!r}. For one from "
                "tf.compat.v1.train, pass a train_op_fn that calls its minimize method."
            )
        elif not isinstance(trainable_variables, list | tuple):
            raise ValueError(
                "With an optimizer, trainable_variables must list the variables to train. "
                f"Got {trainable_variables!r}."
            )
        else:
            step = minimize(optimizer, replica_share(loss, loss_reduction), trainable_variables)
        return tf.group(step, *update_ops) if update_ops else step
