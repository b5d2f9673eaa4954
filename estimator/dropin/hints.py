"""Names the `--tf1` switch in the errors that a TensorFlow 1 program gets without it."""

import functools
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .._tf import moved_names
from .._tf.modules import add_fallback
from ..import_hooks import is_real_import
from . import SWITCH

# The modules of `tf` in which TensorFlow 1 programs most often miss a name.
_MODULES = ("", "train", "nn", "summary", "saved_model", "data", "feature_column", "image", "io")


def _hint(path: str) -> str | None:
    """What to tell code that asked for `tf.<path>`, if only TensorFlow 1 has that."""
    if path.startswith("_") or "._" in path or path not in moved_names.names_only_in(1):
        return None
    if os.environ.get(SWITCH, "").lower() == "tf1":
        return (
            f"tf.{path} is a name of TensorFlow 1, and this code was taken to be written for "
            "TensorFlow 2. If that is wrong, list its package in ESTIMATOR_TF1_PACKAGES."
        )
    return (
        f"tf.{path} is a name of TensorFlow 1. To run a TensorFlow 1 program unedited, start it "
        "with `estimator run --tf1`."
    )


def _explain_attribute(prefix: str, module_name: str, name: str) -> Any:
    if hint := _hint(prefix + name):
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}. {hint}")
    return NotImplemented


class _HintFinder:
    """Stands last in `sys.meta_path`, so that it is asked only for modules that do not exist."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        package, _, rest = name.partition(".")
        if package == "tensorflow" and (hint := _hint(rest)) and is_real_import():
            # With `name=`, `from tensorflow import contrib` would replace this message.
            raise ModuleNotFoundError(f"No module named {name!r}. {hint}")


def explain_missing_v1_names() -> None:
    """Adds the hint to failed look-ups and imports. The types of the errors stay the same."""
    tf = sys.modules["tensorflow"]
    for path in _MODULES:
        module = getattr(tf, path) if path else tf
        prefix = f"{path}." if path else ""
        add_fallback(module, functools.partial(_explain_attribute, prefix, module.__name__))
    sys.meta_path.append(_HintFinder())
