"""Reads a program's files, and lists the names that they take from outside the program."""

import dataclasses
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ..source_names import SourceNames, Use

_NOT_THE_PROGRAM = {"site-packages", "node_modules", "__pycache__"}


@dataclasses.dataclass(frozen=True)
class OutsideUse:
    """A use, in `file`, of a name that the program does not define."""

    file: Path
    use: Use


class Sources:
    """The Python files of a folder, or one script and the modules beside it that it imports.

    Attributes:
        files: The names in each file that could be parsed.
        syntax_errors: The error of each file that could not.
        uses: The uses of outside names, traced through the program's own re-exports.
    """

    def __init__(self, path: Path) -> None:
        self.files: dict[Path, SourceNames] = {}
        self.syntax_errors: dict[Path, SyntaxError] = {}
        self._folder = (path if path.is_dir() else path.parent).resolve()
        self._located: dict[tuple[Path, str], Path | None] = {}
        self._waiting: list[Path] = []
        for file in _python_files(self._folder) if path.is_dir() else [path.resolve()]:
            self._read(file)
        uses = []
        while self._waiting:  # Tracing a name reads the module that it leads to.
            file = self._waiting.pop()
            for use in self.files[file].uses:
                if outside := self._trace(use.path, file):
                    uses.append(OutsideUse(file, dataclasses.replace(use, path=outside)))
        assigned = {
            self._trace(name, file) for file in [*self.files] for name in self.files[file].assigned
        }
        patched = tuple(f"{name}." for name in assigned if name)
        self.uses = [found for found in uses if not f"{found.use.path}.".startswith(patched)]

    def _read(self, file: Path) -> SourceNames | None:
        if file not in self.files and file not in self.syntax_errors:
            package = ".".join(file.parent.relative_to(_import_root(file)).parts)
            try:
                self.files[file] = SourceNames(file.read_bytes(), package)
                self._waiting.append(file)
            except SyntaxError as error:
                self.syntax_errors[file] = error
            # Python 3.10 and 3.11 report null bytes as a ValueError.
            except (ValueError, RecursionError) as error:
                self.syntax_errors[file] = SyntaxError(str(error))
        return self.files.get(file)

    def _locate(self, name: str, importer: Path) -> Path | None:
        """The file or folder of the program's own top-level module `name`, if it has one."""
        key = (importer.parent, name)
        if key not in self._located:
            roots = [_import_root(importer), self._folder, _import_root(self._folder / "_")]
            found = [_module_in(root, name) for root in roots]
            # An installed package wins over a plain folder of its name, such as `tensorflow/`.
            self._located[key] = next((path for path in found if path and path.is_file()), None)
            if not self._located[key] and not name.startswith(("tensorflow", "keras", "numpy")):
                self._located[key] = next(filter(None, found), None)
            # A script inside a package imports the files beside it by their plain names.
            if not self._located[key] and not is_installed(name):
                self._located[key] = _module_in(importer.parent, name)
        return self._located[key]

    def _trace(self, path: str, importer: Path, depth: int = 0) -> str | None:
        """The outside name that `path` leads to, or None if the program defines it itself."""
        first, *rest = path.split(".")
        module = self._locate(first, importer)
        if module is None:
            return path
        while True:
            names = self._read(module) if module.is_file() else None
            folder = module.parent if module.name == "__init__.py" else module
            if not rest or not (inner := _module_in(folder, rest[0])):
                break
            module, rest = inner, rest[1:]
        if not (names and rest) or depth > 10:  # Circular re-exports end here.
            return None
        if rest[0] in names.bound:
            return self._trace(".".join([names.bound[rest[0]], *rest[1:]]), module, depth + 1)
        if rest[0] not in names.defined and len(set(names.starred)) == 1:
            return self._trace(".".join([names.starred[0], *rest]), module, depth + 1)
        return None


def is_installed(package: str) -> bool:
    """Whether this Python can import the top-level `package`."""
    if package in sys.modules:
        return sys.modules[package] is not None
    return importlib.util.find_spec(package) is not None


def _python_files(folder: Path) -> Iterator[Path]:
    """The `.py` files under `folder`, apart from hidden folders and virtualenvs."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NOT_THE_PROGRAM
            and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        yield from (path for path in paths if path.suffix == ".py" and path.is_file())


def _import_root(file: Path) -> Path:
    """The nearest folder above `file` that is not a package."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def _module_in(folder: Path, name: str) -> Path | None:
    """The file of the module `name` in `folder`, or its folder if that has no `__init__.py`."""
    candidates = [folder / name / "__init__.py", folder / f"{name}.py"]
    file = next((path for path in candidates if path.is_file()), None)
    return file or (folder / name if (folder / name).is_dir() else None)
