"""Checks the arguments of an Estimator's methods, and fills in their defaults."""

import tempfile
from collections.abc import Callable

import tensorflow as tf

from .. import storage
from ..calling import fn_args
from ..config import RunConfig, TaskType, default_session_config
from ..paths import PathLike, as_text, looks_like_glob, readable_dir
from ..spec import EstimatorSpec, Nest

InputFn = Callable[..., tf.data.Dataset | Nest]
ModelFn = Callable[..., EstimatorSpec]

MODEL_FN_ARGUMENTS = ("features", "labels", "mode", "params", "config")


def check_model_fn(model_fn: ModelFn, params: object) -> None:
    """Raises a ValueError unless an Estimator can call `model_fn`, and pass it `params`."""
    if not callable(model_fn):
        raise ValueError(f"`model_fn` must be a function. Received: {model_fn!r}")
    names = [name for name in fn_args(model_fn) if name != "self"]
    if "features" not in names or not set(names) <= set(MODEL_FN_ARGUMENTS):
        raise ValueError(
            f"model_fn must take `features`, and may take {MODEL_FN_ARGUMENTS[1:]}. It takes: "
            f"{names}. Pass other values in `params`, or bind them with functools.partial."
        )
    if params is not None and "params" not in names:
        raise ValueError("`params` were given, but model_fn has no `params` argument. Add it.")


def complete_config(config: RunConfig | None, model_dir: PathLike | None) -> RunConfig:
    """Returns `config`, or a copy of it, with a model folder and a session configuration.

    Args:
        config: The config to complete. None stands for `RunConfig()`.
        model_dir: The folder. If the config has none either, a temporary one is created.

    Returns:
        A config whose `model_dir` and `session_config` are set.

    Raises:
        ValueError: If `config` is not a RunConfig, or names another folder than `model_dir`.
    """
    config = RunConfig() if config is None else config
    if not isinstance(config, RunConfig):
        raise ValueError(f"`config` must be a RunConfig. Received: {config!r}")
    if config.session_config is None:
        config = RunConfig.replace(config, session_config=default_session_config())
    directory = as_text(model_dir, "model_dir") if model_dir else config.model_dir
    if config.model_dir not in (None, directory):
        raise ValueError(
            f"`model_dir` is {directory!r}, but the RunConfig has {config.model_dir!r}. Give it "
            "in one place, or make the two equal."
        )
    if directory is None:
        directory = tempfile.mkdtemp()
        tf.get_logger().warning("No `model_dir` was given, so the model is kept in %s.", directory)
    return config if config.model_dir else RunConfig.replace(config, model_dir=directory)


def check_task_trains(config: RunConfig) -> None:
    """Raises a ValueError if this task is an evaluator or a parameter server."""
    if config.task_type in (TaskType.EVALUATOR, TaskType.PS):
        raise ValueError(
            f"TF_CONFIG makes this task a {config.task_type!r}, which does not train. "
            "Call `train_and_evaluate`, which gives each task its part."
        )


def check_step_limits(steps: int | None, max_steps: int | None) -> None:
    """Raises a ValueError unless at most one limit is given, and it is above 0."""
    if steps is not None and max_steps is not None:
        raise ValueError(f"Give `steps` or `max_steps`, not both. Received: {steps}, {max_steps}")
    check_step_count(steps, "steps")
    check_step_count(max_steps, "max_steps")


def check_step_count(count: int | None, name: str) -> None:
    """Raises a ValueError unless the argument `name` is None or above 0."""
    if count is not None and count <= 0:
        raise ValueError(f"`{name}` must be above 0, or None for no limit. Received: {count}")


def check_model_dir(model_dir: str, config: RunConfig) -> None:
    """Raises unless checkpoints can be saved in `model_dir`, and read back."""
    storage.check_scheme(model_dir)
    if config.num_ps_replicas and looks_like_glob(model_dir):
        raise ValueError(
            f"Parameter servers could not read checkpoints in {model_dir!r}, because "
            "TensorFlow takes the name for a glob pattern. Choose one without *, ?, [ or \\."
        )
    readable_dir(model_dir)
