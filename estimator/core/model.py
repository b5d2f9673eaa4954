"""What every mode shares: the user's functions and settings, and a fresh graph to call them in."""

import contextlib
import copy
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .. import keras_state
from .._tf.autograph import as_replicas_call_it
from ..calling import call_with, fn_args
from ..checkpoints.start import Start
from ..config import RunConfig, default_session_config
from ..loop.overrides import warn_overridden
from ..paths import PathLike, as_text
from ..spec import EstimatorSpec
from . import warm_start
from .reuse import Reuse, Shelf
from .warm_start import WarmStartSettings

log = tf.get_logger()

InputFn = Callable[..., Any]

_MODEL_FN_ARGUMENTS = ("features", "labels", "mode", "params", "config")


class Model:
    """The base of `Estimator`. Subclasses in the wild read and override its private members."""

    def __init__(
        self,
        model_fn: Callable[..., EstimatorSpec],
        model_dir: PathLike | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: PathLike | WarmStartSettings | None = None,
    ) -> None:
        _check_model_fn(model_fn, params)
        self._model_fn = model_fn
        self._params = copy.deepcopy(params or {})
        self._warm_start_settings = warm_start.as_settings(warm_start_from)
        self._config = completed(config, model_dir)
        self._model_dir = self._config.model_dir
        self._session_config = self._config.session_config
        self._train_distribution = self._config.train_distribute
        self._eval_distribution = self._config.eval_distribute
        self._shelf = Shelf()
        if tf.executing_eagerly():
            # Left unset, a first session turns it off for eager code too, such as the constructor
            # of a MirroredStrategy over CPUs.
            tf.config.set_soft_device_placement(tf.config.get_soft_device_placement())
        log.info("Using config: %s", vars(self._config))

    @property
    def model_dir(self) -> str:
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        """A copy of the `RunConfig`."""
        config = copy.copy(self._config)
        config._session_config = copy.deepcopy(config.session_config)
        return config

    @property
    def params(self) -> Any:
        """A copy of the parameters."""
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[[Any, Any, str, RunConfig], EstimatorSpec]:
        """The model as a function of `(features, labels, mode, config)`, with `params` bound."""

        def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
            return self._call_model_fn(features, labels, mode, config)

        return model_fn

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        """Spans the calls of the user's functions that fill a new default graph."""
        seed = self._config.tf_random_seed
        v1.set_random_seed(seed)
        with keras_state.graph_scope():
            yield
        if (actual := v1.get_default_graph().seed) != seed:
            warn_overridden(self._config, "tf_random_seed", f"the program sets it to {actual}")

    def _create_global_step(self, graph: tf.Graph) -> tf.Variable:
        return v1.train.create_global_step(graph)

    def _create_and_assert_global_step(self, graph: tf.Graph) -> tf.Variable:
        step = self._create_global_step(graph)
        v1.train.assert_global_step(step)
        return step

    def _call_input_fn(self, input_fn: InputFn, mode: str, input_context: Any = None) -> Any:
        offered = {"mode": mode, "params": self.params, "config": self.config}
        if input_context is not None:
            offered["input_context"] = input_context
        with tf.device("/cpu:0"):
            return call_with(input_fn, **offered)

    def _call_model_fn(
        self, features: Any, labels: Any, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        names = fn_args(self._model_fn)
        if labels is not None and "labels" not in names:
            raise ValueError(
                "input_fn returns labels, but model_fn has no `labels` argument. Add it, or "
                "return the features alone."
            )

        def call() -> EstimatorSpec:
            values = (features, labels, mode, self.params, config)
            offered = zip(_MODEL_FN_ARGUMENTS, values, strict=True)
            spec = as_replicas_call_it(self._model_fn)(**{k: v for k, v in offered if k in names})
            if not isinstance(spec, EstimatorSpec):
                raise ValueError(f"model_fn must return an EstimatorSpec. Received: {spec!r}")
            return spec

        return keras_state.call_model_fn(call, mode)

    def _start_from(self, checkpoint_path: PathLike | None) -> Start:
        named = as_text(checkpoint_path, "checkpoint_path") if checkpoint_path else None
        return Start(self._model_dir, named)

    def _reuse(self, mode: str, hooks: Sequence[Any], start: Start) -> Reuse:
        """Only a restore undoes all that an earlier call did, so reuse takes a checkpoint."""
        wanted = self._config.reuse_graphs and start.has_checkpoint()
        return Reuse(self._shelf if wanted else None, mode, hooks)

    def _warm_start_unless(self, start: Start) -> None:
        """Warm-starts the default graph, unless there is a checkpoint to restore."""
        if self._warm_start_settings and not start.has_checkpoint():
            warm_start.warm_start(self._warm_start_settings)

    def _assert_members_are_not_overridden(self) -> None:
        """Does nothing: any member may be overridden. Programs assign to this name."""


def _check_model_fn(model_fn: Any, params: Any) -> None:
    if not callable(model_fn):
        raise ValueError(f"`model_fn` must be a function. Received: {model_fn!r}")
    names = [name for name in fn_args(model_fn) if name != "self"]
    if "features" not in names or not set(names) <= set(_MODEL_FN_ARGUMENTS):
        raise ValueError(
            f"model_fn must take `features`, and may take {_MODEL_FN_ARGUMENTS[1:]}. It takes: "
            f"{names}. Pass other values in `params`, or bind them with functools.partial."
        )
    if params is not None and "params" not in names:
        raise ValueError("`params` were given, but model_fn has no `params` argument. Add it.")


def completed(config: RunConfig | None, model_dir: PathLike | None) -> RunConfig:
    """`config`, with a folder and a session configuration."""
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
        log.warning("No `model_dir` was given, so the model is kept in %s.", directory)
    return config if config.model_dir else RunConfig.replace(config, model_dir=directory)
