"""Turns the table into the modules of `tensorflow.contrib`, and explains what is not there."""

import contextlib
import difflib
import functools
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...dropin.namespaces import LazyModule, parse_row
from . import catalog
from .remedies import REMEDIES
from .table import ROWS

# Sources that exist only here: a whole module of contrib, and a name in one.
_MODULE = "contrib module"
_CONTRIB = "contrib."

Entries = dict[str, tuple[str, str]]


def find_module(path: str) -> ModuleType | None:
    """Returns the module `tensorflow.contrib.<path>`.

    Args:
        path: Such as `layers` or `layers.python.layers.layers`. The empty path is contrib itself.

    Returns:
        The same object at each call, or None if no name in or below that module is provided.
    """
    real_path = _real_path(path)
    return _module(real_path) if real_path is not None and _entries(real_path) else None


def refusal(dotted: str) -> str | None:
    """Says why `tf.contrib.<dotted>` is not available. It imports neither TensorFlow nor tf-slim.

    Args:
        dotted: Such as `layers.layer_norm`. Attributes of a provided object are not checked.

    Returns:
        None if the name is provided, and otherwise a message for the user.
    """
    path, spelling = "", "tf.contrib"
    parts = dotted.split(".") if dotted else []
    for index, name in enumerate(parts):
        if name in _entries(path) and _entries(path)[name][0] != _MODULE:
            return None
        if _source_of_private_name(path, name):
            return None
        below = _submodules(path).get(name)
        is_last = index == len(parts) - 1
        if below is None or (is_last and not _entries(below)):
            return _explain(path, name, spelling)
        if not _entries(below):
            return _not_provided(below, f"tf.contrib.{dotted}")
        path, spelling = below, f"{spelling}.{name}"
    return None


def needs_tf_slim(dotted: str) -> bool:
    """Whether `tf.contrib.<dotted>` is a name that comes from the tf-slim package.

    Args:
        dotted: As for `refusal`.
    """
    path = ""
    for name in dotted.split("."):
        source, original = _entries(path).get(name, ("", ""))
        if source.startswith(_CONTRIB):
            return needs_tf_slim(f"{source.removeprefix(_CONTRIB)}.{original}")
        if source != _MODULE:
            return _is_from_slim(source)
        path = original
    return False


class ContribModule(LazyModule):
    """One module of contrib."""

    def __init__(self, path: str) -> None:
        super().__init__(f"tensorflow.contrib.{path}".rstrip("."), _entries(path))
        # 1.15 hides the folder of inner modules from `import *`, as it does private names.
        self.__all__ = [name for name in self.__all__ if name != "python"]

    @property
    def _path(self) -> str:
        return self.__name__.removeprefix("tensorflow.contrib").lstrip(".")

    def __getattr__(self, name: str) -> Any:
        if source := _source_of_private_name(self._path, name):
            with contextlib.suppress(ImportError):
                return self._resolve(source, name)
        return super().__getattr__(name)

    def _resolve(self, source: str, name: str) -> Any:
        if source == _MODULE:
            return _module(name)
        if source.startswith(_CONTRIB):
            return getattr(find_module(source.removeprefix(_CONTRIB)), name)
        if _is_from_slim(source) and not importlib.util.find_spec("tf_slim"):
            raise ImportError(
                f"{self.__name__}.{name} needs the package tf-slim, which is not installed. "
                "Install it with `pip install 'tf-estimator-next[tf1]'`."
            )
        return super()._resolve(source, name)

    def _missing(self, name: str) -> str:
        if name.startswith("__"):
            return super()._missing(name)
        return _explain(self._path, name, f"tf.contrib.{self._path}".rstrip("."))

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a submodule stores it on its parent. That must not hide a function of the same
        # name, such as `framework.python.ops.arg_scope`.
        if not (isinstance(value, ContribModule) and name in self._entries):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Callable[[str], ModuleType | None], tuple[str]]:
        return find_module, (self._path,)


_module = functools.cache(ContribModule)


def _is_from_slim(source: str) -> bool:
    return source.partition(".")[0] == "tf_slim" or source == ".tf1.contrib.learn.classifiers"


def _submodules(path: str) -> dict[str, str]:
    """The submodules that 1.15 has, and those that only the table knows."""
    prefix = f"{path}." if path else ""
    below = {key[len(prefix) :].partition(".")[0] for key in _rows() if key.startswith(prefix)}
    below.discard("")
    return {name: prefix + name for name in below} | catalog.submodules(path)


def _real_path(path: str) -> str | None:
    found: str | None = ""
    for name in filter(None, path.split(".")):
        found = None if found is None else _submodules(found).get(name)
    return found


@functools.cache
def _rows() -> dict[str, dict[str, str]]:
    return {catalog.real_path(path) or path: row for path, row in ROWS.items()}


@functools.cache
def _names(path: str) -> Entries:
    """The provided names of a module, apart from its submodules."""
    row = _rows().get(path, {})
    found = {}
    if "." in path:
        package = path.partition(".")[0]
        shared = set(catalog.exported_names(path)) & _names(package).keys()
        found = {name: (_CONTRIB + package, name) for name in shared}
    for source in (source for source, names in row.items() if "*" in names.split()):
        rest = {name for name in catalog.names(path) if not name.startswith("_")} - found.keys()
        if source.startswith(_CONTRIB):
            rest &= _names(_real_path(source.removeprefix(_CONTRIB))).keys()
        found |= {name: (source, name) for name in rest}
    listed = parse_row(row)
    return {
        name: entry
        for name, entry in (found | listed).items()
        if name.isidentifier() and f"-{name}" not in listed
    }


def _source_of_private_name(path: str, name: str) -> str | None:
    """The outside module that a row passes on whole, if `name` is a private name to ask it for."""
    if not name.startswith("_") or name.startswith("__"):
        return None
    whole = (source for source, names in _rows().get(path, {}).items() if "*" in names.split())
    return next((source for source in whole if not source.startswith(_CONTRIB)), None)


@functools.cache
def _has_names(path: str) -> bool:
    inner = (below for below in _submodules(path).values() if below.startswith(f"{path}."))
    return path in _rows() or bool(_names(path)) or any(map(_has_names, inner))


@functools.cache
def _entries(path: str) -> Entries:
    if path and not _has_names(path):
        return {}
    modules = _submodules(path).items()
    return {name: (_MODULE, below) for name, below in modules if _has_names(below)} | _names(path)


def _explain(path: str, name: str, spelling: str) -> str:
    """The message for a name that the module `path`, written as `spelling`, does not provide."""
    if name in catalog.submodules(path):
        return _not_provided(catalog.submodules(path)[name], f"{spelling}.{name}")
    if name in catalog.names(path):
        return _not_provided(f"{path}.{name}", f"{spelling}.{name}")
    message = f"{spelling}.{name} does not exist, in TensorFlow 1.15 or in tf-estimator-next."
    similar = difflib.get_close_matches(name, _entries(path), n=1, cutoff=0.8)
    return f"{message} Did you mean {similar[0]}?" if similar else message


def _not_provided(dotted: str, spelling: str) -> str:
    """The most specific remedy wins: that for the name, then for each module around it."""
    parts = dotted.split(".")
    keys = [f"{parts[0]}.{parts[-1]}", *(".".join(parts[:n]) for n in range(len(parts), 0, -1))]
    remedy = next((REMEDIES[key] for key in keys if key in REMEDIES), "")
    return f"{spelling} of TensorFlow 1.15 is not provided by tf-estimator-next. {remedy}".strip()
