"""Private names that tie strategies to clusters."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import collective_all_reduce_strategy
from tensorflow.python.eager import context

_FIRST_GROUP = 2**29  # Far from the group keys that strategies count up.


def is_collective(strategy: Any) -> bool:
    """Whether it is a MultiWorkerMirroredStrategy, whose three classes share no public base."""
    extended = getattr(strategy, "extended", None)
    return isinstance(extended, collective_all_reduce_strategy.CollectiveAllReduceExtended)


def has_eager_server() -> bool:
    """Whether such a strategy has started this task's server, as it does if created eagerly."""
    return context.context()._collective_ops_server_def is not None


def cluster_of(strategy: tf.distribute.Strategy) -> tf.train.ClusterSpec | None:
    """The cluster that a strategy found when it was created. Its resolver would look again."""
    return getattr(strategy.extended, "_cluster_spec", None)


def join_cluster(
    strategy: tf.distribute.Strategy, cluster: tf.train.ClusterSpec, job: str, index: int
) -> None:
    """Gives a cluster to a strategy that found none. Only the v1 classes can do so publicly."""
    with tf.Graph().as_default():
        strategy.extended._configure(None, cluster, job, index)


@contextlib.contextmanager
def gathering_any_length(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """Within this, the gathers that combine sparse gradients may change length between steps.

    TensorFlow holds each pair of a group key and an instance key to the first shape that it sees.
    Here each op gets a group of its own, and each length an instance. NCCL is left as it is,
    since a group there is costly.
    """

    def gather(launcher: Any, tensor: tf.Tensor, options: Any) -> tf.Tensor:
        options = launcher._options.merge(options)
        if tensor.shape.is_fully_defined() or options.implementation.value == "NCCL":
            return type(launcher)._all_gather(launcher, tensor, options)
        with tf.device(launcher._device):
            return tf.raw_ops.CollectiveGatherV2(
                input=tensor,
                group_size=launcher._group_size,
                group_key=_FIRST_GROUP + launcher._next_instance_key(),
                instance_key=tf.size(tensor),
                ordering_token=[],
                communication_hint=options.implementation.value,
                timeout_seconds=options.timeout_seconds or 0,
            )

    launchers = strategy.extended._cross_device_ops._launchers
    for launcher in launchers:
        launcher._all_gather = functools.partial(gather, launcher)
    try:
        yield
    finally:
        for launcher in launchers:
            vars(launcher).pop("_all_gather", None)
