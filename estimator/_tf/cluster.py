"""Private names that tie strategies to clusters."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import collective_all_reduce_strategy
from tensorflow.python.eager import context

_FIRST_GROUP = 2**29  # Far from the group keys that strategies count up.


def is_collective(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether it is a MultiWorkerMirroredStrategy, whose three classes share no public base."""
    extended = getattr(strategy, "extended", None)
    return isinstance(extended, collective_all_reduce_strategy.CollectiveAllReduceExtended)


def has_eager_server() -> bool:
    """Whether a MultiWorkerMirroredStrategy, created eagerly, has started this task's server."""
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
def variable_length_gathers(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """Within this, the gathers that combine sparse gradients may change length between steps.

    TensorFlow fixes the shape for each pair of a group key and an instance key when it first runs.
    So each gather op gets its own group key here, and uses the length as its instance key. NCCL
    gathers are left alone, because creating an NCCL group is slow.
    """

    def gather(
        launcher: Any, tensor: tf.Tensor, options: tf.distribute.experimental.CommunicationOptions
    ) -> tf.Tensor:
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
