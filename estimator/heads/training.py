"""Turns a head's loss into its train op and its summaries."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import tensorflow as tf

from .keys import MetricKeys
from .types import KerasOptimizer, RegularizationLosses, TrainOp, TrainOpFn

SUM = "sum"
SUM_OVER_BATCH_SIZE = "sum_over_batch_size"


def summary_key(head_name: str | None, key: str) -> str:
    """Returns a metric key or summary tag, with the head's name appended if it has one."""
    return f"{key}/{head_name}" if head_name else key


def add_regularization(loss: tf.Tensor, regularization_losses: RegularizationLosses) -> tf.Tensor:
    return loss + tf.add_n(regularization_losses) if regularization_losses else loss


def add_loss_summaries(
    tag_for: Callable[[str], str],
    loss: tf.Tensor,
    regularization_losses: RegularizationLosses,
    average_loss: tf.Tensor | None = None,
) -> None:
    """Adds a scalar summary of each loss. The tags leave out the current name scope."""
    scalars = {MetricKeys.LOSS: loss, MetricKeys.LOSS_MEAN: average_loss}
    if regularization_losses:
        scalars[MetricKeys.LOSS_REGULARIZATION] = tf.add_n(regularization_losses)
    with _root_name_scope():
        for key, value in scalars.items():
            if value is not None:
                tf.compat.v1.summary.scalar(tag_for(key), value)


def _root_name_scope() -> AbstractContextManager:
    return tf.compat.v1.name_scope("")


def check_one_way_to_train(optimizer: object, train_op_fn: TrainOpFn | None) -> None:
    if (optimizer is None) == (train_op_fn is None):
        given = "neither" if optimizer is None else "both"
        raise ValueError(f"To train, a head needs either optimizer or train_op_fn. Got {given}.")


def is_keras_optimizer(optimizer: object) -> bool:
    """Whether this is an optimizer of Keras 2 or 3, or one that v2 models know by name."""
    methods = ("apply_gradients", "get_config")
    return not isinstance(optimizer, type) and all(hasattr(optimizer, name) for name in methods)


def scale_for_replicas(loss: tf.Tensor, loss_reduction: str) -> tf.Tensor:
    """Divides a mean loss by the number of replicas, since Keras optimizers sum their gradients."""
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return loss / replicas if replicas > 1 and loss_reduction == SUM_OVER_BATCH_SIZE else loss


def minimize(
    optimizer: KerasOptimizer, loss: tf.Tensor, variables: Sequence[tf.Variable]
) -> TrainOp:
    """Returns the op for one step of a Keras optimizer."""
    if hasattr(optimizer, "get_updates"):
        return optimizer.get_updates(loss, variables)[0]
    gradients = tf.gradients(loss, variables)
    return optimizer.apply_gradients(list(zip(gradients, variables, strict=True)))


def create_train_op(
    loss: tf.Tensor,
    loss_reduction: str,
    optimizer: KerasOptimizer | None,
    trainable_variables: Sequence[tf.Variable] | None,
    train_op_fn: TrainOpFn | None,
    update_ops: Sequence[TrainOp] | None,
) -> TrainOp:
    """Returns the train op of a v2 head. `Head.create_estimator_spec` describes the arguments."""
    check_one_way_to_train(optimizer, train_op_fn)
    if update_ops is not None and not isinstance(update_ops, list | tuple):
        raise ValueError(f"update_ops must be a list or tuple of ops. Got {update_ops!r}.")
    # The optimizer's variables are named after this scope, so checkpoints depend on it.
    with _root_name_scope(), tf.name_scope("training"):
        if train_op_fn is not None:
            step = train_op_fn(loss)
        elif optimizer is None or not is_keras_optimizer(optimizer):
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
            loss = scale_for_replicas(loss, loss_reduction)
            step = minimize(optimizer, loss, trainable_variables)
        return tf.group(step, *update_ops) if update_ops else step


def create_v1_train_op(
    loss: tf.Tensor, optimizer: tf.compat.v1.train.Optimizer | None, train_op_fn: TrainOpFn | None
) -> TrainOp:
    """Returns the train op of a v1 head."""
    check_one_way_to_train(optimizer, train_op_fn)
    if train_op_fn is not None:
        return with_collected_updates(train_op_fn(loss))
    assert optimizer is not None
    step = optimizer.minimize(loss, global_step=tf.compat.v1.train.get_global_step())
    return with_collected_updates(step)


def with_collected_updates(train_op: TrainOp) -> TrainOp:
    """Returns an op that runs `train_op` and everything in the `UPDATE_OPS` collection."""
    updates = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.UPDATE_OPS)
    return tf.group(train_op, *updates) if updates else train_op
