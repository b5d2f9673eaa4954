"""The private TensorFlow names behind `estimator.recipes`."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute.values import PerReplica
from tensorflow.python.ops.resource_variable_ops import ResourceVariable


def per_replica(values: Sequence[Any]) -> Any:
    """One value for each local replica. The v1 strategies have no public way to make this."""
    return PerReplica(values)


def single_variable(**arguments: Any) -> tf.Variable:
    """A variable that no strategy mirrors or moves, as it would any made by `tf.Variable`."""
    return ResourceVariable(**arguments)


def slice_of(variable: tf.Variable) -> Any:
    """Where a partition lies in its whole variable, or None. Only the `Saver` is told."""
    return getattr(variable, "_save_slice_info", None)


def save_as_slice(variable: tf.Variable, part: Any) -> None:
    """Has the `Saver` store `variable` as the part of a larger one that `part` describes."""
    variable._set_save_slice_info(part)


def last_loss_was_summed() -> bool:
    """What `tf.compat.v1.losses` and Keras 2 losses leave on the graph for optimizers to read."""
    summed = (tf.compat.v1.losses.Reduction.SUM, "sum")
    return tf.compat.v1.get_default_graph()._last_loss_reduction in summed


def apply_reduced(optimizer: Any, gradients: Sequence[tuple[Any, tf.Variable]]) -> tf.Operation:
    """The cross-replica half of a v1 `apply_gradients`, less the all-reduce that it opens with."""
    strategy = tf.distribute.get_strategy()
    extended = SimpleNamespace(
        batch_reduce_to=lambda _, pairs: [gradient for gradient, _ in pairs],
        update=strategy.extended.update,
        update_non_slot=strategy.extended.update_non_slot,
        non_slot_devices=strategy.extended.non_slot_devices,
    )
    already_reduced = SimpleNamespace(extended=extended, group=strategy.group)
    return optimizer._distributed_apply(already_reduced, gradients)


def adam_coefficients(adam: tf.compat.v1.train.AdamOptimizer) -> tuple[Any, ...]:
    """The rate, both betas, epsilon and both beta powers, which a subclass has no getters for."""
    settings = adam._lr_t, adam._beta1_t, adam._beta2_t, adam._epsilon_t
    return *settings, *adam._get_beta_accumulators()


def saved_as(name: str, parts: Sequence[tf.Variable]) -> Any:
    """A `Saver`'s entry for a variable or its partitions under another name.

    Given a mirrored variable in a dict, a `Saver` would restore the first copy alone.
    """
    if slice_of(parts[0]):
        return list(parts)
    if isinstance(parts[0], tf.distribute.DistributedValues):
        (factory,) = parts[0]._gather_saveables_for_checkpoint().values()
        return factory(name)
    return parts[0]
