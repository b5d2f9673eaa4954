"""`tf.keras.estimator`: an Estimator from a compiled model of Keras 2 or Keras 3.

Each graph needs variables of its own, so the Estimator's `model_fn` (`model_fn.py`) copies the
model from its config (`source.py`, `keras2.py`, `keras3.py`). The model's weights reach the copies
through a checkpoint, from which the Estimator warm-starts (`initial_weights.py`).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from ..config import RunConfig
from ..core import Estimator, EstimatorV1
from ..export import ExportOutput
from ..paths import PathLike, as_text
from .initial_weights import warm_start_settings
from .loading import as_source, load_model
from .model_fn import KerasModelFn
from .savers import FORMATS

if TYPE_CHECKING:
    import keras

__all__ = ["model_to_estimator", "model_to_estimator_v1"]

EstimatorT = TypeVar("EstimatorT", Estimator, EstimatorV1)


def model_to_estimator(
    keras_model: keras.Model | None = None,
    keras_model_path: PathLike | None = None,
    custom_objects: dict[str, object] | None = None,
    model_dir: PathLike | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str = "checkpoint",
    metric_names_map: dict[str, str] | None = None,
    export_outputs: dict[str, type[ExportOutput]] | None = None,
) -> Estimator:
    """Returns an Estimator that trains a copy of a compiled Keras model.

        model.compile("adam", "mse", metrics=["mae"])
        estimator = tf.keras.estimator.model_to_estimator(model, model_dir="run")
        estimator.train(input_fn, steps=100)

    Features and labels are a tensor, a sequence, or a dict by the names of the model's inputs and
    outputs. To weigh samples, make the features `{"features": ..., "sample_weights": ...}`.

    Until `model_dir` has a checkpoint, the Estimator starts from the model's present weights, which
    are saved in `model_dir/keras`. If you have put a checkpoint there, it starts from that instead.

    Args:
        keras_model: A compiled model of Keras 2 or Keras 3. Give this or `keras_model_path`.
        keras_model_path: Where `model.save` put a compiled model.
        custom_objects: The classes and functions that the model's config names, by name.
        model_dir: The folder for checkpoints and summaries. By default it is that of `config`, or
            else a temporary one.
        config: The Estimator's settings.
        checkpoint_format: "checkpoint" keys variables by their place in the model, as
            `tf.train.Checkpoint` does. "saver" keys them by name.
        metric_names_map: For each of the model's metrics, the key to report it under.
        export_outputs: Output names mapped to `ExportOutput` classes, each of which adds a
            signature to an export.

    Returns:
        The Estimator. Training it does not change `keras_model`.

    Raises:
        ValueError: If not exactly one of `keras_model` and `keras_model_path` is given, if
            `checkpoint_format` is unknown, if the model is not compiled or cannot be copied, or if
            a checkpoint that you put in `model_dir/keras` does not fit it.
        TypeError: If `keras_model` is not a Keras model.
        OSError: If there is nothing at `keras_model_path`.
    """
    return _convert(Estimator, **locals())


def model_to_estimator_v1(
    keras_model: keras.Model | None = None,
    keras_model_path: PathLike | None = None,
    custom_objects: dict[str, object] | None = None,
    model_dir: PathLike | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str = "saver",
    metric_names_map: dict[str, str] | None = None,
    export_outputs: dict[str, type[ExportOutput]] | None = None,
) -> EstimatorV1:
    """Returns a v1 Estimator that trains a copy of a compiled Keras model.

        model.compile("adam", "mse", metrics=["mae"])
        estimator = tf.compat.v1.keras.estimator.model_to_estimator(model, model_dir="run")

    Features and labels are a tensor, a sequence, or a dict by the names of the model's inputs and
    outputs. To weigh samples, make the features `{"features": ..., "sample_weights": ...}`.

    Until `model_dir` has a checkpoint, the Estimator starts from the model's present weights, which
    are saved in `model_dir/keras`. If you have put a checkpoint there, it starts from that instead.

    Args:
        keras_model: A compiled model of Keras 2 or Keras 3. Give this or `keras_model_path`.
        keras_model_path: Where `model.save` put a compiled model.
        custom_objects: The classes and functions that the model's config names, by name.
        model_dir: The folder for checkpoints and summaries. By default it is that of `config`, or
            else a temporary one.
        config: The Estimator's settings.
        checkpoint_format: "checkpoint" keys variables by their place in the model, as
            `tf.train.Checkpoint` does. "saver" keys them by name.
        metric_names_map: For each of the model's metrics, the key to report it under.
        export_outputs: Output names mapped to `ExportOutput` classes, each of which adds a
            signature to an export.

    Returns:
        A `tf.compat.v1.estimator.Estimator`. Training it does not change `keras_model`.

    Raises:
        ValueError: If not exactly one of `keras_model` and `keras_model_path` is given, if
            `checkpoint_format` is unknown, if the model is not compiled or cannot be copied, or if
            a checkpoint that you put in `model_dir/keras` does not fit it.
        TypeError: If `keras_model` is not a Keras model.
        OSError: If there is nothing at `keras_model_path`.
    """
    return _convert(EstimatorV1, **locals())


def _convert(
    estimator_class: type[EstimatorT],
    keras_model: keras.Model | None,
    keras_model_path: PathLike | None,
    custom_objects: dict[str, object] | None,
    model_dir: PathLike | None,
    config: RunConfig | None,
    checkpoint_format: str,
    metric_names_map: dict[str, str] | None,
    export_outputs: dict[str, type[ExportOutput]] | None,
) -> EstimatorT:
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
        keras_model = load_model(as_text(keras_model_path, "keras_model_path"), custom_objects)
    source = as_source(keras_model, custom_objects or {})
    model_fn = KerasModelFn(source, checkpoint_format, metric_names_map, export_outputs or {})
    estimator = estimator_class(model_fn, model_dir, config)
    # Only now is the folder known, since the Estimator may have made a temporary one.
    estimator._warm_start_settings = warm_start_settings(
        source, checkpoint_format, estimator.config
    )
    return estimator
