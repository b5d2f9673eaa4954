"""`RunConfig`: how and where an Estimator runs."""

import copy
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf
from typing_extensions import Self

from . import tf_config
from .calling import fn_args
from .paths import PathLike, as_text
from .tf_config import TaskType

__all__ = ["RunConfig", "TaskType", "default_session_config", "whole_cluster"]

ConfigProto: TypeAlias = tf.compat.v1.ConfigProto

# The default of the two checkpoint intervals, for which None means "save no checkpoints".
_UNSET: Any = object()

_EAGER_STRATEGIES = (
    tf.compat.v2.distribute.experimental.ParameterServerStrategy,
    tf.compat.v2.distribute.TPUStrategy,
    tf.compat.v2.distribute.experimental.TPUStrategy,
    tf.compat.v1.distribute.experimental.TPUStrategy,
)


class _Rule(NamedTuple):
    """What the value of a setting must be, in words and as a test. None is always allowed."""

    expected: str
    accepts: Callable[[Any], bool]


_ANYTHING = _Rule("anything", lambda value: True)
_FLAG = _Rule("True or False", lambda value: isinstance(value, bool))
_INTEGER = _Rule("an integer", lambda value: isinstance(value, numbers.Integral))
_POSITIVE = _Rule("above 0", lambda n: isinstance(n, numbers.Real) and float(n) > 0)
_NOT_NEGATIVE = _Rule("0 or more", lambda n: isinstance(n, numbers.Real) and float(n) >= 0)
_AT_LEAST_TWO = _Rule("2 or more", lambda n: isinstance(n, int | float) and n >= 2)
_POSITIVE_INTEGER = _Rule(
    "a whole number, 1 or more",
    lambda n: isinstance(n, numbers.Integral) and not isinstance(n, bool) and int(n) >= 1,
)
_PATH = _Rule("a path that is not empty", bool)
_CONFIG_PROTO = _Rule(
    "a tf.compat.v1.ConfigProto", lambda proto: isinstance(proto, tf.compat.v1.ConfigProto)
)
_PROTOCOL = _Rule("'grpc' or 'grpc+verbs'", lambda name: name in ("grpc", "grpc+verbs"))
_DEVICE_FN = _Rule(
    "a function whose one argument is named `op`",
    lambda fn: callable(fn) and set(fn_args(fn)) == {"op"},
)
_STRATEGY = _Rule(
    "a strategy that works with sessions, which TPUStrategy and the v2 ParameterServerStrategy do "
    "not. Use tf.compat.v1.distribute.experimental.ParameterServerStrategy, MirroredStrategy or "
    "MultiWorkerMirroredStrategy",
    lambda strategy: not isinstance(strategy, _EAGER_STRATEGIES),
)
_NO_REMOTE_CLUSTER = _Rule(
    "an object with no `remote_cluster`. Run the program on each task, with TF_CONFIG set",
    lambda strategies: not getattr(strategies, "remote_cluster", None),
)

# The rule of every setting that `RunConfig.replace` takes. `_Setting` fills this in.
_RULES: dict[str, _Rule] = {}


class _Setting(property):
    """Declares a setting: a read-only property whose value is in the attribute `_<name>`.

    Those attributes are the ones that TensorFlow 2.15 has. Programs write to them, and pickles
    hold them.
    """

    def __init__(self, rule: _Rule) -> None:
        super().__init__(self._read)
        self._rule = rule

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._keyword_defaults = vars(owner)["__init__"].__kwdefaults__
        self.__doc__ = f"The constructor's argument `{name}`."
        _RULES[name] = self._rule

    def _read(self, config: "RunConfig") -> Any:
        # A config that was pickled before the setting existed has no value for it.
        return getattr(config, f"_{self._name}", self._keyword_defaults.get(self._name))


def default_session_config() -> ConfigProto:
    """Returns the session configuration that an Estimator uses when its config has none."""
    config = ConfigProto(allow_soft_placement=True)
    rewrites = config.graph_options.rewrite_options
    rewrites.meta_optimizer_iterations = rewrites.ONE
    return config


