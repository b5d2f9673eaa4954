"""Places ops on devices, and gives a session the devices that its strategy needs."""

import copy
from collections.abc import Callable

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import PS_OPS
from ..config import RunConfig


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


def apply_gpu_options(config: RunConfig) -> None:
    """Sets up this process's GPUs by the config's `gpu_options`. Call it before building a graph.

    TensorFlow sets up each GPU's memory once. Building a graph starts the eager runtime, which
    would do that first, with options of its own. A task with a server has done it by starting that.
    """
    if config.session_config.HasField("gpu_options") and not config.master:
        v1.Session(graph=tf.Graph(), config=config.session_config).close()


def session_config_for(
    base: v1.ConfigProto, strategy: tf.distribute.Strategy | None
) -> v1.ConfigProto:
    """`base`, with what the strategy needs. A session has only one CPU device by default."""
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
