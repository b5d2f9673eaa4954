"""`TPUEstimator`, on a CPU or GPU."""

import enum
import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..calling import call_with, fn_args
from ..core import EstimatorV1, WarmStartSettings
from ..paths import PathLike
from ..spec import EstimatorSpec, ModeKeys
from .config import NO_EMBEDDINGS, NO_TPUS, EmbeddingConfigSpec, RunConfig, loop_length
from .hooks import SpeedHook
from .params import RESERVED_KEYS, with_items
from .spec import TPUEstimatorSpec

v1 = tf.compat.v1

# A collection that marks a graph whose batches come from an input_fn. An export has no input_fn,
# and so no batch size. The key is not a string, which keeps the collection out of saved graphs.
_HAS_INPUT_FN = ("tpu_estimator_has_input_fn",)


class ExportSavedModelApiVersion(enum.Enum):
    """The ways to export a model for TPUs. On a CPU or GPU they are the same."""

    V1 = 1
    V2 = 2


class TPUEstimator(EstimatorV1):
    """Runs a model that was written for TPUs on a CPU or GPU.

    The `model_fn` and each `input_fn` must take `params`. Whatever would run on a TPU raises
    `NotImplementedError`.

    Args:
        model_fn: As for `Estimator`, but it may return a `TPUEstimatorSpec`.
        model_dir: Where checkpoints and summaries go.
        config: A `tpu.RunConfig`.
        params: As for `Estimator`, without the keys `"batch_size"` and `"context"`.
        use_tpu: Must be False to train or predict.
        train_batch_size: `params["batch_size"]` in training.
        eval_batch_size: `params["batch_size"]` in evaluation.
        predict_batch_size: `params["batch_size"]` in prediction.
        batch_axis: Has no effect without a TPU.
        eval_on_tpu: With False, evaluation works even if `use_tpu` is True.
        export_to_tpu: Has no effect: an export holds no graph for TPUs.
        export_to_cpu: Must be True to export.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies the
            initial weights.
        embedding_config_spec: Must be None.
        export_saved_model_api_version: 1 or 2. Both give the same export.

    Raises:
        ValueError: `config` is not a `tpu.RunConfig`, `params` has a reserved key, or `use_tpu` is
            set without a `train_batch_size`.
        TypeError: `model_fn` is not a function.
        NotImplementedError: There is an `embedding_config_spec`.

    Example:
        tpu = tf.compat.v1.estimator.tpu
        model = tpu.TPUEstimator(
            model_fn, config=tpu.RunConfig(model_dir="model"), use_tpu=False, train_batch_size=32
        )
        model.train(lambda params: read_rows().batch(params["batch_size"]), max_steps=1000)
    """

    def __init__(
        self,
        model_fn: Callable[..., Any] | None = None,
        model_dir: PathLike | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: tuple[object, object] | None = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: PathLike | WarmStartSettings | None = None,
        embedding_config_spec: EmbeddingConfigSpec | None = None,
        export_saved_model_api_version: ExportSavedModelApiVersion
        | int = ExportSavedModelApiVersion.V1,
    ) -> None:
        if not isinstance(config, RunConfig):
            raise ValueError(
                f"`config` must be a tf.compat.v1.estimator.tpu.RunConfig. Received: {config!r}"
            )
        if taken := [key for key in RESERVED_KEYS if params is not None and key in params]:
            raise ValueError(
                f"`params` holds {taken}, which a TPUEstimator sets itself. Rename them, and give "
                "batch sizes as `train_batch_size`, `eval_batch_size` and `predict_batch_size`."
            )
        if use_tpu and train_batch_size is None:
            raise ValueError(
                "`use_tpu=True` needs a `train_batch_size`. TPUs are not supported, though: pass "
                "`use_tpu=False` to run on a CPU or GPU."
            )
        if embedding_config_spec is not None:
            raise NotImplementedError(NO_EMBEDDINGS)
        if not callable(model_fn):
            raise TypeError(f"`model_fn` must be a function. Received: {model_fn!r}")
        ExportSavedModelApiVersion(export_saved_model_api_version)  # Raises unless it is 1 or 2.

        # A `SpeedHook` takes the place of the usual log lines.
        without_step_logs = config.replace(log_step_count_steps=None)
        super().__init__(model_fn, model_dir, without_step_logs, params, warm_start_from)
        self._log_steps = config.log_step_count_steps
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }
        self._use_tpu = use_tpu
        self._eval_on_tpu = eval_on_tpu
        self._export_to_tpu = export_to_tpu
        self._export_to_cpu = export_to_cpu
        # If the user's model_fn takes no labels, hide that argument of ours by binding it. The base
        # class then refuses an input_fn that returns labels, as it would for any Estimator.
        hidden: dict[str, Any] = {} if "labels" in fn_args(model_fn) else {"labels": None}
        self._given_model_fn = model_fn
        self._model_fn = functools.partial(self._call_without_tpu, **hidden)

    def _create_global_step(self, graph: tf.Graph) -> tf.Variable:
        """Returns the graph's global step: a resource variable, even with v2 behaviour off.

        Models written for TPUs compute their learning rate from the step and increment it in the
        same `session.run`. A reference variable would change under a value that was read from it.
        """
        if (existing := v1.train.get_global_step(graph)) is not None:
            return existing
        with (
            graph.as_default(),
            v1.variable_scope(
                v1.get_variable_scope(), use_resource=True, auxiliary_name_scope=False
            ),
        ):
            return super()._create_global_step(graph)

    def _call_input_fn(
        self,
        input_fn: Callable[..., Any],
        mode: str,
        input_context: tf.distribute.InputContext | None = None,
    ) -> Any:
        if self._use_tpu and (mode != ModeKeys.EVAL or self._eval_on_tpu):
            raise NotImplementedError(NO_TPUS)
        _require_params("input_fn", input_fn)
        v1.add_to_collection(_HAS_INPUT_FN, True)
        params = with_items(self.params, batch_size=self._batch_sizes[mode])
        return super()._call_input_fn(
            functools.partial(input_fn, params=params), mode, input_context
        )

    def _call_without_tpu(
        self, features: Any, mode: str, params: Any, config: RunConfig, labels: Any
    ) -> EstimatorSpec:
        """The `model_fn` that the base class sees. It calls the user's, and converts the spec."""
        _require_params("model_fn", self._given_model_fn)
        has_input_fn = bool(v1.get_collection(_HAS_INPUT_FN))
        batch_size = self._batch_sizes[mode] if has_input_fn else None
        spec = call_with(
            self._given_model_fn,
            features=features,
            labels=labels,
            mode=mode,
            params=with_items(params, batch_size=batch_size, use_tpu=False),
            config=config,
        )
        if isinstance(spec, TPUEstimatorSpec):
            spec = spec.as_estimator_spec()
        if mode == ModeKeys.TRAIN and self._log_steps and isinstance(spec, EstimatorSpec):
            return spec._replace(training_hooks=(*spec.training_hooks, self._speed_hook()))
        return spec

    def _speed_hook(self) -> SpeedHook:
        config: Any = self._config
        steps, seconds = loop_length(config.tpu_config.iterations_per_loop)
        timer = v1.train.SecondOrStepTimer(seconds, steps and math.ceil(self._log_steps / steps))
        directory = self.model_dir if config.save_summary_steps and config.is_chief else None
        return SpeedHook(timer, self._batch_sizes[ModeKeys.TRAIN], directory)

    def _export_all_saved_models(self, *args: Any, **kwargs: Any) -> bytes:
        if not self._export_to_cpu:
            error = NotImplementedError if self._export_to_tpu else ValueError
            raise error("Only graphs for CPUs and GPUs are exported. Pass `export_to_cpu=True`.")
        if self._export_to_tpu:
            tf.get_logger().warning(
                "TPUs are not supported, so this export has no graph with the tag 'tpu'. Pass "
                "`export_to_tpu=False` to silence this."
            )
        return super()._export_all_saved_models(*args, **kwargs)


def _require_params(name: str, fn: Callable[..., Any]) -> None:
    if "params" not in fn_args(fn):
        raise ValueError(
            f"The {name} of a TPUEstimator gets its batch size from `params`, but {fn!r} has no "
            "such argument. Add it."
        )
