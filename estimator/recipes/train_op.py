"""`minimize`: from a loss and a list of pieces to a train op."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import tensorflow as tf

from .._tf import recipes as private
from .._tf.keras import declare_loss, stored
from .checks import check_graph_mode
from .graphs import group, once, run_if
from .loss_scaling import create_scale
from .penalties import build_deferred, missing_penalty
from .pieces import (
    Gradient,
    Gradients,
    Piece,
    Update,
    apply_all,
    as_pieces,
    map_values,
    scaled,
    widened,
)
from .variables import copies, listing, name_of


def minimize(
    loss: tf.Tensor,
    *pieces: Any,
    var_list: Sequence[tf.Variable] | None = None,
    reduction: Literal["mean", "sum"] | None = None,
    update_ops: Sequence[Any] | None = None,
    advance_global_step: bool = True,
) -> tf.Operation:
    """Builds a train op: the gradients of `loss`, reduced across replicas, then each piece in turn.

        train_op = minimize(loss, accumulate(4), clip_by_global_norm(1.0), AdamOptimizer(0.001))

    Regularization losses that `loss` lacks are added, once. The global step counts updates.

    Args:
        loss: This replica's scalar loss, not divided by the number of replicas.
        *pieces: Pieces, optimizers, and lists of those. Every gradient must reach an optimizer.
        var_list: The variables to train; by default all trainable ones.
        reduction: Whether `loss` is a mean or a sum over its batch. As for a v1 optimizer, the
            default is "mean" unless the last `tf.compat.v1.losses` call had `Reduction.SUM`.
        update_ops: What to run with every batch; by default the `UPDATE_OPS` collection.
        advance_global_step: False for all but one of the train ops that make up a step.
    """
    check_graph_mode("recipes.minimize")
    stages = as_pieces(pieces)
    if reduction not in (None, "mean", "sum"):
        raise ValueError(f"reduction must be 'mean', 'sum' or None. Got {reduction!r}.")
    loss = _as_scalar(loss)
    mean = reduction == "mean" if reduction else not private.last_loss_was_summed()

    # Replicas differentiate on their own, since the gradient of an all-reduce needs them.
    prepare = functools.partial(_prepare, pieces=stages, var_list=var_list, mean=mean)
    variables, penalty, scale = once(prepare, loss, build_deferred())
    objective = loss / tf.distribute.get_strategy().num_replicas_in_sync if mean else loss
    if penalty is not None:
        objective += penalty
    if scale is not None:
        factor = tf.cast(scale.read_value(), objective.dtype)
        objective *= factor
    gradients = tf.gradients(objective, variables, gate_gradients=True)
    if scale is not None:
        gradients = [None if g is None else scaled(g, 1 / factor) for g in gradients]

    def finish(losses: Any, gradients: list[Any]) -> tf.Operation:
        declare_loss(mean=mean)
        keys = tf.compat.v1.GraphKeys
        updates = tf.compat.v1.get_collection(keys.UPDATE_OPS) if update_ops is None else update_ops
        reduced = _reduce(gradients, variables)
        # No weight changes until everything that reads the weights has run. One copy of each sum
        # is used, but an all-reduce would wait for ever if the others were not asked for.
        reads = group([losses, list(updates), [gradient for gradient, _ in reduced]])
        with tf.control_dependencies([reads]):
            reduced = [(map_values(tf.identity, copies(g)[0]), v) for g, v in reduced]
        first = Update(reduced, mean, copies(losses)[0].device, scale, work=(reads,))
        update = apply_all(stages, first)
        if update.gradients:
            raise ValueError(
                f"No optimizer was given for {listing([name_of(v) for _, v in update.gradients])}. "
                "End the pieces with an optimizer, or freeze those variables."
            )
        with tf.control_dependencies(update.work):
            train_op = run_if(update.due, _advance_step) if advance_global_step else tf.no_op()
        train_op = tf.group(train_op, *update.work, name="minimize")
        tf.compat.v1.add_to_collection(keys.TRAIN_OP, train_op)
        return train_op

    return once(finish, loss, gradients)


def _as_scalar(loss: Any) -> tf.Tensor:
    if not tf.is_tensor(loss) or not loss.dtype.is_floating:
        raise TypeError(f"loss must be a floating-point tensor. Got {loss!r}.")
    if loss.shape.num_elements() != 1 and loss.shape.rank is not None:
        raise ValueError(f"loss must be a scalar. Got shape {loss.shape}; use tf.reduce_mean.")
    return tf.cast(tf.reshape(loss, []), widened(loss.dtype))


def _prepare(
    losses: Any,
    deferred: list[Any],
    pieces: list[Piece],
    var_list: Sequence[tf.Variable] | None,
    mean: bool,
) -> tuple[list[tf.Variable], tf.Tensor | None, tf.Variable | None]:
    """The variables to train, the penalty for each replica to add, and the loss scale."""
    tf.compat.v1.train.get_or_create_global_step()
    given = tf.compat.v1.trainable_variables() if var_list is None else tf.nest.flatten(var_list)
    # A partitioned variable, which is no `tf.Variable`, iterates over its partitions.
    parts = [
        part for v in map(stored, given) for part in ([v] if isinstance(v, tf.Variable) else v)
    ]
    everything = list({id(part): part for part in parts}.values())
    kept = [{id(v) for v in piece.select(everything)} for piece in pieces]
    variables = [v for v in everything if all(id(v) in ids for ids in kept)]
    if not variables:
        raise ValueError("There are no variables to train: none is trainable, or all are frozen.")

    losses, devices = copies(losses), len(copies(variables[0]))
    deferred = [copies(entry)[0] for entry in deferred]
    penalty = missing_penalty(losses, deferred, mirrored=devices > 1, mean=mean)
    if penalty is not None:
        # Replicas with copies of their own each find a part of its gradient, and not all of it.
        repeats = tf.distribute.get_strategy().num_replicas_in_sync / devices
        penalty /= repeats if mean else repeats * math.prod(piece.batches for piece in pieces)
    return variables, penalty, create_scale(pieces)


def _reduce(gradients: list[Any], variables: list[tf.Variable]) -> Gradients:
    """Sums over all replicas, and leaves out the variables that the loss does not depend on."""
    pairs = [
        (gradient, variable)
        for gradient, variable in zip(gradients, variables, strict=True)
        if any(copy is not None for copy in copies(gradient))
    ]
    if not pairs:
        raise ValueError(
            f"The loss depends on none of {listing([name_of(v) for v in variables])}. "
            "Look for an op without a gradient, or a tf.stop_gradient, between them."
        )
    strategy = tf.distribute.get_strategy()
    if strategy.num_replicas_in_sync == 1:
        return pairs
    alike = [(private.per_replica(_alike(copies(g))), v) for g, v in pairs]
    sums = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, alike)
    return [(total, v) for total, (_, v) in zip(sums, pairs, strict=True)]


def _alike(gradients: Sequence[Gradient | None]) -> Sequence[Gradient]:
    """Makes all dense if they differ in kind, as when one replica alone has a penalty's part."""
    if len({type(gradient) for gradient in gradients}) == 1:
        return gradients
    model = next(gradient for gradient in gradients if gradient is not None)
    devices, dense = tf.distribute.get_strategy().extended.worker_devices, []
    for device, gradient in zip(devices, gradients, strict=True):
        with tf.device(device):
            dense.append(
                tf.zeros_like(model) if gradient is None else tf.convert_to_tensor(gradient)
            )
    return dense


def _advance_step() -> Any:
    return tf.distribute.get_strategy().extended.update(
        tf.compat.v1.train.get_global_step(), lambda step: step.assign_add(1).op, group=False
    )
