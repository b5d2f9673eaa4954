"""The `REGULARIZATION_LOSSES` collection, counted once however many replicas filled it."""

from collections.abc import Sequence

import tensorflow as tf

from .graphs import data_ancestors, variables_behind

# `get_variable` and layers build a variable's own penalty under this name scope, in the one
# replica that creates the variable. Any other entry is added by every replica.
_OWN_PENALTY = "/Regularizer"


def build_deferred() -> list[tf.Tensor]:
    """Builds the penalties that `get_variable` leaves for later. Call it in a replica."""
    entries = tf.compat.v1.losses.get_regularization_losses()
    return [tf.convert_to_tensor(entry) for entry in entries if not isinstance(entry, tf.Tensor)]


def missing_penalty(
    losses: Sequence[tf.Tensor], deferred: Sequence[tf.Tensor], *, mirrored: bool, mean: bool
) -> tf.Tensor | None:
    """Returns the sum of the regularization losses that `losses` lack, or None if there are none.

    Args:
        losses: The loss of each local replica.
        deferred: What `build_deferred` returned in the first replica.
        mirrored: Whether each replica has its own copy of the variables.
        mean: Whether the replicas' losses are averaged, and not summed.
    """
    listed = tf.compat.v1.losses.get_regularization_losses()
    entries = [*deferred, *(entry for entry in listed if isinstance(entry, tf.Tensor))]
    if not entries:
        return None
    included = data_ancestors(losses)
    penalized = {_penalized_variables(op.outputs) for op in included if _OWN_PENALTY in op.name}
    share = 1 / len(losses)
    terms = []
    for entry in entries:
        if _OWN_PENALTY not in entry.name:
            if entry.op not in included:
                terms.append(entry * share)
        elif (subject := _penalized_variables([entry])) not in penalized:
            penalized.add(subject)
            terms.append(entry)
        elif mirrored and entry.op in included:
            # This penalty reads the first replica's copy of the variable, so the other replicas get
            # no gradient from it although their losses include it. Their part is added here.
            weights = [w for loss in losses[1:] for w in tf.gradients(loss, entry) if w is not None]
            terms += [entry * tf.stop_gradient(w) * (share if mean else 1.0) for w in weights]
    sums = [tf.cast(tf.reduce_sum(term), losses[0].dtype) for term in terms]
    return tf.add_n(sums) if sums else None


def _penalized_variables(tensors: Sequence[tf.Tensor]) -> frozenset[str]:
    """The names of the variables behind a penalty, which identify it if it is built twice."""
    return frozenset(v.name for v in variables_behind(tensors, tf.compat.v1.global_variables()))
