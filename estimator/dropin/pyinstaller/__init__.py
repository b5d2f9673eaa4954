"""Hooks that PyInstaller finds by itself, so that a frozen program has `tf.estimator` too.

`hook-tensorflow.python.py` bundles this package. A frozen program runs no `.pth` file, so
`rthooks.dat` has it run `rthooks/start_estimator.py` instead.
"""

import importlib.util
from pathlib import Path

from ..._tf.modules import KERAS_2_API_MODULES
from ...source_names import SourceNames

_FOLDER = Path(__file__).parent
_PACKAGE = _FOLDER.parents[1]
# A frozen program has no use for the commands, and bundles an optional package only if it asks.
_LEFT_OUT = ("cli", "check")
_OPTIONAL = ("pandas", "PyInstaller", "tf_estimator_next")


def hook_folders() -> list[str]:
    """The entry point that PyInstaller calls."""
    return [str(_FOLDER)]


def _package_files(suffix: str) -> list[Path]:
    files = _PACKAGE.rglob(f"*{suffix}")
    return [file for file in files if file.relative_to(_PACKAGE).parts[0] not in _LEFT_OUT]


def bundled_files() -> list[tuple[str, str]]:
    """The package's files and their folders in the bundle.

    They are bundled as data, because the package is imported under another name than its folder's,
    and finds most of its modules through tables that PyInstaller cannot follow.
    """
    files = [*_package_files(".py"), *_package_files(".json")]
    return [(str(file), str(file.parent.relative_to(_PACKAGE.parent))) for file in files]


def needed_modules() -> list[str]:
    """The modules outside the package that its files import."""
    found = set(KERAS_2_API_MODULES) if importlib.util.find_spec("tf_keras") else set()
    for file in _package_files(".py"):
        found |= SourceNames(file.read_bytes(), "tf_estimator_next").absolute_imports
    return sorted(name for name in found if not name.startswith(_OPTIONAL))
