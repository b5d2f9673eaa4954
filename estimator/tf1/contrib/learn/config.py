"""`tf.contrib.learn.RunConfig`."""

from tensorflow.compat import v1

from .... import config, tf_config


class RunConfig(config.RunConfig):
    """A `tf.estimator.RunConfig` with older arguments.

    `TF_CONFIG` may describe a cluster without a chief or master. Worker 0 is then the chief.

    Args:
        master: The address of the session's server. By default, `TF_CONFIG` gives it.
        num_cores: The number of threads in `tf_config`. 0 lets TensorFlow choose.
        log_device_placement: Whether `tf_config` logs where ops run.
        gpu_memory_fraction: The share of each GPU's memory in `tf_config`.
        tf_random_seed: As for `tf.estimator.RunConfig`.
        save_summary_steps: As for `tf.estimator.RunConfig`.
        save_checkpoints_secs: Seconds between checkpoints. 0 means 600, unless steps are given.
        save_checkpoints_steps: Steps between checkpoints.
        keep_checkpoint_max: As for `tf.estimator.RunConfig`.
        keep_checkpoint_every_n_hours: As for `tf.estimator.RunConfig`.
        log_step_count_steps: As for `tf.estimator.RunConfig`.
        protocol: As for `tf.estimator.RunConfig`.
        evaluation_master: The address of the server that evaluates.
        model_dir: As for `tf.estimator.RunConfig`.
        session_config: As for `tf.estimator.RunConfig`.
        session_creation_timeout_secs: As for `tf.estimator.RunConfig`.

    Attributes:
        tf_config: The `ConfigProto` of `tf.contrib.learn.Estimator`, if `session_config` is None.
        environment: The entry of that name in `TF_CONFIG`. The default is `local`.
    """

    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_secs: float | None = 0,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: str | None = None,
        session_config: v1.ConfigProto | None = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs == 0:
            save_checkpoints_secs = 600 if save_checkpoints_steps is None else None
        super().__init__(
            model_dir,
            tf_random_seed,
            save_summary_steps,
            save_checkpoints_steps,
            save_checkpoints_secs,
            session_config,
            keep_checkpoint_max,
            keep_checkpoint_every_n_hours,
            log_step_count_steps,
            protocol=protocol,
            session_creation_timeout_secs=session_creation_timeout_secs,
        )
        if master is not None:
            self._master = master
        self._evaluation_master = evaluation_master
        self.tf_config = v1.ConfigProto(
            log_device_placement=log_device_placement,
            intra_op_parallelism_threads=num_cores,
            inter_op_parallelism_threads=num_cores,
            gpu_options=v1.GPUOptions(per_process_gpu_memory_fraction=gpu_memory_fraction),
        )

    def _read_tf_config(self) -> None:
        content = tf_config.load()
        self.environment = content.get("environment", "local")
        self._model_dir = self.model_dir or content.get("model_dir")
        self._service = content.get("service")
        for name, value in vars(tf_config.parse_task(content, needs_chief=False)).items():
            setattr(self, f"_{name}", value)
        if not content.get("cluster"):
            self._task_type, self._num_worker_replicas = content.get("task", {}).get("type"), 0
