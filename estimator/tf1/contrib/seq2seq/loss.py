"""The cross-entropy of a batch of sequences."""

from collections.abc import Callable

import tensorflow as tf


def sequence_loss(
    logits: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Computes the weighted cross-entropy of each step, and reduces it along the chosen axes.

    To "average" is to divide the total by the sum of the weights. To "sum" is to divide it by the
    number of weights that are not 0. Where all weights are 0, so is the result. As in 1.15, nothing
    is summed if either axis is averaged.

    Args:
        logits: `[batch, steps, symbols]`.
        targets: Ids, `[batch, steps]`.
        weights: `[batch, steps]`, usually 0 for padding and 1 elsewhere.
        average_across_timesteps: Whether to average along the steps.
        average_across_batch: Whether to average along the batch.
        sum_over_timesteps: Whether to sum along the steps.
        sum_over_batch: Whether to sum along the batch.
        softmax_loss_function: Replaces the cross-entropy. It takes `labels` and `logits` by name,
            with the batch and the steps merged into one axis.
        name: The name scope.

    Returns:
        The loss, with the axes that were not reduced.

    Raises:
        ValueError: A rank is wrong, or an axis is to be both averaged and summed.
    """
    averaged = [
        axis for axis, on in enumerate([average_across_batch, average_across_timesteps]) if on
    ]
    summed = [axis for axis, on in enumerate([sum_over_batch, sum_over_timesteps]) if on]
    if set(averaged) & set(summed):
        raise ValueError(
            "An axis cannot be both summed and averaged. Pass average_across_timesteps=False with "
            "sum_over_timesteps, and average_across_batch=False with sum_over_batch."
        )
    with tf.compat.v1.name_scope(name, "sequence_loss"):
        logits, targets, weights = map(tf.convert_to_tensor, (logits, targets, weights))
        if [x.shape.rank for x in (logits, targets, weights)] != [3, 2, 2]:
            raise ValueError(
                "logits must be [batch, steps, symbols], and targets and weights [batch, steps]. "
                f"Received: {logits.shape}, {targets.shape} and {weights.shape}"
            )
        loss = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        rows = tf.reshape(logits, [-1, tf.shape(logits)[2]])
        flat = loss(labels=tf.reshape(targets, [-1]), logits=rows) * tf.reshape(weights, [-1])
        losses = tf.reshape(flat, tf.shape(logits)[:2])
        axes = averaged or summed
        if not axes:
            return losses
        counts = weights if averaged else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        return tf.math.divide_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(counts, axes))
