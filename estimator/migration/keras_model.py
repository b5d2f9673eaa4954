"""Turns a linear, DNN or combined Estimator into a Keras 3 model of Keras's own layers."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from keras import KerasTensor, layers, ops

from .. import heads
from ..canned.columns import checked_columns
from ..core import Estimator, EstimatorV1
from ..heads.keys import PredictionKeys
from ..heads.v1 import unwrapped
from ..paths import PathLike, as_text
from . import keras_functions
from .keras_features import Features, unused_token
from .keras_functions import NoLayer
from .keras_networks import Networks
from .keras_weights import require_eager
from .variables import Checkpoint

_REGRESSION_HEADS = (
    heads.RegressionHead,
    heads.PoissonRegressionHead,
    heads.LogisticRegressionHead,
)


def to_keras(
    estimator: EstimatorV1,
    *,
    feature_specs: Mapping[str, tf.TypeSpec] | None = None,
    checkpoint_path: PathLike | None = None,
) -> keras.Model:
    """Returns a trained linear, DNN or combined model, with its feature columns, in Keras 3.

        model = estimator.to_keras(classifier)
        model.predict({"age": tf.constant([31.0]), "city": tf.constant(["Oslo"])})
        model.save("classifier.keras")  # It loads without this package.

    Args:
        estimator: A linear, DNN or combined model, of v1 or v2.
        feature_specs: The features as the `input_fn` yields them, which for a dataset of features
            and labels is `input_fn().element_spec[0]`. Without it, each categorical feature is
            one dense value in a row. A sparse or ragged feature becomes an input of any width,
            padded with "" or -1.
        checkpoint_path: The checkpoint to use instead of the newest.

    Returns:
        A functional model from a dict of features to a dict with the Estimator's predictions,
        but for `all_class_ids` and `all_classes`. `classes` is there if the head has a vocabulary.

    Raises:
        ValueError: If the model is of another kind, has no checkpoint, or has a column, a function
            or a head that Keras's own layers cannot express. The message names it.
        RuntimeError: If eager execution is off.
    """
    require_eager("to_keras")
    architecture = getattr(getattr(estimator, "_model_fn", None), "architecture", None)
    if architecture is None or not (architecture.linear or architecture.dnn):
        raise ValueError(
            "`estimator` must be a linear, DNN or combined model, as it is before `add_metrics`. "
            f"Received: a {type(estimator).__name__}. For any other model, write it in Keras and "
            "call `load_into_keras`."
        )
    specs = feature_specs or {}
    if not (isinstance(specs, Mapping) and all(isinstance(s, tf.TypeSpec) for s in specs.values())):
        raise ValueError(
            "`feature_specs` must be a dict of specs, such as `input_fn().element_spec[0]`. "
            f"Received: {feature_specs!r}"
        )
    if not (path := checkpoint_path or estimator.latest_checkpoint()):
        raise ValueError(f"`estimator` has no checkpoint in {estimator.model_dir}. Train it first.")
    head, linear, dnn = architecture.head, architecture.linear, architecture.dnn
    columns = [c for part in (dnn, linear) if part for c in checked_columns(part.feature_columns)]
    features = Features(columns, specs)
    checkpoint = Checkpoint(as_text(path, "checkpoint_path"))
    is_v2 = isinstance(estimator, Estimator)
    builder = Networks(features, checkpoint, head.logits_dimension, is_v2)
    try:
        outputs = _predictions(head, builder.logits(dnn, linear))
    except NoLayer as refusal:
        raise ValueError(
            f"Keras's own layers cannot express this model: {refusal}. Write the model in Keras "
            "with layers of your own, and fill it with `load_into_keras`."
        ) from None
    if unused := builder.unused_variables():
        tf.get_logger().warning(
            "The Keras model has no place for these variables of %s, so it may not predict as the "
            "trained one did: %s. Create `estimator` with the arguments that it was trained with.",
            checkpoint.prefix,
            unused,
        )
    for key in [key for key, value in outputs.items() if value.dtype == "float32"]:
        # Keras names an output's loss and metrics after its last layer.
        outputs[key] = layers.Identity(name=features.name(key))(outputs[key])
    features.rename_namesakes(outputs.values())
    return keras.Model(features.inputs, outputs)


def _predictions(head: Any, logits: KerasTensor) -> dict[str, KerasTensor]:
    """A subclass of a head may predict anything, so only the built-in classes are known."""
    head = unwrapped(head)
    kind, outputs = type(head), {PredictionKeys.LOGITS: logits}
    if kind in _REGRESSION_HEADS and head._inverse_link_fn is None:
        return {PredictionKeys.PREDICTIONS: logits}
    if kind in _REGRESSION_HEADS:
        predicted = keras_functions.apply(head._inverse_link_fn, logits, "inverse_link_fn")
        return outputs | {PredictionKeys.PREDICTIONS: predicted}
    if kind is heads.BinaryClassHead:
        both = layers.Concatenate()([ops.zeros_like(logits), logits])
        return outputs | {PredictionKeys.LOGISTIC: ops.sigmoid(logits)} | _best_class(head, both)
    if kind is heads.MultiClassHead:
        return outputs | _best_class(head, logits)
    if kind is heads.MultiLabelHead:
        return outputs | {PredictionKeys.PROBABILITIES: ops.sigmoid(logits)}
    if kind is not heads.MultiHead:
        raise NoLayer(f"its head is a {kind.__name__}, which is not a built-in one")
    outputs, start = {}, 0
    for name, part in head._heads.items():
        own = logits[:, start : (start := start + part.logits_dimension)]
        outputs |= {f"{name}_{key}": value for key, value in _predictions(part, own).items()}
    return outputs


def _best_class(head: Any, logits: KerasTensor) -> dict[str, KerasTensor]:
    ids = ops.cast(ops.top_k(logits, 1)[1], "int64")  # LiteRT cannot convert Keras's argmax.
    outputs = {PredictionKeys.PROBABILITIES: ops.softmax(logits), PredictionKeys.CLASS_IDS: ids}
    if vocabulary := head._classes.vocabulary:
        words = list(map(tf.compat.as_text, vocabulary))
        names = layers.StringLookup(
            vocabulary=words, num_oov_indices=0, oov_token=unused_token(words), invert=True
        )
        outputs[PredictionKeys.CLASSES] = names(ids)
    return outputs
