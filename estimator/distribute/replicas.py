"""Calls a `model_fn` once for each replica, and merges the results."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import tensorflow as tf

from .._tf.strategies import (
    PerReplica,
    create_warm_startable_variable,
    loss_reduce_op,
    loss_scaling,
)
from ..spec import EstimatorSpec, Nest
from .nccl import order_nccl_ops
from .scaffolds import merge_scaffolds

T = TypeVar("T")


@contextlib.contextmanager
def model_scope(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """The strategy's scope in the default graph, for creating a model's variables."""
    with strategy.scope(), tf.variable_creator_scope(create_warm_startable_variable):
        yield


def call_per_replica(
    strategy: tf.distribute.Strategy, build: Callable[[Nest], T], batches: Nest
) -> list[T]:
    """Returns `build(batch)` for each of this worker's replicas. Call it in the strategy's scope.

    Args:
        strategy: The strategy whose replicas these are.
        build: Builds one replica's part of the graph.
        batches: The next element of a distributed iterator, with a `PerReplica` for each tensor.
    """
    results: dict[int, T] = {}
    started = 0

    def on_replica() -> None:
        # TensorFlow starts a worker's replicas in order, and runs one of them at a time.
        nonlocal started
        replica, started = started, started + 1
        results[replica] = build(_batch_of(replica, batches))

    strategy.extended.call_for_each_replica(on_replica)
    return [results[replica] for replica in range(started)]


def merged_training_spec(
    strategy: tf.distribute.Strategy, build: Callable[[Nest], EstimatorSpec], batches: Nest
) -> EstimatorSpec:
    """`call_per_replica`, merged into one spec that trains all replicas with the first's hooks."""
    with loss_scaling(strategy):
        specs = call_per_replica(strategy, build, batches)
        reduce_op = loss_reduce_op()
    losses = iter([spec.loss for spec in specs])
    per_replica_loss = strategy.extended.call_for_each_replica(lambda: next(losses))
    with tf.device("/cpu:0"):
        loss = tf.identity(strategy.reduce(reduce_op, per_replica_loss, axis=None))
    train_op = group(strategy, [spec.train_op for spec in specs])
    order_nccl_ops([train_op, loss.op])
    return EstimatorSpec(
        specs[0].mode,
        loss=loss,
        train_op=train_op,
        training_hooks=specs[0].training_hooks,
        training_chief_hooks=specs[0].training_chief_hooks,
        scaffold=merge_scaffolds([spec.scaffold for spec in specs]),
    )


def group(strategy: tf.distribute.Strategy, ops: Sequence[Nest]) -> tf.Operation:
    """One op that runs `ops`. Each of them may be a value that spans devices."""
    return tf.group([part for op in ops for part in strategy.experimental_local_results(op)])


def _batch_of(replica: int, batches: Nest) -> Nest:
    return tf.nest.map_structure(
        lambda leaf: leaf.values[replica] if isinstance(leaf, PerReplica) else leaf, batches
    )
