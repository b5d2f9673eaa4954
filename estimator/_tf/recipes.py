"""The private TensorFlow names behind `estimator.recipes`."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute.values import PerReplica
from tensorflow.python.ops.resource_variable_ops import ResourceVariable


def per_replica(values: Sequence[object]) -> tf.distribute.DistributedValues:
    """One value for each local replica. The v1 strategies have no public way to make this."""
    return PerReplica(values)


def single_variable(**arguments: Any) -> tf.Variable:
    """A variable that is not mirrored or moved. A strategy intercepts the public `tf.Variable`."""
    return ResourceVariable(**arguments)


def slice_of(variable: tf.Variable) -> tf.Variable.SaveSliceInfo | None:
    """Where a partition lies in its whole variable, or None. There is no public getter."""
    return getattr(variable, "_save_slice_info", None)


def save_as_slice(variable: tf.Variable, part: tf.Variable.SaveSliceInfo) -> None:
    """Has the `Saver` store `variable` as the part of a larger one that `part` describes."""
    variable._set_save_slice_info(part)


def last_loss_was_summed() -> bool:
    """Whether the last `tf.compat.v1.losses` or Keras 2 loss was a sum, as the graph records it."""
    summed = (tf.compat.v1.losses.Reduction.SUM, "sum")
    return tf.compat.v1.get_default_graph()._last_loss_reduction in summed


def apply_reduced(
    optimizer: tf.compat.v1.train.Optimizer, gradients: Sequence[tuple[tf.Tensor, tf.Variable]]
) -> tf.Operation:
    """Runs the cross-replica half of a v1 `apply_gradients`, but skips its all-reduce."""
    strategy = tf.distribute.get_strategy()
    extended = SimpleNamespace(
        batch_reduce_to=lambda _, pairs: [gradient for gradient, _ in pairs],
        update=strategy.extended.update,
        update_non_slot=strategy.extended.update_non_slot,
        non_slot_devices=strategy.extended.non_slot_devices,
    )
    already_reduced = SimpleNamespace(extended=extended, group=strategy.group)
    return optimizer._distributed_apply(already_reduced, gradients)


def adam_coefficients(adam: tf.compat.v1.train.AdamOptimizer) -> tuple[tf.Tensor, ...]:
    """The rate, both betas, epsilon and both beta powers, which a subclass has no getters for."""
    settings = adam._lr_t, adam._beta1_t, adam._beta2_t, adam._epsilon_t
    return *settings, *adam._get_beta_accumulators()


def saved_as(name: str, parts: Sequence[tf.Variable]) -> object:
    """A `Saver`'s entry for a variable or its partitions under another name.

    Given a mirrored variable in a dict, a `Saver` would restore the first copy alone.
    """
    if slice_of(parts[0]):
        return list(parts)
    if isinstance(parts[0], tf.distribute.DistributedValues):
        (factory,) = parts[0]._gather_saveables_for_checkpoint().values()
        return factory(name)
    return parts[0]
