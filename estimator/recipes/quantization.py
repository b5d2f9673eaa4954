"""Fake quantization: rounding in the forward pass, so that a model learns to tolerate it."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ..checkpoints.optional import mark_optional
from .checks import check_between, check_count, check_graph_mode
from .graphs import group, once_for_all_replicas
from .variables import Patterns, as_patterns, copies, matching_names


def quantize_weights(
    weights: tf.Tensor | tf.Variable, *, bits: int = 8, start_step: int = 0
) -> tf.Tensor:
    """Rounds `weights` to `2**bits - 1` levels that are symmetric about zero.

        outputs = inputs @ quantize_weights(kernel, start_step=1000)

    Args:
        weights: A floating-point tensor or variable.
        bits: The precision, from 2 to 16.
        start_step: The global step from which to round.

    Returns:
        A tensor of the same type and shape. Its gradient passes through to `weights` unchanged.

    Raises:
        ValueError: If `bits` or `start_step` is out of range.
        RuntimeError: If called eagerly.
    """
    _check_arguments(bits, start_step)
    weights = tf.convert_to_tensor(weights)
    limit = tf.cast(tf.reduce_max(tf.abs(weights)), tf.float32)
    return _round(weights, -limit, limit, bits, _has_reached_step(start_step), narrow_range=True)


@contextlib.contextmanager
def quantization_scope(patterns: Patterns, *, bits: int = 8, start_step: int = 0) -> Iterator[None]:
    """Applies `quantize_weights` to each matching variable that `get_variable` returns inside it.

        with quantization_scope("kernel$", start_step=1000):
            logits = network(features)

    Args:
        patterns: A regular expression, or a list of them, to search for in variable names.
        bits: The precision, from 2 to 16.
        start_step: The global step from which to round.

    Yields:
        None.

    Raises:
        ValueError: If `bits` or `start_step` is out of range, or a pattern matched no variable.
        RuntimeError: If called eagerly.
    """
    _check_arguments(bits, start_step)
    patterns, names = as_patterns(patterns), []
    tf.compat.v1.train.get_or_create_global_step()

    def quantizing(
        getter: Callable[..., tf.Variable], name: str, *args: Any, **kwargs: Any
    ) -> tf.Variable | tf.Tensor:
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
    matching_names(patterns, names, "quantization_scope")


def quantize_activations(
    inputs: tf.Tensor,
    name: str,
    *,
    training: bool,
    bits: int = 8,
    start_step: int = 0,
    decay: float = 0.99,
) -> tf.Tensor:
    """Rounds `inputs` to `2**bits` levels that span their range.

        hidden = quantize_activations(hidden, "hidden", training=mode == ModeKeys.TRAIN)

    Training uses the range of the batch over all replicas, and an op in `UPDATE_OPS` keeps a moving
    average of that range. The other modes use the average.

    Args:
        inputs: A floating-point tensor.
        name: The average is the variable `<name>/quantization_range`.
        training: Whether the mode is training.
        bits: The precision, from 2 to 16.
        start_step: The global step from which to round.
        decay: How much of the average each batch keeps.

    Returns:
        A tensor of the same type and shape. Its gradient passes through to `inputs` unchanged.

    Raises:
        ValueError: If `bits` or `start_step` is out of range, or `decay` is not between 0 and 1.
        RuntimeError: If called eagerly.
    """
    _check_arguments(bits, start_step)
    check_between("decay", decay, 0, 1)
    active = _has_reached_step(start_step)
    with tf.compat.v1.variable_scope(name, auxiliary_name_scope=False) as scope:
        scope.set_partitioner(None)
        scope.set_regularizer(None)
        zeros = tf.compat.v1.zeros_initializer()
        average_range = tf.compat.v1.get_variable(
            "quantization_range", [2], tf.float32, zeros, trainable=False, use_resource=True
        )
    mark_optional(average_range)
    if training:
        limits = _range_over_replicas(inputs)
        once_for_all_replicas(
            lambda limits: _add_range_update(average_range, limits, decay), limits
        )
    else:
        limits = tf.convert_to_tensor(average_range)
        active &= limits[1] > limits[0]  # A checkpoint from before this recipe has no range.
    return _round(inputs, limits[0], limits[1], bits, active, narrow_range=False)


def _range_over_replicas(inputs: tf.Tensor) -> tf.Tensor:
    """The least and the greatest value on any replica, extended to include zero."""
    replica = tf.distribute.get_replica_context()
    own = tf.cast(tf.stack([-tf.reduce_min(inputs), tf.reduce_max(inputs)]), tf.float32)
    table = tf.maximum(tf.stop_gradient(own), 0.0)[None]
    if replica.num_replicas_in_sync > 1:
        # An all-reduce can only add, so each replica fills its own row of a table.
        row = tf.one_hot(replica.replica_id_in_sync_group, replica.num_replicas_in_sync)
        table = replica.all_reduce(tf.distribute.ReduceOp.SUM, row[:, None] * table)
    return tf.stop_gradient(tf.reduce_max(table, 0) * [-1.0, 1.0])


def _add_range_update(
    average_range: tf.Variable, limits: tf.Tensor | tf.distribute.DistributedValues, decay: float
) -> None:
    def blend(variable: tf.Variable, new: tf.Tensor) -> tf.Operation:
        old = variable.read_value()
        blended = tf.where(old[1] > old[0], decay * old + (1 - decay) * new, new)
        # A batch that overflows is skipped by a loss scale, and must not enter the average.
        return variable.assign(tf.where(tf.math.is_finite(new[1] - new[0]), blended, old)).op

    strategy = tf.distribute.get_strategy()
    blended = strategy.extended.update(average_range, blend, args=(copies(limits)[0],), group=False)
    update = group([blended, limits])  # An all-reduce needs every replica's side to run.
    tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.UPDATE_OPS, update)


def _check_arguments(bits: int, start_step: int) -> None:
    check_graph_mode("Fake quantization")
    check_count("bits", bits, 2)
    check_between("bits", bits, 1, 17)
    check_count("start_step", start_step, 0)


def _has_reached_step(start_step: int) -> tf.Tensor:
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
    # The value is the chosen one, and the gradient is that of `values`.
    return tf.stop_gradient(chosen) + (values - tf.stop_gradient(values))
