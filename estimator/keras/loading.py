"""Finds which Keras a model, or a saved model, belongs to."""

import importlib
import importlib.util
import json
import os
import sys
import tempfile
import zipfile
from typing import Any

import tensorflow as tf

from ..paths import is_local
from .keras2 import Keras2Source
from .keras3 import Keras3Source
from .source import Source


def as_source(model: Any, custom_objects: dict[str, Any]) -> Source:
    for package, kind in (("tf_keras", Keras2Source), ("keras", Keras3Source)):
        keras = sys.modules.get(package)
        if keras and isinstance(model, keras.Model):
            return kind(keras, model, custom_objects)
    raise TypeError(
        f"`keras_model` must be a Keras model. Received: {model!r}. For a saved model, "
        "use `keras_model_path`."
    )


def load_model(path: str, custom_objects: dict[str, Any] | None) -> Any:
    """Loads a model with the Keras that saved it, where that is installed."""
    if not tf.io.gfile.exists(path):
        raise OSError(f"`keras_model_path` must name a saved Keras model. There is none at {path}.")
    if tf.io.gfile.isdir(path):
        is_keras_2 = tf.saved_model.contains_saved_model(path)
    elif is_local(path):
        is_keras_2 = _keras_version(path).startswith("2.")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            local = os.path.join(scratch, os.path.basename(path))
            tf.io.gfile.copy(path, local)
            return load_model(local, custom_objects)
    package = "tf_keras" if is_keras_2 and importlib.util.find_spec("tf_keras") else "keras"
    return importlib.import_module(package).models.load_model(path, custom_objects=custom_objects)


def _keras_version(path: str) -> str:
    """What a `.keras` or HDF5 file says. Keras itself reports a file that is neither."""
    if zipfile.is_zipfile(path):
        metadata = zipfile.Path(path, "metadata.json")
        return json.loads(metadata.read_text())["keras_version"] if metadata.exists() else ""
    import h5py  # Keras depends on it.

    if not h5py.is_hdf5(path):
        return ""
    with h5py.File(path) as file:
        return tf.compat.as_str(file.attrs.get("keras_version", ""))
