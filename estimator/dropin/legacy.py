"""What `--legacy` adds for older programs: Keras 2 as `tf.keras`, and names that have moved."""

import collections
import importlib
import inspect
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

from .._tf.modules import MOVED_NAMES, has_loaded_keras, keras_2_api_folder
from ..import_hooks import after_import
from .finder import FINDER, loaded_api_modules
from .keras2 import require_keras_2

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    """`inspect.getargspec`, which Python 3.11 removed."""
    return ArgSpec(*inspect.getfullargspec(func)[:4])


def enable() -> None:
    """Makes the changes, those to TensorFlow as soon as it is imported."""
    if FINDER.is_needed():
        _select_keras_2()
    vars(inspect).setdefault("getargspec", getargspec)
    after_import("tensorflow", _restore_moved_names)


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


def _restore_moved_names() -> None:
    tf = sys.modules["tensorflow"]
    for module, names in MOVED_NAMES.items():
        for old, new in names.items():
            vars(importlib.import_module(module)).setdefault(old, operator.attrgetter(new)(tf))
