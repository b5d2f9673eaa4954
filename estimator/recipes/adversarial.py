"""An adversarial term for a loss."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .checks import check_graph_mode
from .graphs import once
from .variables import listing, name_of

_Keys = tf.compat.v1.GraphKeys


def adversarial_loss(
    loss: tf.Tensor, inputs: Any, loss_fn: Callable[[Any], tf.Tensor], *, epsilon: float | tf.Tensor
) -> tf.Tensor:
    """The loss at `inputs` moved by `epsilon` the way that most raises it (fast gradient sign).

        loss = loss_fn(images)
        loss += 0.5 * adversarial_loss(loss, images, loss_fn, epsilon=0.05)

    `inputs` is a floating-point tensor that `loss` was computed from, or a nest of them. `loss_fn`
    is called with variable reuse on. The update ops and regularization losses of that second pass
    are dropped, so batch statistics follow the real inputs alone. Keras 3 has no update ops: its
    statistics follow every call with `training=True`.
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

    # Replicas share these collections, so they mark and cut them together.
    keys = _Keys.UPDATE_OPS, _Keys.REGULARIZATION_LOSSES
    lengths = once(lambda: {key: len(tf.compat.v1.get_collection(key)) for key in keys})
    known = once(lambda: len(tf.compat.v1.trainable_variables()))
    scope = tf.compat.v1.get_variable_scope()
    with tf.compat.v1.variable_scope(scope, reuse=True, auxiliary_name_scope=False):
        result = loss_fn(tf.nest.pack_sequence_as(inputs, moved))

    def forget_second_pass() -> None:
        if new := [name_of(variable) for variable in tf.compat.v1.trainable_variables()[known:]]:
            raise ValueError(
                f"loss_fn created {listing(new)}, so it is not the model that gave the loss. "
                "Create Keras layers outside loss_fn, and only call them in it."
            )
        for key, length in lengths.items():
            del tf.compat.v1.get_collection_ref(key)[length:]

    once(forget_second_pass)
    return result
