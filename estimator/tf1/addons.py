"""Lets the archived `tensorflow_addons` package run where `tf.keras` is Keras 2."""

import importlib

from .._tf.addons import alias_keras_engine, give_keras_2_to_multi_optimizer
from ..import_hooks import after_import

_MULTI_OPTIMIZER = "tensorflow_addons.optimizers.discriminative_layer_training"


def enable() -> None:
    """Prepares for an import of Addons. It imports nothing, and Addons need not be installed."""
    # Addons imports its `utils` package before anything that needs Keras.
    after_import("tensorflow_addons.utils", alias_keras_engine)
    after_import(_MULTI_OPTIMIZER, lambda: give_keras_2_to_multi_optimizer(_MULTI_OPTIMIZER))
    after_import("tensorflow_addons", _prefer_python_ops)


def _prefer_python_ops() -> None:
    """Addons' C++ ops were compiled against TensorFlow 2.15, and load in no later release."""
    importlib.import_module("tensorflow_addons.options").disable_custom_kernel()
    # Its Python `gather_tree` compares tensors with `==`. With version 2 behaviour off that is
    # always false, and every beam comes out as end tokens alone.
    from .contrib.seq2seq.beams import gather_tree

    beam_search = importlib.import_module("tensorflow_addons.seq2seq.beam_search_decoder")
    vars(beam_search)["_gather_tree"] = gather_tree
