"""Where a task's ops and sessions go."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .. import tf_config
from .._tf.cluster import (
    cluster_of,
    gathering_any_length,
    has_eager_server,
    is_collective,
    join_cluster,
)
from .._tf.session import PS_OPS
from ..config import RunConfig, TaskType
from ..loop.runner import Placement
from ..loop.team import Team
from .asynchronous import WorkerTeam
from .feeding import ReplicaFeed, StagedFeed
from .synchronous import Group, SynchronousTeam

_ON_PARAMETER_SERVERS = v1.distribute.experimental.ParameterServerStrategy

# By target. TensorFlow cannot stop a server, so these last as long as the process.
_servers: dict[str, tf.distribute.Server] = {}
_groups: dict[str, Group] = {}


def device_fn(config: RunConfig) -> Callable[[tf.Operation], str] | None:
    """The user's device function, or one that sends variables to the parameter servers."""
    if config.device_fn or not config.num_ps_replicas:
        return config.device_fn
    return v1.train.replica_device_setter(
        config.num_ps_replicas,
        worker_device=f"/job:{config.task_type}/task:{config.task_id}",
        cluster=config.cluster_spec,
        ps_ops=list(PS_OPS),
    )


def session_config_for(
    base: v1.ConfigProto, strategy: tf.distribute.Strategy | None
) -> v1.ConfigProto:
    """`base`, with what the strategy needs. A session has one CPU device by default."""
    if strategy is None:
        return base
    config = strategy.update_config_proto(copy.deepcopy(base))
    devices = (*strategy.extended.worker_devices, *strategy.extended.parameter_devices)
    specs = map(tf.DeviceSpec.from_string, devices)
    cpus = 1 + max((s.device_index or 0 for s in specs if s.device_type == "CPU"), default=0)
    if (given := config.device_count.get("CPU", 1)) < cpus:
        if "CPU" in config.device_count:
            tf.get_logger().warning(
                "RunConfig's `session_config` has %d CPU device(s), and the strategy uses %d. "
                "The strategy decides.",
                given,
                cpus,
            )
        config.device_count["CPU"] = cpus
    return config


def is_synchronous(config: RunConfig) -> bool:
    """Whether several workers train, each step together."""
    return is_collective(config.train_distribute) and config.num_worker_replicas > 1


def is_asynchronous(config: RunConfig) -> bool:
    """Whether other tasks depend on the chief's session without stepping with it."""
    has_others = config.num_ps_replicas or config.num_worker_replicas > 1
    return bool(has_others) and not is_collective(config.train_distribute)


def check_cluster(config: RunConfig) -> None:
    """Raises unless this task's way of training fits its cluster."""
    strategy = config.train_distribute
    if strategy and is_asynchronous(config) and not isinstance(strategy, _ON_PARAMETER_SERVERS):
        raise ValueError(
            f"{type(strategy).__name__} trains on one machine, but TF_CONFIG has the cluster "
            f'{config._jobs}. Use MultiWorkerMirroredStrategy, or with a "ps" job '
            "tf.compat.v1.distribute.experimental.ParameterServerStrategy or no strategy."
        )
    shares = strategy or config.num_ps_replicas or config.device_fn
    isolated = config.task_type == TaskType.WORKER and config.session_config.device_filters
    if isolated and not (shares or config.is_chief):
        raise ValueError(
            'This worker has no way to share variables with the chief. Add a "ps" job to `cluster` '
            "in TF_CONFIG, or set `train_distribute` to a MultiWorkerMirroredStrategy."
        )


@contextlib.contextmanager
def training_team(config: RunConfig, base: v1.ConfigProto, model_dir: str) -> Iterator[Team]:
    """This task's place in training."""
    check_cluster(config)
    where = _placement(config, base, config.train_distribute, config.master, trains=True)
    if is_synchronous(config):
        with _synchronously(config, where) as team, gathering_any_length(config.train_distribute):
            yield team
        return
    writes_summaries = config.is_chief
    if {TaskType.MASTER, TaskType.WORKER} <= set(config.cluster_spec.jobs):
        # A master also evaluates, which would leave gaps in its summaries.
        writes_summaries = (config.task_type, config.task_id) == (TaskType.WORKER, 0)
    role = (config.is_chief, writes_summaries, _rank(config), config.num_worker_replicas)
    if config.is_chief:
        yield Team(where, *role)
    else:
        where = dataclasses.replace(where, is_chief=False)
        yield WorkerTeam(where, *role, config=config.replace(model_dir=model_dir))


