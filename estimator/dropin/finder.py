"""The import finder: it serves the old module paths, and completes TensorFlow's own modules."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._tf.modules import add_lazy_names
from ..import_hooks import find_later_spec, with_callback
from .aliases import alias_spec
from .hints import explain_missing_v1_names
from .keras2 import V1Module, v1_module
from .namespaces import Namespace, namespace
from .table import IMPORT_PATHS

# TensorFlow runs each file of its API once for each name that it is imported under, so `compat.v1`
# is several module objects. The innermost `compat.vN` in a name decides the version.
_API_NAME = re.compile(r"tensorflow(?:\._api\.v2)?(?:\.compat\.(v[12]))*(?:\.(.+))?")
_COMPLETED = ("", "keras", "nn", "data.experimental")
_KERAS_3 = "keras._tf_keras.keras"


def _parse(name: str) -> tuple[str, str | None]:
    """Splits `tensorflow.compat.v1.nn` into `v1` and `nn`. The latter is None outside the API."""
    if name == _KERAS_3:
        return "v2", "keras"
    match = _API_NAME.fullmatch(name)
    return (match[1] or "v2", match[2] or "") if match else ("v2", None)


def loaded_api_modules(*paths: str) -> list[tuple[str, str]]:
    """The name and version of each imported module that is `tf.<path>` in some version."""
    return [(name, _parse(name)[0]) for name in list(sys.modules) if _parse(name)[1] in paths]


def _served(name: str) -> Namespace | None:
    """The namespace that the import path `name` stands for, if any."""
    version, rest = _parse(name)
    if rest == "estimator":
        return namespace(version)
    if rest == "keras.estimator":
        return namespace(f"keras_{version}")
    if name in IMPORT_PATHS:
        return namespace(IMPORT_PATHS[name])
    parent_name, _, child = name.rpartition(".")
    parent = sys.modules.get(parent_name)
    return parent._child(child) if isinstance(parent, Namespace) else None


class Finder:
    """Stands first in `sys.meta_path`, ahead of any leftover `tensorflow-estimator`."""

    def __init__(self) -> None:
        self._attached = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "tensorflow":
            return with_callback(find_later_spec(self, name, path), self.catch_up)
        if name.partition(".")[0] == "tensorflow_estimator":
            if not self.is_needed():
                return None
        elif not (self._attached and name.startswith(("tensorflow.", _KERAS_3))):
            return None
        if served := _served(name):
            return alias_spec(name, lambda: served)
        version, rest = _parse(name)
        if rest in _COMPLETED:
            return with_callback(find_later_spec(self, name, path), lambda: _complete(name))
        if version == "v1" and rest and (load := v1_module(rest)):
            return alias_spec(name, load)
        return None

    def is_needed(self) -> bool:
        """Whether TensorFlow is there and has no Estimator of its own. Does not import it."""
        loaded = sys.modules.get("tensorflow")
        spec = getattr(loaded, "__spec__", None) or find_later_spec(self, "tensorflow", None)
        if not spec or not spec.origin:
            return False
        folder = os.path.dirname(spec.origin)
        return not os.path.exists(os.path.join(folder, "python", "estimator", "__init__.py"))

    def catch_up(self) -> None:
        """Completes the modules of TensorFlow that are imported already."""
        if "tensorflow" not in sys.modules:
            return
        if not self._attached and self.is_needed():
            self._attached = True
            for name, _ in loaded_api_modules(*_COMPLETED):
                _complete(name)
            explain_missing_v1_names()


def _complete(name: str) -> None:
    """Adds what 2.15 had to one module of TensorFlow's API."""
    module: Any = sys.modules[name]
    version, rest = _parse(name)
    if rest == "data.experimental":
        add_lazy_names(module, namespace("data"))
    elif rest == "keras":
        # Keras 3 has one module for v1 and v2. A plain attribute would be copied from it over
        # the one that v1's lazy loader gets below.
        holder: Any = ModuleType(name)
        holder.__all__, holder.estimator = ["estimator"], namespace(f"keras_{version}")
        add_lazy_names(module, holder)
    elif rest == "nn" and version == "v1":
        module.rnn_cell = V1Module("nn.rnn_cell")
    elif rest == "" and hasattr(module, "keras"):
        module.estimator = namespace(version)
        if version == "v1":
            vars(module.keras)["estimator"] = namespace("keras_v1")
            module.layers = V1Module("layers")
            module.nn.rnn_cell = V1Module("nn.rnn_cell")


FINDER = Finder()
