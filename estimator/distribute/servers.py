"""Connects a task to its cluster: starts its server, and tells its strategies about the others."""

import socket

import tensorflow as tf

from .. import tf_config
from .._tf.cluster import cluster_of, has_eager_server, is_collective, join_cluster
from ..config import RunConfig, TaskType, whole_cluster
from .cluster import uses_parameter_servers
from .placement import session_config_for

# By session target. TensorFlow cannot stop a server, so these last as long as the process.
_servers: dict[str, tf.distribute.Server] = {}


def start_server(config: RunConfig) -> str:
    """Returns the target of this task's server, which it starts if this process has none yet."""
    cluster, job, index = whole_cluster(config), config.task_type, config.task_id
    for name in cluster.jobs:
        for address in filter(None, cluster.job_tasks(name)):
            tf_config.endpoint(name, address)  # Raises unless the address is well formed.
    address = cluster.task_address(job, index)
    target = f"grpc://{address}"
    if target in _servers or has_eager_server():
        return target
    # With this setting, a launcher such as tf-yarn says that it starts the servers by itself.
    if tf_config.load().get("environment") == "google" and is_listening(job, address):
        return target

    # A session waits for every task that its server knows of, and the evaluator need not have a
    # server. So the evaluator and the other tasks are kept unaware of each other.
    peers = {
        name: tasks
        for name, tasks in cluster.as_dict().items()
        if (name == TaskType.EVALUATOR) == (job == TaskType.EVALUATOR)
    }
    server_config = config.session_config
    for strategy in filter(is_collective, (config.eval_distribute, config.train_distribute)):
        give_cluster_to(strategy, config)
        server_config = session_config_for(server_config, strategy)
    try:
        _servers[target] = tf.distribute.Server(peers, job, index, config.protocol, server_config)
    except tf.errors.UnknownError as error:
        message = (
            f"{job}:{index} cannot listen at {address}, probably because the port is in use. End "
            "the process that has it, or give this task another in TF_CONFIG."
        )
        raise tf.errors.UnknownError(None, None, message) from error
    return target


def is_listening(job: str, address: str) -> bool:
    """Whether something accepts connections at the address of a task of `job`."""
    try:
        socket.create_connection(tf_config.endpoint(job, address), timeout=5).close()
    except OSError:
        return False
    return True


def give_cluster_to(strategy: tf.distribute.Strategy | None, config: RunConfig) -> None:
    """Gives a multi-machine strategy the cluster of `config`, or checks that it has that one."""
    if not (is_collective(strategy) or uses_parameter_servers(strategy)):
        return
    if not (own_cluster := cluster_of(strategy)):
        if config.cluster_spec:
            join_cluster(strategy, whole_cluster(config), config.task_type, config.task_id)
    elif tf_config.trainers(own_cluster) != tf_config.trainers(whole_cluster(config)):
        raise ValueError(
            f"The strategy has the cluster {own_cluster.as_dict()}, but the RunConfig has "
            f"{whole_cluster(config).as_dict()}. Set TF_CONFIG before creating either."
        )