def evaluation_strategy(config: RunConfig) -> tf.distribute.Strategy | None:
    """Evaluation keeps off the parameter servers, where it would overwrite the weights."""
    strategy = config.eval_distribute
    return None if isinstance(strategy, _ON_PARAMETER_SERVERS) and config._jobs else strategy


def evaluation_shard(config: RunConfig) -> tuple[int, int]:
    """This task's place among those that share an evaluation, and their number."""
    shared = is_collective(config.eval_distribute) and config.num_worker_replicas > 1
    return (_rank(config), config.num_worker_replicas) if shared else (0, 1)


@contextlib.contextmanager
def evaluation_team(config: RunConfig, base: v1.ConfigProto) -> Iterator[Team]:
    """This task's place in an evaluation."""
    strategy = evaluation_strategy(config)
    where = _placement(config, base, strategy, config.evaluation_master, trains=False)
    if evaluation_shard(config)[1] > 1:
        with _synchronously(config, where) as team:
            yield team
    else:
        yield Team(where)


def feed_for(team: Team, dataset: Any, replicas: int) -> ReplicaFeed | StagedFeed:
    if not isinstance(team, SynchronousTeam):
        return ReplicaFeed(dataset, replicas)
    team.feed = StagedFeed(dataset, replicas)
    return team.feed


def start_server(config: RunConfig) -> str:
    """Returns the target of this task's server, which it starts if this process has none yet."""
    job, index, jobs = config.task_type, config.task_id, config._jobs
    for name, addresses in jobs.items():
        for address in addresses:
            tf_config.endpoint(name, address)
    target = f"grpc://{jobs[job][index]}"
    if target not in _servers and not has_eager_server():
        # Sessions wait for every task that they can see, and the evaluator need not have a server.
        evaluates = job == TaskType.EVALUATOR
        peers = {name: jobs[name] for name in jobs if (name == TaskType.EVALUATOR) == evaluates}
        settings = config.session_config
        for strategy in filter(is_collective, (config.eval_distribute, config.train_distribute)):
            settings = session_config_for(settings, _joined(strategy, config))
        try:
            _servers[target] = tf.distribute.Server(peers, job, index, config.protocol, settings)
        except tf.errors.UnknownError as error:
            message = (
                f"{job}:{index} cannot listen at {jobs[job][index]}, probably because the port is "
                "in use. End the process that has it, or give this task another in TF_CONFIG."
            )
            raise tf.errors.UnknownError(None, None, message) from error
    return target


def _placement(
    config: RunConfig, base: v1.ConfigProto, strategy: Any, master: str, *, trains: bool
) -> Placement:
    settings = session_config_for(base, strategy and _joined(strategy, config))
    devices = strategy.extended.worker_devices if strategy else [""]
    if tf.DeviceSpec.from_string(devices[0]).job not in (None, "localhost") and config._jobs:
        master = start_server(config)  # Only there do the devices have these names.
        if not isinstance(strategy, _ON_PARAMETER_SERVERS):
            settings.device_filters[:] = [f"/job:{config.task_type}/task:{config.task_id}"]
            settings.isolate_session_state = True
    elif strategy and trains and config._jobs:
        master = ""
    return Placement(settings, master, max_wait_secs=config.session_creation_timeout_secs)


def _joined(strategy: tf.distribute.Strategy, config: RunConfig) -> tf.distribute.Strategy:
    """`strategy`, once it has the same cluster as `config`, if it is of a kind that takes one."""
    if is_collective(strategy) or isinstance(strategy, _ON_PARAMETER_SERVERS):
        if not (found := cluster_of(strategy)):
            if config.cluster_spec:
                join_cluster(strategy, config.cluster_spec, config.task_type, config.task_id)
        elif tf_config.trainers(found) != tf_config.trainers(tf.train.ClusterSpec(config._jobs)):
            raise ValueError(
                f"The strategy has the cluster {found.as_dict()}, but the RunConfig has "
                f"{config._jobs}. Set TF_CONFIG before creating either."
            )
    return strategy


@contextlib.contextmanager
def _synchronously(config: RunConfig, where: Placement) -> Iterator[SynchronousTeam]:
    if where.master not in _groups:
        _groups[where.master] = Group(config, where)
    group, chief = _groups[where.master], config.is_chief
    with group.call(config):
        yield SynchronousTeam(
            where, chief, chief, _rank(config), config.num_worker_replicas, group=group
        )


def _rank(config: RunConfig) -> int:
    tasks = tf_config.trainers(config.cluster_spec)
    task = (config.task_type, config.task_id)
    return tasks.index(task) if task in tasks else 0
