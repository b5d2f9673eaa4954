"""`RunConfig`: how and where an Estimator runs."""

import copy
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from . import tf_config
from .calling import fn_args
from .paths import PathLike, as_text
from .tf_config import TaskType

__all__ = ["RunConfig", "TaskType", "default_session_config"]

ConfigProto: TypeAlias = tf.compat.v1.ConfigProto

_UNSET: Any = object()

_EAGER_STRATEGIES = (
    tf.compat.v2.distribute.experimental.ParameterServerStrategy,
    tf.compat.v2.distribute.TPUStrategy,
    tf.compat.v2.distribute.experimental.TPUStrategy,
    tf.compat.v1.distribute.experimental.TPUStrategy,
)

_Rule = tuple[str, Callable[[Any], bool]]
_ANYTHING: _Rule = ("anything", lambda value: True)
_FLAG: _Rule = ("True or False", lambda value: isinstance(value, bool))
_POSITIVE: _Rule = ("above 0", lambda value: isinstance(value, numbers.Real) and float(value) > 0)
_COUNT: _Rule = ("0 or more", lambda value: isinstance(value, numbers.Real) and float(value) >= 0)
_STRATEGY: _Rule = (
    "a strategy that works with sessions, which TPUStrategy and the v2 ParameterServerStrategy do "
    "not. Use tf.compat.v1.distribute.experimental.ParameterServerStrategy, MirroredStrategy or "
    "MultiWorkerMirroredStrategy",
    lambda strategy: not isinstance(strategy, _EAGER_STRATEGIES),
)

# Every setting that `replace` takes, and what its value must be when it is not None.
_SETTINGS: dict[str, _Rule] = {
    "model_dir": ("a path that is not empty", bool),
    "tf_random_seed": ("an integer", lambda seed: isinstance(seed, numbers.Integral)),
    "save_summary_steps": _COUNT,
    "save_checkpoints_steps": _COUNT,
    "save_checkpoints_secs": _COUNT,
    "session_config": (
        "a tf.compat.v1.ConfigProto",
        lambda proto: isinstance(proto, tf.compat.v1.ConfigProto),
    ),
    "keep_checkpoint_max": _COUNT,
    "keep_checkpoint_every_n_hours": _POSITIVE,
    "log_step_count_steps": _POSITIVE,
    "train_distribute": _STRATEGY,
    "device_fn": (
        "a function whose one argument is named `op`",
        lambda fn: callable(fn) and set(fn_args(fn)) == {"op"},
    ),
    "protocol": ("'grpc' or 'grpc+verbs'", lambda name: name in ("grpc", "grpc+verbs")),
    "eval_distribute": _STRATEGY,
    "experimental_distribute": (
        "an object with no `remote_cluster`. Run the program on each task, with TF_CONFIG set",
        lambda strategies: not getattr(strategies, "remote_cluster", None),
    ),
    "experimental_max_worker_delay_secs": _ANYTHING,
    "session_creation_timeout_secs": _POSITIVE,
    "checkpoint_save_graph_def": _ANYTHING,
    "progress": _FLAG,
    "checkpoint_input": _FLAG,
    "steps_per_execution": (
        "a whole number, 1 or more",
        lambda n: isinstance(n, numbers.Integral) and not isinstance(n, bool) and int(n) >= 1,
    ),
    "jit_compile": _FLAG,
    "reuse_graphs": _FLAG,
    "heartbeat_timeout_secs": ("2 or more", lambda n: isinstance(n, int | float) and n >= 2),
    "end_marker_grace_secs": _COUNT,
}


def default_session_config() -> ConfigProto:
    config = ConfigProto(allow_soft_placement=True)
    rewrites = config.graph_options.rewrite_options
    rewrites.meta_optimizer_iterations = rewrites.ONE
    return config


