"""An adversarial term for a loss."""

from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from .checks import check_graph_mode
from .graphs import once_for_all_replicas
from .variables import format_names, name_of

_Keys = tf.compat.v1.GraphKeys

Inputs = TypeVar("Inputs")


def adversarial_loss(
    loss: tf.Tensor,
    inputs: Inputs,
    loss_fn: Callable[[Inputs], tf.Tensor],
    *,
    epsilon: float | tf.Tensor,
) -> tf.Tensor:
    """Returns the loss at inputs that were changed by the fast gradient sign method.

        loss = loss_fn(images)
        loss += 0.5 * adversarial_loss(loss, images, loss_fn, epsilon=0.05)

    The update ops and regularization losses of the second pass through the model are dropped, so
    batch statistics follow the real inputs alone. Keras 3 has no update ops: its statistics follow
    every call with `training=True`.

    Args:
        loss: The loss at `inputs`.
        inputs: A floating-point tensor that `loss` was computed from, or a nest of them.
        loss_fn: Computes the loss from a value like `inputs`. It is called with variable reuse on.
        epsilon: How far each element of `inputs` moves, in the direction that raises the loss.

    Returns:
        What `loss_fn` returns for the changed inputs.

    Raises:
        TypeError: If `inputs` holds anything but floating-point tensors.
        ValueError: If `loss` has no gradient for an input, or `loss_fn` creates variables.
        RuntimeError: If called eagerly.
    """
    check_graph_mode("recipes.adversarial_loss")
    tensors = tf.nest.flatten(inputs)
    for tensor in tensors:
        if not tf.is_tensor(tensor) or not tensor.dtype.is_floating:
            raise TypeError(
                f"inputs must be floating-point tensors. Got {tensor!r}; "
                "for ids, pass their embeddings."
            )
    moved = []
    for tensor, gradient in zip(tensors, tf.gradients(loss, tensors), strict=True):
        if gradient is None:
            raise ValueError(
                f"The loss has no gradient with respect to {tensor.name}. "
                "Pass the very tensor that the loss was computed from."
            )
        direction = tf.sign(tf.convert_to_tensor(gradient))
        moved.append(tensor + tf.stop_gradient(tf.cast(epsilon, tensor.dtype) * direction))

    # What the second pass adds to these collections is removed afterwards. The replicas share the
    # collections, so they wait for one another both before and after.
    keys = _Keys.UPDATE_OPS, _Keys.REGULARIZATION_LOSSES
    lengths = once_for_all_replicas(
        lambda: {key: len(tf.compat.v1.get_collection(key)) for key in keys}
    )
    variable_count = once_for_all_replicas(lambda: len(tf.compat.v1.trainable_variables()))
    scope = tf.compat.v1.get_variable_scope()
    with tf.compat.v1.variable_scope(scope, reuse=True, auxiliary_name_scope=False):
        result = loss_fn(tf.nest.pack_sequence_as(inputs, moved))

    def forget_second_pass() -> None:
        if new := [
            name_of(variable) for variable in tf.compat.v1.trainable_variables()[variable_count:]
        ]:
            raise ValueError(
                f"loss_fn created {format_names(new)}, so it is not the model that gave the loss. "
                "Create Keras layers outside loss_fn, and only call them in it."
            )
        for key, length in lengths.items():
            del tf.compat.v1.get_collection_ref(key)[length:]

    once_for_all_replicas(forget_second_pass)
    return result
