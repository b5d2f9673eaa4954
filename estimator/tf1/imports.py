"""Intercepts imports of TensorFlow, and gives TensorFlow 1 code the modules of `views.py`.

An import finder cannot do this. It is asked once for each module, not once for each importer.
"""

import builtins
import functools
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from ..dropin.aliases import alias_spec
from ..import_hooks import is_real_import
from .packages import is_tf1_code
from .views import tf1_module, with_moved_names_listed

# 1.15 kept its files in a package named `tensorflow_core`, and editors added imports of that.
_ROOTS = ("tensorflow", "tensorflow_core")
_CONTRIB = "tensorflow.contrib"
# These import by name for their callers, as `mock.patch("tensorflow.gfile.Exists")` does.
_INTERMEDIARIES = sys.stdlib_module_names | {"mock"}


def _tensorflow_path(name: str) -> str | None:
    root, dot, rest = name.partition(".")
    return f"tensorflow{dot}{rest}" if root in _ROOTS else None


def _is_called_by_tf1_code() -> bool:
    """Whether the function that calls this was called by TensorFlow 1 code, or on its behalf."""
    frame: FrameType = sys._getframe(2)
    while frame.f_back and _acts_for_its_caller(frame):
        frame = frame.f_back
    return is_tf1_code(frame.f_globals)


def _acts_for_its_caller(frame: FrameType) -> bool:
    """True for an intermediary, and for code that was given to `exec` as text."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    has_no_file = "__file__" not in frame.f_globals and package != "__main__"
    return has_no_file or package in _INTERMEDIARIES


def _import_for_tf1(path: str, fromlist: Sequence[str] | None) -> ModuleType:
    """What `__import__` returns: the module for `from path import ...`, and else its root."""
    module = tf1_module(path)
    if path.startswith(_CONTRIB):
        sys.modules.setdefault(path, module)  # `pickle` imports a module, then looks for it there.
    if not fromlist:
        return tf1_module("tensorflow")
    if "*" in fromlist:
        return with_moved_names_listed(path, module)
    for name in fromlist:
        if hasattr(module, "__path__") and not hasattr(module, name):
            try:
                tf1_module(f"{path}.{name}")
            except ModuleNotFoundError as error:
                # If the name is no submodule either, Python goes on to report it as missing.
                if error.name != f"{path}.{name}":
                    raise
    return module


def _intercept_imports() -> None:
    real_import, real_import_module = builtins.__import__, importlib.import_module

    @functools.wraps(real_import)
    def import_statement(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if not level and (path := _tensorflow_path(name)) and _is_called_by_tf1_code():
            return _import_for_tf1(path, fromlist)
        return real_import(name, globals, locals, fromlist, level)

    @functools.wraps(real_import_module)
    def import_module(name: str, package: str | None = None) -> ModuleType:
        full_name = importlib.util.resolve_name(name, package) if package else name
        if (path := _tensorflow_path(full_name)) and _is_called_by_tf1_code():
            return tf1_module(path)
        return real_import_module(name, package)

    builtins.__import__, importlib.import_module = import_statement, import_module


class _ContribFinder:
    """Serves `tensorflow.contrib` and the modules under it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _CONTRIB and not name.startswith(f"{_CONTRIB}."):
            return None
        from .contrib import modules

        rest = name[len(_CONTRIB) + 1 :]
        if module := modules.find_module(rest):
            return alias_spec(name, lambda: module)
        if (refusal := modules.refusal(rest)) and is_real_import():
            # With `name=`, `from tensorflow.contrib import x` would replace this message.
            raise ModuleNotFoundError(refusal)
        return None


def _rebind_earlier_imports() -> None:
    """Corrects `tf` in the program's modules that imported it before the mode was turned on."""
    tf: Any = sys.modules.get("tensorflow")
    if tf is None:
        return
    roots = (tf, tf.compat.v1, sys.modules.get("tensorflow.compat.v1", tf))
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        bound = [name for name, value in names.items() if any(value is root for root in roots)]
        if bound and is_tf1_code(names):
            names.update(dict.fromkeys(bound, tf1_module("tensorflow")))


@functools.cache
def enable() -> None:
    """Turns TensorFlow 1 mode on for this process. A second call does nothing."""
    sys.meta_path.insert(0, _ContribFinder())
    _intercept_imports()
    _rebind_earlier_imports()