def _stored(name: str) -> Any:
    """A read-only property over `_<name>`, which subclasses and older programs write to."""
    return property(lambda self: getattr(self, f"_{name}"))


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
        session_config: A `ConfigProto` for every session.
        keep_checkpoint_max: How many recent checkpoints stay. None or 0 keeps all.
        keep_checkpoint_every_n_hours: One older checkpoint also stays for each such period.
        log_step_count_steps: Steps between log lines for the loss and the speed.
        train_distribute: The `tf.distribute` strategy for training.
        device_fn: Places each op of the training graph. By default, variables go to the
            parameter servers in turn.
        protocol: What a cluster's servers speak.
        eval_distribute: The strategy for evaluation.
        experimental_distribute: An object with `train_distribute` and `eval_distribute`.
        experimental_max_worker_delay_secs: The longest that a worker delays its start.
        session_creation_timeout_secs: How long a worker waits for the chief's variables.
        checkpoint_save_graph_def: Whether `graph.pbtxt` and `.meta` files are written.
        distribute: The first name of `train_distribute`.
        progress: Whether a terminal or a notebook shows progress bars.
        checkpoint_input: Whether checkpoints record how far the training input has been read.
        steps_per_execution: The most training steps in one call into the runtime. Hooks run
            between calls.
        jit_compile: Whether XLA compiles the training step.
        reuse_graphs: Whether `evaluate` and `predict` keep their model for the next call.
        heartbeat_timeout_secs: How long a task of a cluster may be silent before it counts as dead.
        end_marker_grace_secs: How long a task waits for the chief to remove an end marker that was
            there at start-up, before it takes training for over.
    """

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
        experimental_distribute: Any = None,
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
    ) -> None:
        settings = {name: value for name, value in locals().items() if name in _SETTINGS}
        if save_checkpoints_steps is _UNSET:
            settings["save_checkpoints_steps"] = None
        if save_checkpoints_secs is _UNSET:
            settings["save_checkpoints_secs"] = 600 if save_checkpoints_steps is _UNSET else None
        self._apply({**settings, "distribute": distribute})
        self._join_cluster(tf_config.load())

    model_dir = _stored("model_dir")
    tf_random_seed = _stored("tf_random_seed")
    save_summary_steps = _stored("save_summary_steps")
    save_checkpoints_steps = _stored("save_checkpoints_steps")
    save_checkpoints_secs = _stored("save_checkpoints_secs")
    session_config = _stored("session_config")
    keep_checkpoint_max = _stored("keep_checkpoint_max")
    keep_checkpoint_every_n_hours = _stored("keep_checkpoint_every_n_hours")
    log_step_count_steps = _stored("log_step_count_steps")
    train_distribute = _stored("train_distribute")
    device_fn = _stored("device_fn")
    protocol = _stored("protocol")
    eval_distribute = _stored("eval_distribute")
    experimental_max_worker_delay_secs = _stored("experimental_max_worker_delay_secs")
    session_creation_timeout_secs = _stored("session_creation_timeout_secs")
    checkpoint_save_graph_def = _stored("checkpoint_save_graph_def")
    progress = _stored("progress")
    checkpoint_input = _stored("checkpoint_input")
    steps_per_execution = _stored("steps_per_execution")
    jit_compile = _stored("jit_compile")
    reuse_graphs = _stored("reuse_graphs")
    heartbeat_timeout_secs = _stored("heartbeat_timeout_secs")
    end_marker_grace_secs = _stored("end_marker_grace_secs")

    cluster_spec = _stored("cluster_spec")
    task_type = _stored("task_type")
    task_id = _stored("task_id")
    global_id_in_cluster = _stored("global_id_in_cluster")
    master = _stored("master")
    evaluation_master = _stored("evaluation_master")
    is_chief = _stored("is_chief")
    num_ps_replicas = _stored("num_ps_replicas")
    num_worker_replicas = _stored("num_worker_replicas")
    service = _stored("service")
    _jobs: dict[str, list[str]]

    def replace(self, **kwargs: Any) -> "RunConfig":
        """Returns a copy with some settings changed. One checkpoint interval clears the other."""
        changed = copy.copy(self)
        changed._session_config = copy.deepcopy(self.session_config)
        changed._apply(kwargs)
        return changed

    def _apply(self, settings: dict[str, Any]) -> None:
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
                    raise ValueError(
                        f"`{name}` is also in `experimental_distribute`. Give it once."
                    )
                settings[name] = strategy
        if settings.get("model_dir") is not None:
            settings["model_dir"] = as_text(settings["model_dir"], "model_dir")
        intervals = ("save_checkpoints_steps", "save_checkpoints_secs")
        given = {name: settings[name] for name in intervals if settings.get(name) is not None}
        if len(given) > 1:
            raise ValueError(f"Checkpoints follow one interval. Received both: {given}")
        if given:
            settings = {**dict.fromkeys(intervals), **settings}
        for name, value in settings.items():
            if name not in _SETTINGS:
                raise ValueError(f"`{name}` cannot be replaced. These can: {', '.join(_SETTINGS)}.")
            expected, holds = _SETTINGS[name]
            if value is not None and not holds(value):
                raise ValueError(f"`{name}` must be {expected}. Received: {value!r}")
            setattr(self, f"_{name}", value)

    def _join_cluster(self, content: dict[str, Any]) -> None:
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
        for name, value in vars(task).items():
            setattr(self, f"_{name}", value)
        filters = tf_config.device_filters(task)
        if filters and self.session_config is None and not self.train_distribute:
            self._session_config = default_session_config()
            self._session_config.device_filters.extend(filters)
