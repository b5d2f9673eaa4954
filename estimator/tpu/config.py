"""The settings of a `TPUEstimator`."""

import collections
import copy
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from .. import config, tf_config

ClusterResolver: TypeAlias = tf.distribute.cluster_resolver.ClusterResolver

_CORES_PER_REPLICA = (1, 2, 4, 8, 16, 32, 64, 128)
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600}

NO_TPUS = (
    "Running on TPUs is not supported. Pass `use_tpu=False` to TPUEstimator, and the same model "
    "runs on a CPU or GPU."
)
NO_EMBEDDINGS = (
    "TPU embeddings are not supported. Use tf.feature_column.embedding_column or "
    "tf.nn.embedding_lookup in the model_fn, and leave embedding_config_spec as None."
)


class InputPipelineConfig:
    """The ways to share input among TPU hosts. On a CPU or GPU they are all the same."""

    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5


def loop_length(iterations_per_loop: int | str) -> tuple[int | None, int | None]:
    """Returns `(steps, None)` for a value such as 100, and `(None, seconds)` for one like "2m"."""
    match = re.fullmatch(r"([1-9]\d*)([smh]?)", str(iterations_per_loop))
    if not match:
        raise ValueError(
            "`iterations_per_loop` must be a positive number of steps, or a time such as '30s', "
            f"'5m' or '1h'. Received: {iterations_per_loop!r}"
        )
    amount, unit = int(match[1]), match[2]
    return (None, amount * _SECONDS_PER_UNIT[unit]) if unit else (amount, None)


class TPUConfig(
    collections.namedtuple(
        "TPUConfig",
        "iterations_per_loop num_shards num_cores_per_replica per_host_input_for_training "
        "tpu_job_name initial_infeed_sleep_secs input_partition_dims "
        "eval_training_input_configuration experimental_host_call_every_n_steps "
        "experimental_allow_per_host_v2_parallel_get_next experimental_feed_hook",
    )
):
    """How a model would be laid out on TPUs.

    The values are checked and kept for the program to read. On a CPU or GPU, only
    `iterations_per_loop` has an effect.

    Args:
        iterations_per_loop: The steps that a TPU would take in one `session.run`, or a time such as
            `"30s"`, `"5m"` or `"1h"`. Training logs its speed at that interval, or every
            `log_step_count_steps / iterations_per_loop` steps.
        num_shards: The number of model replicas.
        num_cores_per_replica: The cores that one replica spans: a power of 2, up to 128.
        per_host_input_for_training: An `InputPipelineConfig`. True stands for `PER_HOST_V1`, and
            False for `PER_SHARD_V1`.
        tpu_job_name: The job that has the TPUs. By default, it is read from `TF_CONFIG`.
        initial_infeed_sleep_secs: How long to wait before feeding the first batch.
        input_partition_dims: How to split the features, and optionally the labels, over the cores
            of a replica. It needs `num_cores_per_replica` and `PER_HOST_V2`.
        eval_training_input_configuration: `InputPipelineConfig.PER_HOST_V1` or `SLICED`.
        experimental_host_call_every_n_steps: How often a TPU would run the `host_call`.
        experimental_allow_per_host_v2_parallel_get_next: Whether a host may read the batches of
            its replicas in parallel.
        experimental_feed_hook: A hook class that would feed the TPUs.

    Raises:
        TypeError: `num_shards` or `initial_infeed_sleep_secs` is not an integer.
        ValueError: A value is outside the range described above.

    Example:
        tpu = tf.compat.v1.estimator.tpu
        config = tpu.RunConfig(tpu.TPUConfig(iterations_per_loop=1000), model_dir="model")
    """

    def __new__(
        cls,
        iterations_per_loop: int | str = 2,
        num_shards: int | None = None,
        num_cores_per_replica: int | None = None,
        per_host_input_for_training: bool | int = True,
        tpu_job_name: str | None = None,
        initial_infeed_sleep_secs: int | None = None,
        input_partition_dims: Sequence[Sequence[int] | dict | None] | None = None,
        eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1,
        experimental_host_call_every_n_steps: int = 1,
        experimental_allow_per_host_v2_parallel_get_next: bool = False,
        experimental_feed_hook: type[tf.compat.v1.train.SessionRunHook] | None = None,
    ) -> "TPUConfig":
        values = {name: value for name, value in locals().items() if name in cls._fields}
        if isinstance(per_host_input_for_training, bool):
            values["per_host_input_for_training"] = (
                InputPipelineConfig.PER_HOST_V1
                if per_host_input_for_training
                else InputPipelineConfig.PER_SHARD_V1
            )
        if not tpu_job_name:
            service = tf_config.load().get("service") or {}
            values["tpu_job_name"] = service.get("tpu_worker_job_name")
        self = super().__new__(cls, **values)
        self._check()
        return self

    def _check(self) -> None:
        loop_length(self.iterations_per_loop)
        if self.num_shards is not None:
            check_positive_integer(self.num_shards, "num_shards")
        if self.initial_infeed_sleep_secs:
            check_positive_integer(self.initial_infeed_sleep_secs, "initial_infeed_sleep_secs")
        for name, choices in {
            "num_cores_per_replica": (None, *_CORES_PER_REPLICA),
            "eval_training_input_configuration": (
                InputPipelineConfig.PER_HOST_V1,
                InputPipelineConfig.SLICED,
            ),
        }.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"`{name}` must be one of {choices}. Received: {value!r}")
        if self.input_partition_dims is not None and not (
            len(self.input_partition_dims) in (1, 2)
            and self.per_host_input_for_training == InputPipelineConfig.PER_HOST_V2
            and self.num_cores_per_replica
        ):
            raise ValueError(
                "`input_partition_dims` needs an entry for the features and at most one for the "
                "labels, `num_cores_per_replica`, and `per_host_input_for_training` set to "
                f"InputPipelineConfig.PER_HOST_V2. Received: {self}"
            )


