"""`tf.keras.estimator`: an Estimator from a compiled model of Keras 2 or Keras 3."""

import os
from typing import Any

from ..config import RunConfig
from ..core import Estimator, EstimatorV1
from .checkpoints import FORMATS, carry_weights
from .loading import as_source, load_model
from .model_fn import KerasModelFn

__all__ = ["model_to_estimator", "model_to_estimator_v1"]


def model_to_estimator(
    keras_model: Any = None,
    keras_model_path: str | os.PathLike | None = None,
    custom_objects: dict[str, Any] | None = None,
    model_dir: str | os.PathLike | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str = "checkpoint",
    metric_names_map: dict[str, str] | None = None,
    export_outputs: dict[str, Any] | None = None,
) -> Estimator:
    """Returns an Estimator that trains a copy of a compiled Keras model, from its weights.

        model.compile("adam", "mse", metrics=["mae"])
        estimator = tf.keras.estimator.model_to_estimator(model, model_dir="run")
        estimator.train(input_fn, steps=100)

    Features and labels are a tensor, a sequence, or a dict by the names of the model's inputs and
    outputs. To weigh samples, make the features `{"features": ..., "sample_weights": ...}`.

    Args:
        keras_model: The model. Give this or `keras_model_path`.
        keras_model_path: Where `model.save` put a compiled model.
        custom_objects: The classes and functions that the model's config names.
        model_dir: The folder for checkpoints and summaries.
        config: The Estimator's settings.
        checkpoint_format: "checkpoint" keys variables by their place in the model, as
            `tf.train.Checkpoint` does. "saver" keys them by name.
        metric_names_map: For each of the model's metrics, the key to report it under.
        export_outputs: Output names mapped to `ExportOutput` classes, each of which adds a
            signature to an export.
    """
    return _convert(Estimator, **locals())


def model_to_estimator_v1(
    keras_model: Any = None,
    keras_model_path: str | os.PathLike | None = None,
    custom_objects: dict[str, Any] | None = None,
    model_dir: str | os.PathLike | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str = "saver",
    metric_names_map: dict[str, str] | None = None,
    export_outputs: dict[str, Any] | None = None,
) -> EstimatorV1:
    """`model_to_estimator`, for a v1 Estimator that saves variables by name.

    estimator = tf.compat.v1.keras.estimator.model_to_estimator(model)
    """
    return _convert(EstimatorV1, **locals())


def _convert(
    kind: type,
    keras_model: Any,
    keras_model_path: str | os.PathLike | None,
    custom_objects: dict[str, Any] | None,
    model_dir: str | os.PathLike | None,
    config: RunConfig | None,
    checkpoint_format: str,
    metric_names_map: dict[str, str] | None,
    export_outputs: dict[str, Any] | None,
) -> Any:
    if (keras_model is None) == (keras_model_path is None):
        raise ValueError(
            "Give exactly one of `keras_model` and `keras_model_path`. "
            f"Received: {keras_model!r} and {keras_model_path!r}"
        )
    if checkpoint_format not in FORMATS:
        raise ValueError(
            f"`checkpoint_format` must be one of {FORMATS}. Received: {checkpoint_format!r}"
        )
    if keras_model_path is not None:
        keras_model = load_model(os.fsdecode(keras_model_path), custom_objects)
    source = as_source(keras_model, custom_objects or {})
    model_fn = KerasModelFn(source, checkpoint_format, metric_names_map, export_outputs or {})
    estimator = kind(model_fn, model_dir, config)
    estimator._warm_start_settings = carry_weights(source, checkpoint_format, estimator)
    return estimator
