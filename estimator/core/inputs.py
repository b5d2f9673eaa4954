"""Turns what an `input_fn` returns into features and labels."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from ..config import RunConfig
from ..distribute import cluster
from ..distribute.feeding import (
    AllOrNothingIterator,
    LookaheadIterator,
    ReplicaIterator,
    prefetch_devices,
)
from ..loop.hooks.base import Hook
from ..spec import ModeKeys, Nest

# The beginnings of the types of ops that can signal the end of the input.
_FINITE_SOURCES = (
    "IteratorGetNext",
    "PyFunc",
    "EagerPyFunc",
    "QueueDequeue",
    "ReaderRead",
    "CountUpTo",
)


class DatasetInitializerHook(Hook):
    """Creates an iterator over a dataset, and initializes it in each new session."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self.dataset = dataset
        self.iterator = v1.data.make_initializable_iterator(dataset)

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        session.run(self.iterator.initializer)


def parse_input_fn_result(result: tf.data.Dataset | Nest) -> tuple[Nest, Nest, list[Hook]]:
    """Takes apart what an `input_fn` returned.

    Args:
        result: A dataset of batches, or one batch. A batch is `features` or `(features, labels)`.

    Returns:
        The features, the labels or None, and the hooks that start the input.

    Raises:
        ValueError: If a batch is a tuple or a list, but not a pair.
    """
    if not isinstance(result, tf.data.Dataset):
        return *split_batch(result), []
    hook = DatasetInitializerHook(result)
    return *split_batch(hook.iterator.get_next()), [hook]


def split_batch(batch: Nest) -> tuple[Nest, Nest]:
    """Returns the features of a batch, and its labels or None."""
    if not isinstance(batch, (list, tuple)):
        return batch, None
    if len(batch) != 2:
        raise ValueError(
            f"A batch must be `features` or `(features, labels)`. Received {len(batch)} items "
            "from input_fn. Put several features into one dict."
        )
    return batch[0], batch[1]


def input_context(
    strategy: tf.distribute.Strategy, config: RunConfig, mode: str
) -> tf.distribute.InputContext:
    """Tells an `input_fn` which part of the data this worker is to read."""
    shard_of = cluster.training_shard if mode == ModeKeys.TRAIN else cluster.evaluation_shard
    index, num_workers = shard_of(config)
    return tf.distribute.InputContext(num_workers, index, strategy.num_replicas_in_sync)


def replica_iterator(
    dataset: tf.data.Dataset, strategy: tf.distribute.Strategy, config: RunConfig, mode: str
) -> ReplicaIterator:
    """An iterator that gives each of this worker's replicas a batch of `dataset`."""
    num_replicas = len(strategy.extended.worker_devices)
    if mode != ModeKeys.TRAIN:
        return AllOrNothingIterator(dataset, num_replicas)
    kind = LookaheadIterator if cluster.spans_workers(strategy, config) else AllOrNothingIterator
    return kind(dataset, num_replicas, prefetch_devices(strategy, config.checkpoint_input))


def dataset_of(input_hooks: Sequence[Hook]) -> tf.data.Dataset | None:
    """The dataset that `input_hooks` start, or None if the input is not one dataset."""
    if len(input_hooks) == 1 and isinstance(
        input_hooks[0], (DatasetInitializerHook, ReplicaIterator)
    ):
        return input_hooks[0].dataset
    return None


def warn_empty(consequence: str) -> None:
    tf.get_logger().warning(
        "The input was empty, so %s. The likely causes are a file pattern that matches nothing, "
        "or a filter or `drop_remainder` that leaves no batch.",
        consequence,
    )


def input_can_end() -> bool:
    """Whether the default graph has a source of input that can run out."""
    ops = v1.get_default_graph().get_operations()
    return any(op.type.startswith(_FINITE_SOURCES) for op in ops)
