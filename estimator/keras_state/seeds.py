"""The random seeds of Keras 3 in a graph."""

import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf

from . import layers
from .build import GraphBuild, current_build

# The distance between the replicas' seeds. It is large so that they do not meet the small seeds
# that a program gives to other layers.
_REPLICA_STRIDE = 1_000_003


def next_seed(build: GraphBuild, original: Callable, *args: Any, **kwargs: Any) -> tf.Tensor:
    """Returns a seed that advances its generator when used, and that differs between replicas."""
    with tf.name_scope("next_seed"):
        seed = layers.call(build, original, *args, **kwargs)
        replica = tf.distribute.get_replica_context()
        if replica and replica.num_replicas_in_sync > 1 and tf.is_tensor(seed):
            index = tf.cast(replica.replica_id_in_sync_group, seed.dtype)
            seed += index * tf.constant([_REPLICA_STRIDE, 0], seed.dtype)
    return seed


class GraphSeededRandom:
    """Stands in for the `random` module where Keras 3 picks a seed that the program left open.

    In a graph that has a seed, the n-th pick depends only on that seed and on n.
    """

    def __init__(self, original: ModuleType) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Callable:
        build = current_build()
        if build is None or build.graph.seed is None:
            return getattr(self._original, name)
        thread = build.thread
        thread.seeds_drawn += 1
        generator = random.Random(f"{build.graph.seed} {thread.stage} {thread.seeds_drawn}")
        return getattr(generator, name)
