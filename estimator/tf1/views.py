"""The modules that TensorFlow 1 code gets when it imports TensorFlow or a part of it."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._tf import moved_names
from ..dropin.moved_names import MovedNames
from ..import_hooks import after_import

VERSION = "1.15.5"
# `imports.py` replaces `importlib.import_module` with a function that calls this module.
_import_module = importlib.import_module


class View(ModuleType):
    """A module that passes every name on to a real one, except for some that it overrides."""

    def __init__(
        self, path: str, real: ModuleType, overrides: dict[str, Callable[[], Any]]
    ) -> None:
        super().__init__(path, real.__doc__)
        original = sys.modules.get(path, real)
        for name in ("__file__", "__path__", "__spec__", "__loader__", "__package__"):
            if name in vars(original):
                vars(self)[name] = vars(original)[name]
        vars(self).update(_real=real, _overrides=overrides)

    def __getattr__(self, name: str) -> Any:
        if name in self._overrides:
            return self._overrides[name]()
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        path = f"{self.__name__}.{name}"
        try:
            value = getattr(self._real, name)
        except AttributeError:
            # TensorFlow hides internal packages such as `python`, even once they are imported.
            if path not in sys.modules and path not in _viewed_paths():
                raise AttributeError(
                    f"module {self.__name__!r} has no attribute {name!r}"
                ) from None
            value = _import_module(path)
        return _view(path) if path in _viewed_paths() and isinstance(value, ModuleType) else value

    def __setattr__(self, name: str, value: Any) -> None:
        """Patches the real module, so that a program's patch has the effect that it had on 1.15."""
        if name in self._overrides:
            self._overrides[name] = lambda: value
        else:
            setattr(self._real, name, value)

    def __delattr__(self, name: str) -> None:
        if self._overrides.pop(name, None) is None:
            delattr(self._real, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._real), *self._overrides})

    def __reduce__(self) -> tuple[Callable[[str], ModuleType], tuple[str]]:
        return tf1_module, (self.__name__,)


@functools.cache
def _viewed_paths() -> frozenset[str]:
    """The modules that have a view: those that override a name, and the packages above them."""
    stale = moved_names.superseded()
    return moved_names.packages_above(stale) | {*stale, "tensorflow.compat", "tensorflow.version"}


def _change_module(name: str, change: Callable[[ModuleType], None]) -> None:
    change(sys.modules[name])


@functools.cache
def _view(path: str) -> View:
    v1 = _import_module("tensorflow").compat.v1
    if path == "tensorflow":
        from .._tf import deprecation, v1_dimension, v1_keras_names, v1_variable
        from .contrib.modules import find_module

        # Only now, so that a child process that is no TensorFlow 1 program keeps v2 behavior.
        with deprecation.silence():
            v1.disable_v2_behavior()
        v1_variable.restore_positional_arguments()
        v1_dimension.accept_whole_floats()
        for name, change in v1_keras_names.CHANGES.items():
            after_import(name, functools.partial(_change_module, name, change))
        version = dict.fromkeys(["__version__", "VERSION"], lambda: VERSION)
        return View(path, v1, {**version, "contrib": lambda: find_module("")})
    if path == "tensorflow.compat":
        return View(path, v1.compat, {"v1": lambda: _view("tensorflow")})
    if path == "tensorflow.version":
        return View(path, v1.version, {"VERSION": lambda: VERSION})
    row = MovedNames(moved_names.superseded().get(path, {}))
    overrides: dict[str, Callable[[], Any]] = {
        name: functools.partial(row.get, name) for name in row.places
    }
    return View(path, _import_module(path), overrides)


def tf1_module(path: str) -> ModuleType:
    """Imports `tensorflow`, or a module under it, as TensorFlow 1 code should see it."""
    parent_path, _, name = path.rpartition(".")
    if not parent_path:
        return _view("tensorflow")
    # In 1.15 every public module could be imported by its name, so an attribute is enough.
    module = getattr(tf1_module(parent_path), name, None)
    if not isinstance(module, ModuleType):
        module = _import_module(path)
    return _view(path) if path in _viewed_paths() else module


def with_moved_names_listed(path: str, module: ModuleType) -> ModuleType:
    """What `from path import *` should read. A moved name is otherwise found only on request."""
    if path not in moved_names.moved():
        return module
    row = MovedNames(moved_names.moved()[path])
    public = getattr(module, "__all__", None) or dir(module)
    inherited = dir(_import_module(row.successor)) if row.successor else []
    names = {name for name in (*public, *row.places, *inherited) if not name.startswith("_")}
    listed = sorted(name for name in names if hasattr(module, name))
    return View(path, module, {"__all__": lambda: listed})