class RunConfig:
    """Settings for an Estimator, and this task's place in the cluster that `TF_CONFIG` describes.

        config = RunConfig(
            save_checkpoints_steps=1000, train_distribute=tf.distribute.MirroredStrategy()
        )
        seeded = config.replace(tf_random_seed=7)

    Args:
        model_dir: Where checkpoints and summaries go.
        tf_random_seed: The seed of every graph that the Estimator builds.
        save_summary_steps: Steps between summaries.
        save_checkpoints_steps: Steps between checkpoints.
        save_checkpoints_secs: Seconds between checkpoints; 600 when neither interval is given.
            With both None, nothing is saved.
        session_config: The `ConfigProto` of every session.
        keep_checkpoint_max: How many recent checkpoints stay. None or 0 keeps all.
        keep_checkpoint_every_n_hours: One older checkpoint also stays for each such period.
        log_step_count_steps: Steps between log lines for the loss and the speed.
        train_distribute: The `tf.distribute` strategy for training.
        device_fn: Places each op of the training graph. By default, variables go to the
            parameter servers in turn.
        protocol: The protocol of a cluster's servers: "grpc" or "grpc+verbs".
        eval_distribute: The strategy for evaluation.
        experimental_distribute: An object with `train_distribute` and `eval_distribute`.
        experimental_max_worker_delay_secs: The longest that a worker delays its start.
        session_creation_timeout_secs: How long a worker waits for the chief's variables.
        checkpoint_save_graph_def: Whether `graph.pbtxt` and `.meta` files are written.
        distribute: The name that `train_distribute` had in early releases of TensorFlow 1.
        progress: Whether a terminal or a notebook shows progress bars.
        checkpoint_input: Whether checkpoints record how far the training input has been read.
        steps_per_execution: The most training steps in one call into the runtime. Hooks run
            between calls.
        jit_compile: Whether XLA compiles the training step.
        reuse_graphs: Whether `evaluate` and `predict` keep their model for the next call.
        heartbeat_timeout_secs: How long a task of a cluster may be silent before it counts as dead.
        end_marker_grace_secs: How long a task waits for the chief to remove an end marker that was
            there at start-up, before it concludes that training is over.
        async_checkpoints: Whether a checkpoint is written from a copy while training goes on.
        profile: Whether `train` reports where its time goes, and writes a trace of some steps.

    Raises:
        ValueError: If a setting has a value that it cannot take, or `TF_CONFIG` is malformed.
    """

    _model_dir: str | None
    _session_config: ConfigProto | None
    # 2.15 gives an evaluator an empty `cluster_spec`, so the cluster that trains is kept here.
    _evaluated_cluster: tf.train.ClusterSpec | None = None

    def __init__(
        self,
        model_dir: PathLike | None = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = _UNSET,
        save_checkpoints_secs: float | None = _UNSET,
        session_config: ConfigProto | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: tf.distribute.Strategy | None = None,
        device_fn: Callable[[tf.Operation], str] | None = None,
        protocol: str | None = None,
        eval_distribute: tf.distribute.Strategy | None = None,
        experimental_distribute: object = None,
        experimental_max_worker_delay_secs: float | None = None,
        session_creation_timeout_secs: float = 7200,
        checkpoint_save_graph_def: bool = True,
        *,
        distribute: tf.distribute.Strategy | None = None,
        progress: bool = True,
        checkpoint_input: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool = False,
        reuse_graphs: bool = False,
        heartbeat_timeout_secs: float = 45,
        end_marker_grace_secs: float = 10,
        async_checkpoints: bool = False,
        profile: bool = False,
    ) -> None:
        settings = {name: value for name, value in locals().items() if name in _RULES}
        if save_checkpoints_steps is _UNSET:
            settings["save_checkpoints_steps"] = None
        if save_checkpoints_secs is _UNSET:
            settings["save_checkpoints_secs"] = 600 if save_checkpoints_steps is _UNSET else None
        self._store_settings({**settings, "distribute": distribute})
        self._read_tf_config()

    model_dir = _Setting(_PATH)
    tf_random_seed = _Setting(_INTEGER)
    save_summary_steps = _Setting(_NOT_NEGATIVE)
    save_checkpoints_steps = _Setting(_NOT_NEGATIVE)
    save_checkpoints_secs = _Setting(_NOT_NEGATIVE)
    session_config = _Setting(_CONFIG_PROTO)
    keep_checkpoint_max = _Setting(_NOT_NEGATIVE)
    keep_checkpoint_every_n_hours = _Setting(_POSITIVE)
    log_step_count_steps = _Setting(_POSITIVE)
    train_distribute = _Setting(_STRATEGY)
    device_fn = _Setting(_DEVICE_FN)
    protocol = _Setting(_PROTOCOL)
    eval_distribute = _Setting(_STRATEGY)
    experimental_distribute = _Setting(_NO_REMOTE_CLUSTER)
    experimental_max_worker_delay_secs = _Setting(_ANYTHING)
    session_creation_timeout_secs = _Setting(_POSITIVE)
    checkpoint_save_graph_def = _Setting(_ANYTHING)
    progress = _Setting(_FLAG)
    checkpoint_input = _Setting(_FLAG)
    steps_per_execution = _Setting(_POSITIVE_INTEGER)
    jit_compile = _Setting(_FLAG)
    reuse_graphs = _Setting(_FLAG)
    heartbeat_timeout_secs = _Setting(_AT_LEAST_TWO)
    end_marker_grace_secs = _Setting(_NOT_NEGATIVE)
    async_checkpoints = _Setting(_FLAG)
    profile = _Setting(_FLAG)

    @property
    def cluster_spec(self) -> tf.train.ClusterSpec:
        """The jobs of the cluster. It is empty for a lone process, and for an evaluator."""
        return self._cluster_spec

    @property
    def task_type(self) -> str:
        """The job of this task, such as "chief", "worker", "ps" or "evaluator"."""
        return self._task_type

    @property
    def task_id(self) -> int:
        """The index of this task within its job."""
        return self._task_id

    @property
    def global_id_in_cluster(self) -> int | None:
        """The index of this task among all tasks, with the chief at 0. An evaluator has None."""
        return self._global_id_in_cluster

    @property
    def master(self) -> str:
        """The session target for training. It is empty when the session runs in this process."""
        return self._master

    @property
    def evaluation_master(self) -> str:
        """The session target for evaluation."""
        return self._evaluation_master

    @property
    def is_chief(self) -> bool:
        """Whether this task initializes the variables and saves the checkpoints."""
        return self._is_chief

    @property
    def num_ps_replicas(self) -> int:
        """The number of parameter servers."""
        return self._num_ps_replicas

    @property
    def num_worker_replicas(self) -> int:
        """The number of tasks that train, including the chief."""
        return self._num_worker_replicas

    @property
    def service(self) -> dict[str, Any] | None:
        """The `service` entry of `TF_CONFIG`, which is there for the platform that runs the job."""
        return self._service

    def replace(self, **kwargs: Any) -> Self:
        """Returns a copy with some settings changed.

        Args:
            **kwargs: Any arguments of the constructor. Giving one checkpoint interval clears the
                other.

        Returns:
            The new config. This one stays as it is.

        Raises:
            ValueError: If a name is not that of a setting, or its value is not allowed.
        """
        changed = copy.copy(self)
        changed._session_config = copy.deepcopy(self.session_config)
        changed._store_settings(kwargs)
        return changed

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Format version 1 kept a second copy of the cluster, which only an evaluator needs.
        jobs = vars(self).pop("_jobs", None)
        if jobs and self.task_type == TaskType.EVALUATOR:
            self._evaluated_cluster = tf.train.ClusterSpec(jobs)

    def _store_settings(self, settings: dict[str, Any]) -> None:
        settings = _with_one_checkpoint_interval(_with_strategies_resolved(settings))
        if settings.get("model_dir") is not None:
            settings["model_dir"] = as_text(settings["model_dir"], "model_dir")
        for name, value in settings.items():
            if name not in _RULES:
                raise ValueError(f"`{name}` cannot be replaced. These can: {', '.join(_RULES)}.")
            if value is not None and not _RULES[name].accepts(value):
                raise ValueError(f"`{name}` must be {_RULES[name].expected}. Received: {value!r}")
            setattr(self, f"_{name}", value)

    def _read_tf_config(self) -> None:
        content = tf_config.load()
        if (shared_dir := content.get("model_dir")) is not None:
            if self.model_dir not in (None, shared_dir):
                raise ValueError(
                    f"`model_dir` is {self.model_dir!r} here but {shared_dir!r} in TF_CONFIG. "
                    "Give it in one place, or make the two equal."
                )
            self._model_dir = shared_dir
        self._service = content.get("service")

        has_strategy = self.train_distribute or self.eval_distribute
        task = tf_config.parse_task(content, needs_chief=not has_strategy)
        self._cluster_spec = task.cluster_spec
        self._task_type = task.task_type
        self._task_id = task.task_id
        self._global_id_in_cluster = task.global_id_in_cluster
        self._master = task.master
        self._evaluation_master = task.evaluation_master
        self._is_chief = task.is_chief
        self._num_ps_replicas = task.num_ps_replicas
        self._num_worker_replicas = task.num_worker_replicas
        if task.evaluated_cluster:
            self._evaluated_cluster = task.evaluated_cluster

        filters = tf_config.device_filters(task)
        if filters and self.session_config is None and not self.train_distribute:
            self._session_config = default_session_config()
            self._session_config.device_filters.extend(filters)


