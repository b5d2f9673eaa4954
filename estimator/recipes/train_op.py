"""`minimize`: from a loss and a list of pieces to a train op."""

import functools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import tensorflow as tf

from .._tf import recipes as private
from .._tf.keras import declare_loss, stored
from .checks import check_graph_mode
from .gradient_math import Gradient, Gradients, at_least_float32, map_values, scaled
from .graphs import group, once_for_all_replicas, run_if
from .loss_scaling import create_scale
from .penalties import build_deferred, missing_penalty
from .pieces import Piece, PieceLike, Update, apply_all, as_pieces
from .variables import copies, format_names, name_of

# One value for each local replica. With a single replica, it is that value itself.
_PerReplica: TypeAlias = tf.Tensor | tf.distribute.DistributedValues


def minimize(
    loss: tf.Tensor,
    *pieces: PieceLike,
    var_list: Sequence[tf.Variable] | None = None,
    reduction: Literal["mean", "sum"] | None = None,
    update_ops: Sequence[tf.Operation | tf.Tensor] | None = None,
    advance_global_step: bool = True,
) -> tf.Operation:
    """Builds a train op: the gradients of `loss`, reduced across replicas, then each piece in turn.

        train_op = minimize(loss, accumulate(4), clip_by_global_norm(1.0), AdamOptimizer(0.001))

    Regularization losses that `loss` lacks are added, once. The global step counts updates.

    Args:
        loss: This replica's scalar loss, not divided by the number of replicas.
        *pieces: Pieces, optimizers of `tf.compat.v1.train` or of Keras, and lists of those. Every
            gradient must reach an optimizer.
        var_list: The variables to train; by default all trainable ones.
        reduction: Whether `loss` is a mean or a sum over its batch. As for a v1 optimizer, the
            default is "mean" unless the last `tf.compat.v1.losses` call had `Reduction.SUM`.
        update_ops: What to run with every batch; by default the `UPDATE_OPS` collection.
        advance_global_step: False for all but one of the train ops that make up a step.

    Returns:
        The train op. Every replica gets the same one.

    Raises:
        TypeError: If `loss` is not a floating-point tensor, or a piece is neither a piece nor a
            supported optimizer.
        ValueError: If `loss` is not a scalar or has no gradient, if a gradient reaches no
            optimizer, if a pattern matches nothing, or if the pieces are in an impossible order.
        RuntimeError: If called eagerly, or in a strategy's scope but outside its replicas.
    """
    check_graph_mode("recipes.minimize")
    stages = as_pieces(pieces)
    if reduction not in (None, "mean", "sum"):
        raise ValueError(f"reduction must be 'mean', 'sum' or None. Got {reduction!r}.")
    loss = _as_scalar(loss)
    mean = reduction == "mean" if reduction else not private.last_loss_was_summed()

    # Each replica takes its own gradients, because the gradient of an all-reduce in the model can
    # be built only there. What comes before and after is built once for all replicas.
    prepare = functools.partial(_prepare, pieces=stages, var_list=var_list, mean=mean)
    variables, penalty, scale = once_for_all_replicas(prepare, loss, build_deferred())
    objective = loss / tf.distribute.get_strategy().num_replicas_in_sync if mean else loss
    if penalty is not None:
        objective += penalty
    if scale is not None:
        factor = tf.cast(scale.read_value(), objective.dtype)
        objective *= factor
    gradients = tf.gradients(objective, variables, gate_gradients=True)
    if scale is not None:
        gradients = [None if g is None else scaled(g, 1 / factor) for g in gradients]

    def finish(losses: _PerReplica, gradients: list[_PerReplica]) -> tf.Operation:
        declare_loss(mean=mean)
        keys = tf.compat.v1.GraphKeys
        updates = tf.compat.v1.get_collection(keys.UPDATE_OPS) if update_ops is None else update_ops
        reduced = _reduce(gradients, variables)
        # No weight changes until everything that reads the weights has run. One copy of each sum
        # is used, but an all-reduce would hang if the other copies were not computed.
        reads = group([losses, list(updates), [gradient for gradient, _ in reduced]])
        with tf.control_dependencies([reads]):
            reduced = [(map_values(tf.identity, copies(g)[0]), v) for g, v in reduced]
        first = Update(reduced, mean, copies(losses)[0].device, scale, ops=(reads,))
        update = apply_all(stages, first)
        if update.gradients:
            left = [name_of(variable) for _, variable in update.gradients]
            raise ValueError(
                f"No optimizer was given for {format_names(left)}. "
                "End the pieces with an optimizer, or freeze those variables."
            )
        with tf.control_dependencies(update.ops):
            train_op = (
                run_if(update.condition, _advance_step) if advance_global_step else tf.no_op()
            )
        train_op = tf.group(train_op, *update.ops, name="minimize")
        tf.compat.v1.add_to_collection(keys.TRAIN_OP, train_op)
        return train_op

    return once_for_all_replicas(finish, loss, gradients)


def _as_scalar(loss: tf.Tensor) -> tf.Tensor:
    if not tf.is_tensor(loss) or not loss.dtype.is_floating:
        raise TypeError(f"loss must be a floating-point tensor. Got {loss!r}.")
    if loss.shape.num_elements() != 1 and loss.shape.rank is not None:
        raise ValueError(f"loss must be a scalar. Got shape {loss.shape}; use tf.reduce_mean.")
    return tf.cast(tf.reshape(loss, []), at_least_float32(loss.dtype))


def _prepare(
    losses: _PerReplica,
    deferred: list[_PerReplica],
    pieces: list[Piece],
    var_list: Sequence[tf.Variable] | None,
    mean: bool,
) -> tuple[list[tf.Variable], tf.Tensor | None, tf.Variable | None]:
    """The variables to train, the penalty for each replica to add, and the loss scale."""
    tf.compat.v1.train.get_or_create_global_step()
    given = tf.compat.v1.trainable_variables() if var_list is None else tf.nest.flatten(var_list)
    # A partitioned variable, which is not a `tf.Variable`, iterates over its partitions.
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
        # Every replica adds the penalty, but its gradient reaches only the replicas that use the
        # first copy of the variables. Dividing by their number makes it count once.
        repeats = tf.distribute.get_strategy().num_replicas_in_sync / devices
        penalty /= repeats if mean else repeats * math.prod(piece.batches for piece in pieces)
    return variables, penalty, create_scale(pieces)


def _reduce(gradients: list[_PerReplica], variables: list[tf.Variable]) -> Gradients:
    """Sums over all replicas, and leaves out the variables that the loss does not depend on."""
    pairs = [
        (gradient, variable)
        for gradient, variable in zip(gradients, variables, strict=True)
        if any(copy is not None for copy in copies(gradient))
    ]
    if not pairs:
        raise ValueError(
            f"The loss depends on none of {format_names([name_of(v) for v in variables])}. "
            "Look for an op without a gradient, or a tf.stop_gradient, between them."
        )
    strategy = tf.distribute.get_strategy()
    if strategy.num_replicas_in_sync == 1:
        return pairs
    alike = [(private.per_replica(_of_one_kind(copies(g))), v) for g, v in pairs]
    sums = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, alike)
    return [(total, v) for total, (_, v) in zip(sums, pairs, strict=True)]


def _of_one_kind(gradients: Sequence[Gradient | None]) -> Sequence[Gradient]:
    """Makes the replicas' gradients dense, unless all are dense or all are sparse already."""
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


def _advance_step() -> list[tf.Operation]:
    return tf.distribute.get_strategy().extended.update(
        tf.compat.v1.train.get_global_step(), lambda step: step.assign_add(1).op, group=False
    )
