"""Gives one module several import names, so that there is one set of classes."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .namespaces import PACKAGE, namespace
from .table import TABLE


class _AliasLoader:
    def __init__(self, load: Callable[[], ModuleType]) -> None:
        self._load = load

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Returned from `create_module` instead, the real module would have its spec overwritten.
        sys.modules[module.__name__] = self._load()


def alias_spec(name: str, load: Callable[[], ModuleType]) -> ModuleSpec:
    """A spec by which importing `name` gives the module that `load` returns."""
    return ModuleSpec(name, _AliasLoader(load), is_package=True)  # type: ignore[arg-type]


class _PackageAlias:
    """Serves `estimator.x.y` from the modules of the package, while `estimator` is the package."""

    def __init__(self, name: str) -> None:
        self.name = name

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        rest = name.removeprefix(f"{self.name}.")
        if rest in (name, "__main__") or sys.modules.get(self.name) is not sys.modules[PACKAGE]:
            return None
        key = "v2.experimental" if rest == "experimental" else rest
        if key.startswith(("v1.", "v2.")):
            return alias_spec(name, lambda: namespace(key)) if key in TABLE else None
        if f"{PACKAGE}.{rest}" in sys.modules or importlib.util.find_spec(f"{PACKAGE}.{rest}"):
            return alias_spec(name, lambda: self.load(f"{PACKAGE}.{rest}"))
        return None

    def load(self, real_name: str) -> ModuleType:
        module = importlib.import_module(real_name)
        # Importing a submodule binds it in its parent, over any function of the same name. That
        # must not happen a second time, so whatever is loaded already gets its alias now.
        for name, loaded in sys.modules.copy().items():
            if name.partition(".")[0] == PACKAGE:
                sys.modules[self.name + name.removeprefix(PACKAGE)] = loaded
        return module


def _program_s_folder(name: str) -> ModuleSpec | None:
    """A folder of modules with no `__init__.py`, which Python passed over in favour of ours."""
    for entry in sys.path:
        spec = PathFinder.find_spec(name, [entry])
        if spec and spec.origin:
            return None
        folder = Path(entry, name).absolute()
        if spec and any(folder.rglob("*.py")):  # With none, it is more likely a model_dir.
            spec.submodule_search_locations = [str(folder)]
            return spec
    return None


def alias_package(name: str) -> None:
    """Makes `name` and the modules under it stand for the package, unless the name is taken."""
    if spec := _program_s_folder(name):
        sys.modules[name] = importlib.util.module_from_spec(spec)
        return
    alias = _PackageAlias(name)
    if not any(isinstance(f, _PackageAlias) and f.name == name for f in sys.meta_path):
        sys.meta_path.insert(0, alias)
    alias.load(PACKAGE)


def release_name(name: str) -> None:
    """Undoes `alias_package`, so that the next `import name` searches `sys.path` afresh."""
    if sys.modules.get(name) is sys.modules[PACKAGE]:
        for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
            del sys.modules[loaded]
