"""Private names that tie strategies to clusters."""

import tensorflow as tf
from tensorflow.python.distribute import collective_all_reduce_strategy
from tensorflow.python.eager import context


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
