"""The handlers for Keras 3 layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from .._tf import keras as private
from .build import GraphBuild
from .ordering import depending_on, new_ops, tensors_in
from .patching import with_handler

if TYPE_CHECKING:
    import keras

_OR_KERAS_2 = "Or keep the program as it is, and get Keras 2 with `estimator run --legacy`."


def init(
    build: GraphBuild, original: Callable, layer: keras.Layer, *args: Any, **kwargs: Any
) -> None:
    """Sends the new layer's `build` to `set_up`. Keras keeps that method on the instance."""
    original(layer, *args, **kwargs)
    vars(layer)["build"] = with_handler(layer.build, set_up)


def set_up(build: GraphBuild, original: Callable, *args: Any, **kwargs: Any) -> Any:
    """Runs `build` or `set_weights`. What they assign becomes a variable's initial value."""
    with build.thread_state(layer_method="build"), new_ops() as ops:
        result = original(*args, **kwargs)
    build.setup_ops.update(ops)
    return result


def call(build: GraphBuild, original: Callable, *args: Any, **kwargs: Any) -> Any:
    """Calls a layer, and returns outputs that depend on every write that it made."""
    # In training the writes wait for the inputs, so a step that finds no batch changes nothing.
    inputs = tensors_in((args, kwargs)) if build.thread.mode == "train" else []
    with build.layer_call([tensor.op for tensor in inputs]) as writes:
        try:
            outputs = original(*args, **kwargs)
        except tf.errors.OperatorNotAllowedInGraphError as error:
            if not tf.is_tensor(kwargs.get("training")):
                raise
            raise ValueError(
                "Keras 3 needs `training` as a bool, such as `mode == ModeKeys.TRAIN`. "
                f"Received: {kwargs['training']!r}. {_OR_KERAS_2}"
            ) from error
    if writes and private.in_v1_loop():
        raise ValueError(
            "A Keras layer writes to a variable, such as the seed of its dropout, in a v1 loop, "
            "whose iterations overlap. Call tf.compat.v1.enable_control_flow_v2() first."
        )
    private.finish_before_next_iteration(writes)
    return depending_on(writes, outputs)


def init_input(build: GraphBuild, original: Callable, *args: Any, **kwargs: Any) -> None:
    """Explains the error for `Input(tensor=...)`, which only Keras 2 supports."""
    if isinstance(tensor := kwargs.get("input_tensor"), tf.Tensor):
        raise ValueError(
            f"Keras 3 cannot make an Input of a tensor. Received: {tensor!r}. Give the Input a "
            f"shape, and call the model on the tensor. {_OR_KERAS_2}"
        )
    original(*args, **kwargs)


def embed(build: GraphBuild, original: Callable, layer: keras.Layer, inputs: Any) -> Any:
    """Gathers an `Embedding`'s rows from its variable, as Keras 2 does, and not from a read."""
    # With LoRA, quantization or mixed precision, the table is a tensor that each step computes.
    table = getattr(layer.embeddings, "value", None)
    if not (isinstance(table, tf.Variable) and isinstance(inputs, tf.Tensor)):
        return original(layer, inputs)
    ids = inputs if inputs.dtype in (tf.int32, tf.int64) else tf.cast(inputs, tf.int32)
    ids = tf.where(ids < 0, ids + table.shape[0], ids)  # Keras 3 counts these from the end.
    return tf.cast(tf.gather(table, ids), layer.compute_dtype)


def vocabulary_size(build: GraphBuild, original: Callable, lookup: keras.Layer) -> int | tf.Tensor:
    """Returns the size as a number, as Keras does eagerly, if it is known without a session."""
    return private.listed_vocabulary_size(lookup) or original(lookup)
