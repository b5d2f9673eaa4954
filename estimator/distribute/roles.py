"""Decides this task's part in a call of `train` or `evaluate`, and where its session runs."""

import contextlib
import dataclasses
from collections.abc import Iterator

import tensorflow as tf

from .._tf.collectives import collectives_for_sessions
from .._tf.saving import support_distributed_variables_in_dicts
from ..config import RunConfig, TaskType, whole_cluster
from ..loop.role import WorkerRole
from ..loop.session import SessionTarget
from . import cluster
from .asynchronous.role import ParameterServerClientRole
from .asynchronous.worker import AsynchronousWorkerRole
from .placement import apply_gpu_options, session_config_for
from .servers import give_cluster_to, start_server
from .synchronous.group import worker_group
from .synchronous.role import SynchronousRole


@contextlib.contextmanager
def training_in_cluster(config: RunConfig) -> Iterator[None]:
    """Spans a call of `train`, from before its graph is built.

    Among synchronous workers, an error within this ends the other workers too, and the loss of
    another worker ends this process. For any other task, this only checks the cluster.
    """
    cluster.check_cluster(config)
    strategy = config.train_distribute
    _prepare_devices(strategy, config)
    with collectives_for_sessions(strategy), contextlib.ExitStack() as stack:
        if cluster.is_synchronous(config):
            stack.enter_context(worker_group(config, _training_target(config)).watching(config))
        yield


@contextlib.contextmanager
def evaluating_in_cluster(config: RunConfig) -> Iterator[None]:
    """Spans a call of `evaluate`, as `training_in_cluster` spans one of `train`."""
    strategy = cluster.evaluation_strategy(config)
    _prepare_devices(strategy, config)
    with collectives_for_sessions(strategy), contextlib.ExitStack() as stack:
        if cluster.spans_workers(strategy, config):
            stack.enter_context(worker_group(config, _evaluation_target(config)).watching(config))
        yield


def training_role(config: RunConfig) -> WorkerRole:
    """This task's part in training."""
    target, is_chief = _training_target(config), config.is_chief
    shard, writes_summaries = cluster.training_shard(config), writes_training_summaries(config)
    if cluster.is_synchronous(config):
        group = worker_group(config, target)
        return SynchronousRole(target, is_chief, writes_summaries, *shard, group=group)
    if is_chief:
        role = ParameterServerClientRole if cluster.is_asynchronous(config) else WorkerRole
        return role(target, True, writes_summaries, *shard)
    target = dataclasses.replace(target, is_chief=False)
    return AsynchronousWorkerRole(target, False, writes_summaries, *shard, config=config)


def writes_training_summaries(config: RunConfig) -> bool:
    """Whether this is the one task that writes the summaries of training."""
    jobs = whole_cluster(config).jobs
    if TaskType.MASTER in jobs and TaskType.WORKER in jobs and not cluster.is_synchronous(config):
        # A master pauses training to evaluate, which would leave gaps in its summaries.
        return (config.task_type, config.task_id) == (TaskType.WORKER, 0)
    return config.is_chief


def evaluation_role(config: RunConfig) -> WorkerRole:
    """This task's part in an evaluation. If workers share one, the chief writes its summaries."""
    shard = cluster.evaluation_shard(config)
    writes_summaries = config.is_chief or shard.num_workers == 1
    return WorkerRole(_evaluation_target(config), False, writes_summaries, *shard)


def _prepare_devices(strategy: tf.distribute.Strategy | None, config: RunConfig) -> None:
    """Does what must be done before a graph is built, under `strategy` if there is one."""
    apply_gpu_options(config)
    if strategy:
        give_cluster_to(strategy, config)
        support_distributed_variables_in_dicts()


def _training_target(config: RunConfig) -> SessionTarget:
    strategy = config.train_distribute
    # A strategy whose devices are all local needs no server, even if the task is in a cluster.
    master = "" if strategy and whole_cluster(config) else config.master
    return _session_target(config, strategy, master)


def _evaluation_target(config: RunConfig) -> SessionTarget:
    return _session_target(config, cluster.evaluation_strategy(config), config.evaluation_master)


def _session_target(
    config: RunConfig, strategy: tf.distribute.Strategy | None, master: str
) -> SessionTarget:
    """The session runs at `master`, unless the strategy's devices exist only on a task's server."""
    session_config = session_config_for(config.session_config, strategy)
    if strategy and whole_cluster(config) and _names_jobs(strategy):
        master = start_server(config)
        if not cluster.uses_parameter_servers(strategy):
            session_config.device_filters[:] = [f"/job:{config.task_type}/task:{config.task_id}"]
            session_config.isolate_session_state = True
    return SessionTarget(session_config, master, max_wait_secs=config.session_creation_timeout_secs)


def _names_jobs(strategy: tf.distribute.Strategy) -> bool:
    """Whether the names of the strategy's devices are those of a job in a cluster."""
    device = tf.DeviceSpec.from_string(strategy.extended.worker_devices[0])
    return device.job not in (None, "localhost")