def check_positive_integer(value: object, name: str) -> None:
    """Raises `TypeError` or `ValueError` unless the argument `name` is an integer above 0."""
    message = f"`{name}` must be a positive integer. Received: {value!r}"
    if not isinstance(value, numbers.Integral):
        raise TypeError(message)
    if int(value) < 1:
        raise ValueError(message)


class RunConfig(config.RunConfig):
    """The `RunConfig` that a `TPUEstimator` takes.

    Args:
        tpu_config: A `TPUConfig`.
        evaluation_master: The session target for evaluation; by default, that for training.
        master: The session target for training.
        cluster: A `ClusterResolver`, in place of `master`.
        **kwargs: Any argument of `tf.estimator.RunConfig`.

    Raises:
        TypeError: `tpu_config` is not a `TPUConfig`.
        ValueError: `cluster` is given with `master`, or with a `session_config` that describes a
            cluster, or one of `kwargs` is invalid.

    Example:
        tpu = tf.compat.v1.estimator.tpu
        config = tpu.RunConfig(model_dir="model", save_checkpoints_steps=1000)
    """

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: ClusterResolver | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._tpu_config = _tpu_config_or_default(tpu_config)
        self._cluster = cluster
        self._session_config = kwargs.get("session_config")  # Drops the default device filters.
        if cluster is not None:
            if master is not None:
                raise ValueError(f"Give `master` or `cluster`. Received both: {master}, {cluster}")
            master = cluster.master()
            self._use_cluster(cluster.cluster_spec())
        if master is not None:
            self._master = master
        if evaluation_master is not None:
            self._evaluation_master = evaluation_master
        elif not self.evaluation_master and self.task_type != config.TaskType.EVALUATOR:
            self._evaluation_master = self.master

    @property
    def tpu_config(self) -> TPUConfig:
        """The `TPUConfig`."""
        return self._tpu_config

    @property
    def cluster(self) -> ClusterResolver | None:
        """The `ClusterResolver` that was given, or None."""
        return self._cluster

    def replace(self, **kwargs: Any) -> "RunConfig":
        """Returns a copy with some settings changed.

        Args:
            **kwargs: `tpu_config`, or any setting that `tf.estimator.RunConfig.replace` takes.

        Returns:
            A new `tpu.RunConfig`.

        Raises:
            TypeError: `tpu_config` is not a `TPUConfig`.
            ValueError: A setting cannot be replaced, or its new value is invalid.
        """
        tpu_config = _tpu_config_or_default(kwargs.pop("tpu_config", self.tpu_config))
        changed: Any = super().replace(**kwargs)
        changed._tpu_config = tpu_config
        return changed

    def _use_cluster(self, cluster_spec: tf.train.ClusterSpec | None) -> None:
        session = copy.deepcopy(self.session_config) or tf.compat.v1.ConfigProto(
            allow_soft_placement=True, isolate_session_state=True
        )
        if session.HasField("cluster_def"):
            raise ValueError(
                "Both `cluster` and `session_config.cluster_def` describe the cluster. Give one."
            )
        if cluster_spec:
            session.cluster_def.CopyFrom(cluster_spec.as_cluster_def())
        self._cluster_spec = cluster_spec
        self._session_config = session


def _tpu_config_or_default(tpu_config: TPUConfig | None) -> TPUConfig:
    if not isinstance(tpu_config, TPUConfig | None):
        raise TypeError(
            f"`tpu_config`, the first argument, must be a tpu.TPUConfig. Received: {tpu_config!r}"
        )
    return tpu_config or TPUConfig()


class EmbeddingConfigSpec(
    collections.namedtuple(
        "EmbeddingConfigSpec",
        "feature_columns tensor_core_feature_columns optimization_parameters clipping_limit "
        "pipeline_execution_with_tensor_core experimental_gradient_multiplier_fn "
        "feature_to_config_dict table_to_config_dict partition_strategy profile_data_directory",
    )
):
    """Describes TPU embeddings, which are not supported. No argument is used.

    Args:
        feature_columns: The embedding columns.
        optimization_parameters: The optimizer of the embeddings.
        clipping_limit: The limit of their absolute values.
        pipeline_execution_with_tensor_core: Whether lookups overlap with the rest of a step.
        experimental_gradient_multiplier_fn: Scales their gradients, given the global step.
        feature_to_config_dict: The table of each feature.
        table_to_config_dict: The shape and initializer of each table.
        partition_strategy: How ids are assigned to the parts of a table.
        profile_data_directory: Where statistics of the lookups are kept.

    Raises:
        NotImplementedError: Always. The message says what to use on a CPU or GPU.
    """

    def __new__(
        cls,
        feature_columns: Sequence[object] | None = None,
        optimization_parameters: object = None,
        clipping_limit: float | None = None,
        pipeline_execution_with_tensor_core: bool = False,
        experimental_gradient_multiplier_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        feature_to_config_dict: dict[str, object] | None = None,
        table_to_config_dict: dict[str, object] | None = None,
        partition_strategy: str = "div",
        profile_data_directory: str | None = None,
    ) -> "EmbeddingConfigSpec":
        raise NotImplementedError(NO_EMBEDDINGS)
