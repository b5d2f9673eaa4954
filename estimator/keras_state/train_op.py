"""Adds to a `train_op` the steps of Keras optimizers that nothing else would run."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import tensorflow as tf

from .._tf import keras as private
from ..graphs import reachable
from .build import OptimizerStep

if TYPE_CHECKING:
    from ..spec import EstimatorSpec


def complete_train_op(spec: EstimatorSpec, steps: list[OptimizerStep]) -> tf.Operation | tf.Tensor:
    """Returns a `train_op` that also runs the steps which the program wrote as in eager code."""
    if spec.loss is not None:
        _compute_loss_before_writing(spec.loss, steps)
    train_op = tf.group(private.stored(spec.train_op))
    already_run = reachable([train_op])
    omitted = [step for step in steps if step.done not in already_run]

    # A program that uses one step's result, or that has hooks of its own, knows how sessions work.
    # If it drops another step's result, it may mean to run that step from a hook.
    may_be_deliberate = len(omitted) < len(steps) or _has_own_hooks(spec)
    added = [step.done for step in omitted if not (step.was_returned and may_be_deliberate)]
    if len(added) < len(omitted):
        tf.get_logger().warning(
            "The train_op does not depend on what a Keras optimizer's apply_gradients returned. "
            "That step runs only if a hook runs it. Otherwise add it to the train_op with tf.group."
        )
    if not added:
        return spec.train_op
    # The ops that the program made after a step run after it. `run_after` skips the earlier ones.
    for done, op in itertools.product(added, already_run):
        if not private.v1_branch(op):
            private.run_after(op, done)
    return tf.group(train_op, added)


def _has_own_hooks(spec: EstimatorSpec) -> bool:
    hooks = (*spec.training_hooks, *spec.training_chief_hooks)
    return any(not type(hook).__module__.startswith("tensorflow.") for hook in hooks)


def _compute_loss_before_writing(loss: tf.Tensor, steps: list[OptimizerStep]) -> None:
    """Makes the reported loss that of the old weights, even where no gradient needs a read."""
    unordered = [op for op in reachable([loss.op]) if not op.control_inputs]
    for step in steps:
        step.write_after_reads(unordered)