def whole_cluster(config: RunConfig) -> tf.train.ClusterSpec:
    """`config.cluster_spec`, or for an evaluator, the cluster whose training it evaluates."""
    evaluated = config._evaluated_cluster if config.task_type == TaskType.EVALUATOR else None
    return tf.train.ClusterSpec(config.cluster_spec or evaluated or {})


def _with_strategies_resolved(settings: dict[str, Any]) -> dict[str, Any]:
    """Moves the strategies in `distribute` and `experimental_distribute` to their own settings."""
    settings = dict(settings)
    if (strategy := settings.pop("distribute", None)) is not None:
        if settings.get("train_distribute") not in (None, strategy):
            raise ValueError(
                "`distribute` is another name for `train_distribute`, and the two received "
                "different strategies. Give only `train_distribute`."
            )
        settings["train_distribute"] = strategy
    for name in ("train_distribute", "eval_distribute"):
        if strategy := getattr(settings.get("experimental_distribute"), name, None):
            if settings.get(name) is not None:
                raise ValueError(f"`{name}` is also in `experimental_distribute`. Give it once.")
            settings[name] = strategy
    return settings


def _with_one_checkpoint_interval(settings: dict[str, Any]) -> dict[str, Any]:
    """Sets the other checkpoint interval to None if `settings` gives one of the two."""
    intervals = ("save_checkpoints_steps", "save_checkpoints_secs")
    given = {name: settings[name] for name in intervals if settings.get(name) is not None}
    if len(given) > 1:
        raise ValueError(f"Checkpoints follow one interval. Received both: {given}")
    return {**dict.fromkeys(intervals), **settings} if given else settings
