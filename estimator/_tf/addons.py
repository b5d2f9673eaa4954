"""The private modules of Keras 2 that TensorFlow Addons looks for under `keras`."""

import importlib
import sys


def alias_keras_engine() -> None:
    """Makes `keras.src.engine`, which Keras 3 does not have, the module of Keras 2."""
    sys.modules.setdefault("keras.src.engine", importlib.import_module("tf_keras.src.engine"))


def give_keras_2_to_multi_optimizer(module_name: str) -> None:
    """Replaces the two modules of Keras 3 that `MultiOptimizer` mistakes for those of Keras 2."""
    vars(sys.modules[module_name]).update(
        backend=importlib.import_module("tf_keras.src.backend"),
        tf_utils=importlib.import_module("tf_keras.src.utils.tf_utils"),
    )
