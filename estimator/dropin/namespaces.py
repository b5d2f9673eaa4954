"""Modules made from the rows of the table, whose names are imported when they are used."""

import functools
import importlib
import operator
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .name_groups import Row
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


def parse_row(row: Row) -> dict[str, tuple[str, str]]:
    """Maps each name in a row to its source and the name that it has there."""
    found = {}
    for source, names in row.items():
        for entry in names.split():
            name, _, original = entry.partition("=")
            found[name] = (source, original or name)
    return found


def entries(key: str) -> dict[str, tuple[str, str]]:
    """`parse_row` for a row of the table."""
    return parse_row(TABLE[key])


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


class LazyModule(ModuleType):
    """A package whose names are looked up at their source each time that they are used.

    Nothing is cached, so a patch at the source shows here, and ends here too. A subclass can
    override `_resolve` for sources of its own, and `_missing` to explain a name that is not there.
    """

    def __init__(self, name: str, entries: dict[str, tuple[str, str]]) -> None:
        super().__init__(name)
        self._entries = entries
        self.__all__ = sorted(name for name in entries if not name.startswith("_"))
        self.__path__ = []
        self.__spec__ = ModuleSpec(name, None, is_package=True)

    def __getattr__(self, name: str) -> Any:
        if name not in self._entries:
            raise AttributeError(self._missing(name))
        return self._resolve(*self._entries[name])

    def _resolve(self, source: str, name: str) -> Any:
        return resolve(source, name)

    def _missing(self, name: str) -> str:
        return f"module {self.__name__!r} has no attribute {name!r}"

    def __dir__(self) -> list[str]:
        return sorted({*self._entries, *vars(self)} - {"_key", "_entries"})


class Namespace(LazyModule):
    """The module of one row of the table."""

    def __init__(self, key: str) -> None:
        root, dot, rest = key.partition(".")
        rows_below = {name: ("rows", f"{key}.{name}") for name in children(key)}
        super().__init__(_MODULE_NAMES.get(root, root) + dot + rest, entries(key) | rows_below)
        self._key = key

    def _missing(self, name: str) -> str:
        message = super()._missing(name)
        if self._key.startswith("old."):
            message += ". Of 2.15's internal names, it has only: " + ", ".join(self._entries)
        return message

    def _child(self, name: str) -> "Namespace | None":
        source, key = self._entries.get(name, ("", ""))
        return namespace(key) if source == "rows" else None

    def __reduce__(self) -> tuple[Callable[[str], "Namespace"], tuple[str]]:
        return namespace, (self._key,)


@functools.cache
def namespace(key: str) -> Namespace:
    """The one module of the row `key`."""
    return Namespace(key)
