"""Puts back the names and modules that TensorFlow has moved since 1.15 and 2.15.

Names are only added, and each is looked up when it is used, so nothing that works changes.
"""

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._tf import moved_names as tables
from .._tf.modules import add_fallback
from ..import_hooks import after_import
from .aliases import alias_spec
from .namespaces import parse_row


class MovedNames:
    """One row of a table of moved names."""

    def __init__(self, row: dict[str, list[str]]) -> None:
        self.places = parse_row({source: " ".join(names) for source, names in row.items()})
        # The module that has taken over from this one, if it has moved whole.
        self.successor = self.places.pop("*", (None, None))[0]

    def get(self, name: str) -> Any:
        """The object that had this name, or `NotImplemented` if the row does not know it."""
        if name in self.places:
            source, new_name = self.places[name]
            if not hasattr(_load(source), new_name):
                importlib.__import__(source, fromlist=[new_name])  # It may be a submodule.
            return getattr(_load(source), new_name)
        if self.successor and not name.startswith("__"):
            return getattr(_load(self.successor), name, NotImplemented)
        return NotImplemented


def _load(source: str) -> Any:
    """The module `source`. A public one is reached from `tf`, as an import would copy it."""
    parent, _, child = source.rpartition(".")
    is_public = parent.startswith("tensorflow") and not source.startswith("tensorflow.python")
    return getattr(_load(parent), child) if is_public else importlib.import_module(source)


@functools.cache
def _packages() -> frozenset[str]:
    """The packages above the modules of the table."""
    return tables.packages_above(tables.moved())


class _GoneModuleFinder:
    """Stands last in `sys.meta_path`, and makes the modules of the table that no longer exist."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(("tensorflow.", "tf_keras.")):
            return None
        row = MovedNames(tables.moved().get(name, {}))
        has_submodules = name in _packages()
        if row.successor and not row.places and not has_submodules:
            return alias_spec(name, functools.partial(_load, row.successor))
        if name in tables.moved() or has_submodules:
            # An empty package. The callback that `restore` registered gives it its names.
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make the module."""

    def exec_module(self, module: ModuleType) -> None:
        """Leaves the module empty."""


def _add_names(module_name: str, row: dict[str, list[str]]) -> None:
    names = MovedNames(row)
    module = sys.modules[module_name]
    if module.__name__ != names.successor:
        add_fallback(module, names.get)


def _add_submodules(package: str) -> None:
    """An old package imported its submodules itself, so programs use them as attributes."""

    def submodule(name: str) -> Any:
        path = f"{package}.{name}"
        is_known = path in tables.moved() or path in _packages()
        return importlib.import_module(path) if is_known else NotImplemented

    add_fallback(sys.modules[package], submodule)


def _import_names(module: str) -> list[str]:
    """All the names under which the module `module` may be imported."""
    for copies in (tables.KERAS_API_COPIES, tables.V1_API_COPY):
        for prefix, other in copies.items():
            if module.startswith(prefix):
                return [module, other + module.removeprefix(prefix)]
    return [module]


@functools.cache
def restore() -> None:
    """Has each module get its old names when it is imported. A second call does nothing."""
    sys.meta_path.append(_GoneModuleFinder())
    for module, row in tables.moved().items():
        for name in _import_names(module):
            after_import(name, functools.partial(_add_names, name, row))
    for package in _packages():
        if package.startswith("tensorflow.python."):
            after_import(package, functools.partial(_add_submodules, package))
