"""Private names that tie `tf.distribute` to sessions."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.data.ops import multi_device_iterator_ops
from tensorflow.python.distribute import distribute_utils, ps_values, values

# One value for each replica. `tf.distribute` has a public name only for its abstract base class.
PerReplica = values.PerReplica

# Deals a dataset's batches to several devices, and prefetches them there. The public
# `prefetch_to_device` serves one device.
MultiDeviceIterator: TypeAlias = multi_device_iterator_ops.MultiDeviceIterator


def iterator_for(iterator: MultiDeviceIterator, index: int) -> tf.compat.v1.data.Iterator:
    """The iterator of one device. The public `get_next_as_optional` reads for all devices."""
    return iterator._device_iterators[index]


def loss_scaling(strategy: tf.distribute.Strategy) -> contextlib.AbstractContextManager[None]:
    """While this is entered, v1 optimizers divide a mean loss by the number of replicas."""
    return strategy._scale_loss_for_estimator_enabled()


def loss_reduce_op() -> tf.distribute.ReduceOp:
    """The reduction that gives the loss which the optimizer minimized. Call in `loss_scaling`."""
    if tf.compat.v1.get_default_graph()._is_loss_scaled_by_optimizer:
        return distribute_utils.get_loss_reduction()
    return tf.distribute.ReduceOp.SUM


def create_unaggregated_metric_variable(
    next_creator: Callable[..., tf.Variable], **kwargs: Any
) -> tf.Variable:
    """A variable creator that lets each replica add to a centrally stored metric by itself.

    The wrapper that it removes makes one update out of all replicas' values, which cannot run
    when only some replicas have a batch.
    """
    variable = next_creator(**kwargs)
    on_read = kwargs.get("synchronization") == tf.VariableSynchronization.ON_READ
    summed = kwargs.get("aggregation") in (
        tf.VariableAggregation.SUM,
        tf.compat.v1.VariableAggregation.SUM,
    )
    if on_read and summed and isinstance(variable, ps_values.AggregatingVariable):
        return variable.get()
    return variable


class _WarmStartableVariable(ps_values.AggregatingVariable):
    """Passes a new initializer on to the variable inside, whose initializer is the one that runs.

    `warm_start` and `init_from_checkpoint` set these two attributes, which TensorFlow's wrapper
    would keep to itself.
    """

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("_initializer_op", "_initial_value"):
            setattr(self.get(), name, value)
        else:
            super().__setattr__(name, value)


def create_warm_startable_variable(
    next_creator: Callable[..., tf.Variable], **kwargs: Any
) -> tf.Variable:
    """A variable creator with which a centrally stored variable can start from a checkpoint."""
    variable = next_creator(**kwargs)
    if type(variable) is ps_values.AggregatingVariable:
        variable.__class__ = _WarmStartableVariable
    return variable
