"""Runs a function as soon as another module has been imported."""

import importlib
import itertools
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` once: now if the module `name` is imported, or else right after it is."""
    if sys.modules.get(name) is None:
        _WATCHER.add(name, callback)
    else:
        importlib.import_module(name)  # This waits if another thread is halfway through it.
        callback()


def find_later_spec(finder: object, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Asks the finders that come after `finder` in `sys.meta_path` for the module `name`."""
    finders: list[Any] = sys.meta_path
    start = finders.index(finder) + 1 if finder in finders else 0
    for later in finders[start:]:
        spec = later.find_spec(name, path) if hasattr(later, "find_spec") else None
        if spec:
            return spec
    return None


def with_callback(spec: ModuleSpec | None, callback: Callable[[], None]) -> ModuleSpec | None:
    """Changes `spec` so that `callback` is called once its module has been run."""
    if spec and spec.loader:
        spec.loader = _CallbackLoader(spec, callback)  # type: ignore[assignment]
    return spec


def is_real_import() -> bool:
    """Whether a finder that calls this was asked by an import, and not by `util.find_spec`.

    A finder can explain a missing module only by raising, but a mere search must return None.
    """
    frames = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe()))
    callers = itertools.dropwhile(lambda name: name != "_find_spec", frames)
    return list(itertools.islice(callers, 2)) == ["_find_spec", "_find_and_load_unlocked"]


class _CallbackLoader:
    """Lets a module's own loader do its work, then calls a function."""

    def __init__(self, spec: ModuleSpec, callback: Callable[[], None]) -> None:
        self._spec, self._loader, self._callback = spec, spec.loader, callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)  # type: ignore[union-attr]
        self._callback()


class _Watcher:
    """The import finder that holds the callbacks of modules that are not imported yet."""

    def __init__(self) -> None:
        self._callbacks: dict[str, list[Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def add(self, name: str, callback: Callable[[], None]) -> None:
        with self._lock:
            self._callbacks.setdefault(name, []).append(callback)
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._callbacks:
            return None
        return with_callback(find_later_spec(self, name, path), lambda: self._notify(name))

    def _notify(self, name: str) -> None:
        with self._lock:
            callbacks = self._callbacks.pop(name, [])
        for callback in callbacks:
            callback()


_WATCHER = _Watcher()
