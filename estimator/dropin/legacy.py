"""What `--legacy` adds for older programs: Keras 2 as `tf.keras`, and names that have moved."""

import os
import sys

from .._tf.modules import has_loaded_keras, keras_2_api_folder
from ..tf1 import addons
from . import moved_names, removed_from_numpy, removed_from_protobuf, removed_from_python
from .finder import FINDER, loaded_api_modules
from .keras2 import require_keras_2


def enable() -> None:
    """Makes the changes. A second call does nothing."""
    if FINDER.is_needed():
        _select_keras_2()
        addons.enable()
    restore_names()


def restore_names() -> None:
    """Has each module that lost names get them back when it is imported."""
    moved_names.restore()
    removed_from_python.restore()
    removed_from_numpy.restore()
    removed_from_protobuf.restore()


def _select_keras_2() -> None:
    require_keras_2("Legacy mode")
    if os.environ.get("TF_USE_LEGACY_KERAS") in ("true", "True", "1"):
        return
    roots = [(sys.modules[name], version) for name, version in loaded_api_modules("")]
    if any(has_loaded_keras(module) for module, _ in roots):
        raise RuntimeError(
            "Legacy mode makes tf.keras Keras 2, but this program has already used it as Keras 3. "
            "Call estimator.install(legacy=True) before the first use of tf.keras, or start the "
            "program with `estimator run --legacy`."
        )
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    for module, version in roots:
        module.__path__.insert(0, keras_2_api_folder(version))
