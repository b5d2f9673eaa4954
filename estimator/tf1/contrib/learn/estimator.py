"""`tf.contrib.learn.Estimator`: the older interface, over a `tf.estimator.Estimator`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.compat import v1

from .... import config as core_config
from ....calling import fn_args
from ....core import EstimatorV1
from ....export import (
    ClassificationOutput,
    ExportOutput,
    PredictOutput,
    ServingInputReceiver,
    TensorServingInputReceiver,
)
from ....spec import EstimatorSpec
from .config import RunConfig
from .keys import ModeKeys, PredictionKey, ProblemType
from .monitors import replace_monitors_with_hooks
from .specs import Arrays, FeatureEngineering, InputFnOps, MetricSpec, ModelFnOps, Tensors

InputFn = Callable[[], Any]
Metrics = Mapping[str, MetricSpec | Callable[..., Any]]
Hooks = Sequence[v1.train.SessionRunHook]


class Estimator:
    """Trains and runs a model.

    Args:
        model_fn: A function of the features and labels, and of any of `mode`, `params`, `config`
            and `model_dir`. It returns a `ModelFnOps`, or the predictions, loss and training op.
        model_dir: Where checkpoints go. The default is that of `config`, or a temporary folder.
        config: A `RunConfig`.
        params: The `params` for `model_fn`.
        feature_engineering_fn: A function that changes the features and labels before the model.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any] | None = None,
        model_dir: str | None = None,
        config: core_config.RunConfig | None = None,
        params: Any = None,
        feature_engineering_fn: FeatureEngineering | None = None,
    ) -> None:
        if model_fn is None:
            raise ValueError("`model_fn` must be a function. Received: None")
        self._model_fn, self.params = model_fn, params
        self._feature_engineering_fn = feature_engineering_fn or (
            lambda features, labels: (features, labels)
        )
        config = config or RunConfig()
        if config.session_config is None and isinstance(config, RunConfig):
            session_config = v1.ConfigProto(allow_soft_placement=True)
            session_config.MergeFrom(config.tf_config)
            config = config.replace(session_config=session_config)
        self.config = EstimatorV1(self._core_model_fn(), model_dir, config).config

    @property
    def model_dir(self) -> str:
        """The folder of the checkpoints."""
        return self.config.model_dir

    def fit(
        self,
        x: Arrays | None = None,
        y: Arrays | None = None,
        input_fn: InputFn | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        monitors: Hooks | None = None,
        max_steps: int | None = None,
    ) -> "Estimator":
        """Trains the model.

        Args:
            x: Instead of `input_fn`, the features as an array or a dict of arrays.
            y: The labels for `x`.
            input_fn: A function that returns the features and labels.
            steps: How many more steps to take.
            batch_size: How many rows of `x` make a batch. The default is all of them.
            monitors: Hooks and `ValidationMonitor`s.
            max_steps: The global step to stop at.

        Returns:
            This object.
        """
        input_fn = _as_input_fn(x, y, input_fn, batch_size, training=True)
        self._core_estimator().train(
            input_fn, replace_monitors_with_hooks(monitors, self), steps, max_steps
        )
        return self

    def evaluate(
        self,
        x: Arrays | None = None,
        y: Arrays | None = None,
        input_fn: InputFn | None = None,
        feed_fn: Callable[[], Mapping[tf.Tensor | str, ArrayLike]] | None = None,
        batch_size: int | None = None,
        steps: int | None = None,
        metrics: Metrics | None = None,
        name: str | None = None,
        checkpoint_path: str | None = None,
        hooks: Hooks | None = None,
        log_progress: bool = True,
    ) -> dict[str, Any]:
        """Measures the model.

        Args:
            x: As for `fit`.
            y: As for `fit`.
            input_fn: As for `fit`.
            feed_fn: A function that returns what to feed in each step.
            batch_size: As for `fit`.
            steps: How many batches to use. The default is all of them.
            metrics: More metrics, by name. A function stands for a `MetricSpec` of it.
            name: The suffix of the folder for the results.
            checkpoint_path: The checkpoint. The default is the latest.
            hooks: Hooks.
            log_progress: Has no effect.

        Returns:
            The metrics, the loss and the global step.
        """
        hooks = [*(hooks or ()), *([v1.train.FeedFnHook(feed_fn)] if feed_fn else ())]
        input_fn = _as_input_fn(x, y, input_fn, batch_size)
        return self._core_estimator(metrics=metrics).evaluate(
            input_fn, steps, hooks, checkpoint_path, name
        )

    def predict(
        self,
        x: Arrays | None = None,
        input_fn: InputFn | None = None,
        batch_size: int | None = None,
        outputs: Sequence[str] | None = None,
        as_iterable: bool = True,
        iterate_batches: bool = False,
    ) -> Any:
        """Runs the model.

        Args:
            x: As for `fit`.
            input_fn: As for `fit`.
            batch_size: As for `fit`.
            outputs: The predictions to compute. The default is all of them.
            as_iterable: Whether to yield the predictions, or to return them as arrays.
            iterate_batches: Whether to yield whole batches instead of examples.

        Returns:
            An iterator. Without `as_iterable`, the predictions for all of `x`, or for the first
            batch of `input_fn`.
        """
        source = _as_input_fn(x, None, input_fn, batch_size if as_iterable else None)
        one_by_one = as_iterable and not iterate_batches
        found: Iterator[Any] = self._core_estimator().predict(
            source, outputs, yield_single_examples=one_by_one
        )
        return found if as_iterable else next(found)

    def export_savedmodel(
        self,
        export_dir_base: str,
        serving_input_fn: Callable[[], InputFnOps],
        default_output_alternative_key: str | None = None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: str | None = None,
        graph_rewrite_specs: None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """Writes a SavedModel.

        Args:
            export_dir_base: The folder in which to make one for it.
            serving_input_fn: A function that returns an `InputFnOps`.
            default_output_alternative_key: Which of several outputs `serving_default` gives.
            assets_extra: As for `tf.estimator.Estimator.export_saved_model`.
            as_text: Whether to write the graph as text.
            checkpoint_path: The checkpoint. The default is the latest.
            graph_rewrite_specs: Not supported. Leave it None.
            strip_default_attrs: Whether to leave default attributes out of the graph.

        Returns:
            The new folder.

        Raises:
            NotImplementedError: If `graph_rewrite_specs` is given.
        """
        if graph_rewrite_specs is not None:
            raise NotImplementedError("`graph_rewrite_specs` is not provided. Leave it out.")

        inputs: dict[str, tf.Tensor] = {}

        def receiver() -> ServingInputReceiver | TensorServingInputReceiver:
            features, _, placeholders = serving_input_fn()
            inputs.update(placeholders)
            kind = (
                ServingInputReceiver if isinstance(features, dict) else TensorServingInputReceiver
            )
            return kind(features, placeholders)

        core = self._core_estimator(default_output=default_output_alternative_key, inputs=inputs)
        return core.export_savedmodel(
            export_dir_base, receiver, assets_extra, as_text, checkpoint_path, strip_default_attrs
        )

    def get_variable_names(self) -> list[str]:
        """Returns the names in the latest checkpoint."""
        return self._core_estimator().get_variable_names()

    def get_variable_value(self, name: str) -> np.ndarray:
        """Reads a variable from the latest checkpoint.

        Args:
            name: Its name.

        Returns:
            Its value.
        """
        return self._core_estimator().get_variable_value(name)

    def _core_estimator(self, **options: Any) -> EstimatorV1:
        return EstimatorV1(self._core_model_fn(**options), config=self.config)

    def _core_model_fn(
        self,
        metrics: Metrics | None = None,
        default_output: str | None = None,
        inputs: Mapping[str, tf.Tensor] | None = None,
    ) -> Callable[..., EstimatorSpec]:
        def model_fn(features: Tensors, labels: Tensors, mode: str) -> EstimatorSpec:
            features, labels = self._feature_engineering_fn(features, labels)
            offered = {"params": self.params, "config": self.config, "model_dir": self.model_dir}
            wanted = {
                k: v for k, v in {**offered, "mode": mode}.items() if k in fn_args(self._model_fn)
            }
            ops = self._model_fn(features, labels, **wanted)
            if not isinstance(ops, ModelFnOps):
                ops = ModelFnOps(mode, *ops)
            if mode == ModeKeys.INFER:
                return EstimatorSpec(
                    mode,
                    ops.predictions,
                    export_outputs=_outputs(ops, default_output, inputs or {}),
                )
            measured = dict(ops.eval_metric_ops or {})
            for name, metric in (metrics or {}).items():
                spec = metric if isinstance(metric, MetricSpec) else MetricSpec(metric)
                measured[name] = spec.create_metric_ops(features, labels, ops.predictions)
            return EstimatorSpec(
                mode,
                loss=ops.loss,
                train_op=ops.train_op,
                eval_metric_ops={name: _as_pair(metric) for name, metric in measured.items()},
                training_chief_hooks=ops.training_chief_hooks,
                training_hooks=ops.training_hooks,
                scaffold=ops.scaffold,
            )

        return model_fn


def _as_pair(metric: Any) -> Any:
    """A plain tensor is a metric too. Its value is that of the last batch."""
    if not tf.is_tensor(metric):
        return metric
    zeros = tf.zeros(metric.shape, metric.dtype)
    last = v1.Variable(zeros, trainable=False, collections=[v1.GraphKeys.LOCAL_VARIABLES])
    return tf.identity(last), tf.group(last.assign(metric))


def _as_input_fn(
    x: Arrays | None,
    y: Arrays | None,
    input_fn: InputFn | None,
    batch_size: int | None,
    training: bool = False,
) -> InputFn:
    if (x is None) == (input_fn is None):
        raise ValueError("Give either `x` or `input_fn`.")
    if input_fn is not None:
        if y is not None or batch_size is not None:
            raise ValueError("`y` and `batch_size` go with `x`. An `input_fn` makes whole batches.")
        return input_fn
    arrays = tuple(
        {key: np.asarray(part[key]) for key in part} if isinstance(part, dict) else np.asarray(part)
        for part in (x, y)
        if part is not None
    )
    rows = len(tf.nest.flatten(arrays)[0])

    def batches() -> tf.data.Dataset:
        examples = tf.data.Dataset.from_tensor_slices(arrays[0] if y is None else arrays)
        batched = (examples.shuffle(rows) if training else examples).batch(batch_size or rows)
        return batched.repeat() if training else batched

    return batches


def _outputs(
    ops: ModelFnOps, default: str | None, inputs: Mapping[str, tf.Tensor]
) -> dict[str, ExportOutput]:
    """The signatures of an export, under the keys that 1.15 gives them."""
    predictions = ops.predictions
    tensors = predictions if isinstance(predictions, dict) else {PredictionKey.GENERIC: predictions}
    alternatives = ops.output_alternatives or {
        "default_output_alternative": (ProblemType.UNSPECIFIED, tensors)
    }
    if default is None and len(alternatives) == 1:
        (default,) = alternatives
    if default not in alternatives:
        raise ValueError(
            f"`default_output_alternative_key` must be in {list(alternatives)}, not {default!r}."
        )
    outputs = {key: _output(kind, outs, inputs) for key, (kind, outs) in alternatives.items()}
    named = {f"default_input_alternative:{key}": output for key, output in outputs.items()}
    return {**named, tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: outputs[default]}


def _output(
    problem: int, tensors: Mapping[str, tf.Tensor], inputs: Mapping[str, tf.Tensor]
) -> ExportOutput:
    """A classifier of serialized examples gets a classifying signature, all else a plain one."""
    takes_examples = [tensor.dtype for tensor in inputs.values()] == [tf.string]
    scores = tensors.get(PredictionKey.PROBABILITIES, tensors.get(PredictionKey.SCORES))
    if problem != ProblemType.CLASSIFICATION or not takes_examples or scores is None:
        return PredictOutput(dict(tensors))
    classes = tensors.get(PredictionKey.CLASSES)
    if classes is None or classes.dtype != tf.string:
        classes = tf.broadcast_to(tf.as_string(tf.range(tf.shape(scores)[1])), tf.shape(scores))
    return ClassificationOutput(scores, classes)
