"""The strategies of `tf.contrib.distribute`: TensorFlow's, with a number of GPUs as an argument."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

_Communication: TypeAlias = tf.distribute.experimental.CommunicationImplementation


class DistributeConfig(NamedTuple):
    """The `experimental_distribute` of a `RunConfig`.

    Args:
        train_distribute: The strategy for training.
        eval_distribute: The strategy for evaluation.
        remote_cluster: Must be None. Run the program on each task of the cluster instead.
    """

    train_distribute: tf.distribute.Strategy | None = None
    eval_distribute: tf.distribute.Strategy | None = None
    remote_cluster: Any = None


class MirroredStrategy(v1.distribute.MirroredStrategy):
    """Synchronous training on the devices of one machine.

    Args:
        devices: The devices. The default is every GPU, or else the CPU.
        num_gpus: Instead of `devices`, how many GPUs to use. 0 means the CPU.
        num_gpus_per_worker: Another name of `num_gpus`.
        cross_device_ops: How gradients are summed.
        auto_shard_dataset: Has no effect on one machine.
        cross_tower_ops: The older name of `cross_device_ops`.

    Raises:
        ValueError: If the devices, or the way to sum, are given twice.
    """

    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: tf.distribute.CrossDeviceOps | None = None,
        auto_shard_dataset: bool = False,
        cross_tower_ops: tf.distribute.CrossDeviceOps | None = None,
    ) -> None:
        if sum(choice is not None for choice in (devices, num_gpus, num_gpus_per_worker)) > 1:
            raise ValueError("Give only one of `devices`, `num_gpus` and `num_gpus_per_worker`.")
        if cross_device_ops and cross_tower_ops:
            raise ValueError("Give only one of `cross_device_ops` and `cross_tower_ops`.")
        count = num_gpus_per_worker if num_gpus is None else num_gpus
        if count is not None:
            devices = [f"/device:GPU:{index}" for index in range(count)] or ["/device:CPU:0"]
        super().__init__(devices, cross_device_ops or cross_tower_ops)


class CollectiveAllReduceStrategy(v1.distribute.experimental.MultiWorkerMirroredStrategy):
    """Synchronous training on the workers in `TF_CONFIG`.

    Args:
        num_gpus_per_worker: How many GPUs each uses. 0 means its CPU.
        communication: How gradients are exchanged.
    """

    def __init__(
        self, num_gpus_per_worker: int = 0, communication: _Communication = _Communication.AUTO
    ) -> None:
        super().__init__(communication, _cluster_with_gpus(num_gpus_per_worker))


class ParameterServerStrategy(v1.distribute.experimental.ParameterServerStrategy):
    """Asynchronous training on the workers and parameter servers in `TF_CONFIG`.

    Args:
        num_gpus_per_worker: How many GPUs each worker uses. 0 means its CPU.
    """

    def __init__(self, num_gpus_per_worker: int = 0) -> None:
        super().__init__(_cluster_with_gpus(num_gpus_per_worker))


def _cluster_with_gpus(count: int) -> tf.distribute.cluster_resolver.ClusterResolver:
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        cluster.cluster_spec(),
        task_type=cluster.task_type,
        task_id=cluster.task_id,
        num_accelerators={"GPU": count},
        rpc_layer=cluster.rpc_layer,
    )


def AllReduceCrossDeviceOps(
    all_reduce_alg: str = "nccl",
    num_packs: int = 1,
    agg_small_grads_max_bytes: int = 0,
    agg_small_grads_max_group: int = 10,
) -> tf.distribute.CrossDeviceOps:
    """Chooses how a `MirroredStrategy` sums gradients.

    Args:
        all_reduce_alg: `nccl` or `hierarchical_copy`.
        num_packs: How many tensors the gradients are packed into.
        agg_small_grads_max_bytes: Has no effect. It tuned the speed, and not the result.
        agg_small_grads_max_group: Has no effect either.

    Returns:
        A `NcclAllReduce` or a `HierarchicalCopyAllReduce`.
    """
    if all_reduce_alg == "nccl":
        return tf.distribute.NcclAllReduce(num_packs)
    return tf.distribute.HierarchicalCopyAllReduce(num_packs)
