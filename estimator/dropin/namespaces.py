"""Modules made from the rows of the table, whose names are imported when they are used."""

import functools
import importlib
import operator
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .table import TABLE

PACKAGE = "tf_estimator_next"

_MODULE_NAMES = {
    "package": "estimator",
    "v1": "tensorflow.compat.v1.estimator",
    "v2": "tensorflow.estimator",
    "keras_v1": "tensorflow.compat.v1.keras.estimator",
    "keras_v2": "tensorflow.keras.estimator",
    "old": "tensorflow_estimator.python.estimator",
}


def entries(key: str) -> dict[str, tuple[str, str]]:
    """Maps each name in a row of the table to its source and the name it has there."""
    found = {}
    for source, names in TABLE[key].items():
        for entry in names.split():
            name, _, original = entry.partition("=")
            found[name] = (source, original or name)
    return found


def children(key: str) -> list[str]:
    """The names of the rows directly under `key`."""
    return [row.rpartition(".")[2] for row in TABLE if row.rpartition(".")[0] == key]


def resolve(source: str, name: str) -> Any:
    """Returns `name` from a source as the table writes it."""
    if source == "rows":
        return namespace(name)
    if source == "subpackages":
        return importlib.import_module(f".{name}", PACKAGE)
    if source in TABLE:
        return getattr(namespace(source), name)
    try:
        if source.startswith("tf."):
            return operator.attrgetter(f"{source[3:]}.{name}")(__import__("tensorflow"))
        return getattr(importlib.import_module(source, PACKAGE), name)
    except AttributeError as error:
        # Left as it is, `hasattr` and `from ... import` would report a name that does not exist.
        raise ImportError(f"Could not load {name} from {source}: {error}") from error


class Namespace(ModuleType):
    """One row of the table. Nothing is cached, so a patch at the source shows, and ends, here."""

    def __init__(self, key: str) -> None:
        root, dot, rest = key.partition(".")
        super().__init__(_MODULE_NAMES.get(root, root) + dot + rest)
        self._key = key
        self._entries = entries(key) | {name: ("rows", f"{key}.{name}") for name in children(key)}
        self.__all__ = sorted(name for name in self._entries if not name.startswith("_"))
        self.__path__ = []
        self.__spec__ = ModuleSpec(self.__name__, None, is_package=True)

    def __getattr__(self, name: str) -> Any:
        if name not in self._entries:
            message = f"module {self.__name__!r} has no attribute {name!r}"
            if self._key.startswith("old."):
                message += ". Of 2.15's internal names, it has only: " + ", ".join(self._entries)
            raise AttributeError(message)
        return resolve(*self._entries[name])

    def _child(self, name: str) -> "Namespace | None":
        source, key = self._entries.get(name, ("", ""))
        return namespace(key) if source == "rows" else None

    def __dir__(self) -> list[str]:
        return sorted({*self._entries, *vars(self)} - {"_key", "_entries"})

    def __reduce__(self) -> tuple[Callable[[str], "Namespace"], tuple[str]]:
        return namespace, (self._key,)


@functools.cache
def namespace(key: str) -> Namespace:
    """The one module of the row `key`."""
    return Namespace(key)
