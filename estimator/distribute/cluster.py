"""What a `RunConfig` implies about its cluster: how it trains, and which task reads which data."""

from typing import NamedTuple

import tensorflow as tf
from tensorflow.compat import v1

from .. import tf_config
from .._tf.cluster import is_collective
from ..config import RunConfig, TaskType, whole_cluster


class Shard(NamedTuple):
    """A task's place among the tasks that share an input."""

    worker_index: int
    num_workers: int


def uses_parameter_servers(strategy: tf.distribute.Strategy | None) -> bool:
    return isinstance(strategy, v1.distribute.experimental.ParameterServerStrategy)


def spans_workers(strategy: tf.distribute.Strategy | None, config: RunConfig) -> bool:
    """Whether several workers take each step of `strategy` together."""
    return is_collective(strategy) and config.num_worker_replicas > 1


def is_synchronous(config: RunConfig) -> bool:
    """Whether several workers take each training step together."""
    return spans_workers(config.train_distribute, config)


def is_asynchronous(config: RunConfig) -> bool:
    """Whether other tasks use the variables that the chief creates, without stepping with it."""
    has_others = config.num_ps_replicas or config.num_worker_replicas > 1
    return bool(has_others) and not is_collective(config.train_distribute)


def check_cluster(config: RunConfig) -> None:
    """Raises a ValueError unless this task's way of training fits its cluster."""
    strategy = config.train_distribute
    if strategy and is_asynchronous(config) and not uses_parameter_servers(strategy):
        raise ValueError(
            f"{type(strategy).__name__} trains on one machine, but TF_CONFIG has the cluster "
            f'{whole_cluster(config).as_dict()}. Use MultiWorkerMirroredStrategy, or with a "ps" '
            "job tf.compat.v1.distribute.experimental.ParameterServerStrategy or no strategy."
        )
    shares_variables = strategy or config.num_ps_replicas or config.device_fn
    isolated = config.task_type == TaskType.WORKER and config.session_config.device_filters
    if isolated and not (shares_variables or config.is_chief):
        raise ValueError(
            'This worker has no way to share variables with the chief. Add a "ps" job to `cluster` '
            "in TF_CONFIG, or set `train_distribute` to a MultiWorkerMirroredStrategy."
        )


def training_shard(config: RunConfig) -> Shard:
    """This task's part of the training input. The chief has the index 0."""
    tasks = tf_config.trainers(whole_cluster(config))
    index = 0
    if config.task_type == TaskType.WORKER and tasks:
        # A sparse job leaves other workers out, so count by the task's index, not by its place.
        index = config.task_id + sum(job != TaskType.WORKER for job, _ in tasks)
    return Shard(index, max(config.num_worker_replicas, index + 1))


def evaluation_shard(config: RunConfig) -> Shard:
    """This task's part of the evaluation input: all of it, unless the strategy spans workers."""
    return training_shard(config) if spans_workers(config.eval_distribute, config) else Shard(0, 1)


def evaluation_strategy(config: RunConfig) -> tf.distribute.Strategy | None:
    """`eval_distribute`, unless it would restore the checkpoint over the weights being trained."""
    strategy = config.eval_distribute
    return None if uses_parameter_servers(strategy) and whole_cluster(config) else strategy


def prediction_master(config: RunConfig) -> str:
    """The session target for predictions.

    A task of a cluster predicts in its own process, because a session on its server would wait for
    tasks that have exited. A session that describes its own cluster has no such server.
    """
    has_own_cluster = config.session_config.HasField("cluster_def")
    return "" if whole_cluster(config) and not has_own_cluster else config.master
