"""Finds which Keras a model, or a saved model, belongs to."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import tempfile
import zipfile
from typing import TYPE_CHECKING

import tensorflow as tf

from .. import storage
from ..paths import is_local
from .keras2 import Keras2Source
from .keras3 import Keras3Source
from .source import SourceModel

if TYPE_CHECKING:
    import keras


def as_source(model: keras.Model, custom_objects: dict[str, object]) -> SourceModel:
    """Wraps a model in the class for its Keras, without importing the other Keras."""
    for name, source_class in (("tf_keras", Keras2Source), ("keras", Keras3Source)):
        package = sys.modules.get(name)
        if package and isinstance(model, package.Model):
            return source_class(package, model, custom_objects)
    raise TypeError(
        f"`keras_model` must be a Keras model. Received: {model!r}. For a saved model, "
        "use `keras_model_path`."
    )


def load_model(path: str, custom_objects: dict[str, object] | None) -> keras.Model:
    """Loads a model with the Keras that saved it, where that is installed."""
    if not storage.exists(path):
        raise OSError(f"`keras_model_path` must name a saved Keras model. There is none at {path}.")
    if storage.is_folder(path):
        is_keras_2 = tf.saved_model.contains_saved_model(path)
    elif is_local(path):
        is_keras_2 = _keras_version(path).startswith("2.")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            local = os.path.join(scratch, os.path.basename(path))
            storage.copy(path, local)
            return load_model(local, custom_objects)
    package = "tf_keras" if is_keras_2 and importlib.util.find_spec("tf_keras") else "keras"
    return importlib.import_module(package).models.load_model(path, custom_objects=custom_objects)


def _keras_version(path: str) -> str:
    """The version that saved a `.keras` or HDF5 file, or "" for a file that is neither."""
    if zipfile.is_zipfile(path):
        metadata = zipfile.Path(path, "metadata.json")
        return json.loads(metadata.read_text())["keras_version"] if metadata.exists() else ""
    import h5py  # Keras depends on it.

    if not h5py.is_hdf5(path):
        return ""
    with h5py.File(path) as file:
        return tf.compat.as_str(file.attrs.get("keras_version", ""))
