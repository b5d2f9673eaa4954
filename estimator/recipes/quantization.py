"""Fake quantization: rounding in the forward pass, so that a model learns to bear it."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ..checkpoints.optional import mark_optional
from .checks import check_between, check_count, check_graph_mode
from .graphs import group, once
from .variables import Patterns, as_patterns, copies, matching


def quantize_weights(weights: Any, *, bits: int = 8, start_step: int = 0) -> tf.Tensor:
    """Rounds `weights` to `2**bits - 1` levels, symmetric about zero, from `start_step` on.

        outputs = inputs @ quantize_weights(kernel, start_step=1000)

    The gradient passes through unchanged.
    """
    _check(bits, start_step)
    weights = tf.convert_to_tensor(weights)
    limit = tf.cast(tf.reduce_max(tf.abs(weights)), tf.float32)
    return _round(weights, -limit, limit, bits, _from_step(start_step), narrow_range=True)


@contextlib.contextmanager
def quantization_scope(patterns: Patterns, *, bits: int = 8, start_step: int = 0) -> Iterator[None]:
    """Applies `quantize_weights` to each `get_variable` inside it whose full name matches.

    with quantization_scope("kernel$", start_step=1000):
        logits = network(features)
    """
    _check(bits, start_step)
    patterns, names = as_patterns(patterns), []
    tf.compat.v1.train.get_or_create_global_step()

    def quantizing(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        variable = getter(name, *args, **kwargs)
        if kwargs.get("trainable") is False:
            return variable
        names.append(name)
        if any(re.search(pattern, name) for pattern in patterns):
            return quantize_weights(variable, bits=bits, start_step=start_step)
        return variable

    scope = tf.compat.v1.get_variable_scope()
    with tf.compat.v1.variable_scope(scope, custom_getter=quantizing, auxiliary_name_scope=False):
        yield
    matching(patterns, names, "quantization_scope")


def quantize_activations(
    inputs: tf.Tensor,
    name: str,
    *,
    training: bool,
    bits: int = 8,
    start_step: int = 0,
    decay: float = 0.99,
) -> tf.Tensor:
    """Rounds `inputs` to `2**bits` levels from `start_step` on.

        hidden = quantize_activations(hidden, "hidden", training=mode == ModeKeys.TRAIN)

    Training uses the range of the batch over all replicas, and an op in `UPDATE_OPS` keeps a moving
    average of it in the variable `<name>/quantization_range`. Other modes use that average.
    """
    _check(bits, start_step)
    check_between("decay", decay, 0, 1)
    active = _from_step(start_step)
    with tf.compat.v1.variable_scope(name, auxiliary_name_scope=False) as scope:
        scope.set_partitioner(None)
        scope.set_regularizer(None)
        zeros = tf.compat.v1.zeros_initializer()
        kept = tf.compat.v1.get_variable(
            "quantization_range", [2], tf.float32, zeros, trainable=False, use_resource=True
        )
    mark_optional(kept)
    if training:
        limits = _range_over_replicas(inputs)
        once(lambda limits: _track(kept, limits, decay), limits)
    else:
        limits = tf.convert_to_tensor(kept)
        active &= limits[1] > limits[0]  # A checkpoint from before this recipe has no range.
    return _round(inputs, limits[0], limits[1], bits, active, narrow_range=False)


def _range_over_replicas(inputs: tf.Tensor) -> tf.Tensor:
    """The least and greatest value, widened to hold zero. All-reduce can only add up."""
    replica = tf.distribute.get_replica_context()
    own = tf.cast(tf.stack([-tf.reduce_min(inputs), tf.reduce_max(inputs)]), tf.float32)
    table = tf.maximum(tf.stop_gradient(own), 0.0)[None]
    if replica.num_replicas_in_sync > 1:
        row = tf.one_hot(replica.replica_id_in_sync_group, replica.num_replicas_in_sync)
        table = replica.all_reduce(tf.distribute.ReduceOp.SUM, row[:, None] * table)
    return tf.stop_gradient(tf.reduce_max(table, 0) * [-1.0, 1.0])


def _track(kept: tf.Variable, limits: Any, decay: float) -> None:
    def blend(variable: tf.Variable, new: tf.Tensor) -> tf.Operation:
        old = variable.read_value()
        blended = tf.where(old[1] > old[0], decay * old + (1 - decay) * new, new)
        # An overflow that a loss scale skips must not spoil the range for good.
        return variable.assign(tf.where(tf.math.is_finite(new[1] - new[0]), blended, old)).op

    strategy = tf.distribute.get_strategy()
    blended = strategy.extended.update(kept, blend, args=(copies(limits)[0],), group=False)
    update = group([blended, limits])  # An all-reduce needs every replica's side to run.
    tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.UPDATE_OPS, update)


def _check(bits: int, start_step: int) -> None:
    check_graph_mode("Fake quantization")
    check_count("bits", bits, 2)
    check_between("bits", bits, 1, 17)
    check_count("start_step", start_step, 0)


def _from_step(start_step: int) -> tf.Tensor:
    return tf.convert_to_tensor(tf.compat.v1.train.get_or_create_global_step()) >= start_step


def _round(
    values: tf.Tensor,
    low: tf.Tensor,
    high: tf.Tensor,
    bits: int,
    active: tf.Tensor,
    **options: bool,
) -> tf.Tensor:
    rounded = tf.quantization.fake_quant_with_min_max_vars(
        tf.cast(values, tf.float32), low, high, bits, **options
    )
    chosen = tf.where(active, tf.cast(rounded, values.dtype), values)
    return tf.stop_gradient(chosen) + (values - tf.stop_gradient(values))
