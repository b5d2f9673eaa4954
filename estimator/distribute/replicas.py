"""Calls a `model_fn` once for each replica, and merges the results."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._tf.strategies import loss_reduce_op, loss_scaling
from ..spec import EstimatorSpec
from .scaffolds import merge_scaffolds


def input_context(strategy: tf.distribute.Strategy, index: int, workers: int) -> Any:
    return tf.distribute.InputContext(workers, index, strategy.num_replicas_in_sync)


def local_replicas(strategy: tf.distribute.Strategy) -> int:
    return len(strategy.extended.worker_devices)


def call_per_replica(
    strategy: tf.distribute.Strategy, build: Callable[[Any], Any], batches: Sequence[Any]
) -> list[Any]:
    """Returns `build(batch)` of each of this worker's replicas. Call it in the strategy's scope."""
    results: dict[int, Any] = {}

    def on_replica() -> None:
        # TensorFlow starts a worker's replicas in order, and runs one at a time.
        replica = len(results)
        results[replica] = None
        results[replica] = build(batches[replica])

    strategy.extended.call_for_each_replica(on_replica)
    return list(results.values())


def train_spec(
    strategy: tf.distribute.Strategy, build: Callable[[Any], EstimatorSpec], batches: Sequence[Any]
) -> EstimatorSpec:
    """One spec that trains all replicas, with the first replica's hooks."""
    with loss_scaling(strategy):
        specs = call_per_replica(strategy, build, batches)
        reduce_op = loss_reduce_op()
    losses = iter([spec.loss for spec in specs])
    per_replica = strategy.extended.call_for_each_replica(lambda: next(losses))
    with tf.device("/cpu:0"):
        loss = tf.identity(strategy.reduce(reduce_op, per_replica, axis=None))
    return EstimatorSpec(
        specs[0].mode,
        loss=loss,
        train_op=group(strategy, [spec.train_op for spec in specs]),
        training_hooks=specs[0].training_hooks,
        training_chief_hooks=specs[0].training_chief_hooks,
        scaffold=merge_scaffolds([spec.scaffold for spec in specs]),
    )


def group(strategy: tf.distribute.Strategy, ops: Sequence[Any]) -> tf.Operation:
    """One op that runs `ops`. Each may be a value that spans devices."""
    parts = [part for op in ops for part in strategy.experimental_local_results(op)]
    return tf.group(parts)
