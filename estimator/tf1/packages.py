"""Decides whether code that imports TensorFlow was written for version 1.

The program's own code always was: that is what the switch says. For an installed package, the
first of these that gives an answer decides:

1. `ESTIMATOR_TF1_PACKAGES`, such as `old_package,-new_package`.
2. Its requirements, if they allow only one of TensorFlow 1.15 and TensorFlow 2.
3. Its source: whether it uses more names that only version 1 has, or that only version 2 has.
"""

import functools
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._tf.moved_names import names_only_in

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

OVERRIDES = "ESTIMATOR_TF1_PACKAGES"
# TensorFlow, and what it and this package are built on.
TENSORFLOW_2 = {"tensorflow", "keras", "tf_keras", "tensorboard", "tf_slim", "tf_estimator_next"}
_DISTRIBUTIONS = {"tensorflow", "tensorflow-cpu", "tensorflow-gpu"}
# Parsing is slow, so only files that match this are parsed.
_PLAIN_IMPORT = re.compile(rb"(?:import|from)\s[\w, ]*\btensorflow\b(?!\.(?:compat|python|core))")


def is_tf1_code(module_globals: Mapping[str, Any]) -> bool:
    """Whether the module with these globals should get TensorFlow 1."""
    package = str(module_globals.get("__name__")).partition(".")[0]
    file = module_globals.get("__file__")
    if package in TENSORFLOW_2:
        return False
    chosen = os.environ.get(OVERRIDES, "").replace(",", " ").split()
    if package in chosen or f"-{package}" in chosen:
        return package in chosen
    if package in ("__main__", "__mp_main__") or not file:
        return True
    location = _top_level_location(Path(file), module_globals["__name__"])
    return not _is_installed(location) or is_tf1_package(location)


@functools.cache
def _is_installed(location: Path) -> bool:
    """False for the program's own code, even if `pip install --target` put packages beside it."""
    if location.parent.name in ("site-packages", "dist-packages"):
        return True
    records = location.parent.glob("*.dist-info/RECORD")
    return any(_lists(record.read_text("utf-8"), location) for record in records)


def _lists(record: str, location: Path) -> bool:
    """Whether an installer's list of files has the package or module at `location`."""
    return bool(re.search(rf"^{re.escape(location.name)}[/,]", record, re.MULTILINE))


def _top_level_location(file: Path, module_name: str) -> Path:
    """The folder of the top-level package that holds a module, or the file of a lone module."""
    depth = module_name.count(".") + (file.stem == "__init__")
    return [file, *file.parents][min(depth, len(file.parents))]


@functools.cache
def is_tf1_package(location: Path) -> bool:
    """Whether the installed package or module at `location` was written for TensorFlow 1."""
    required = _required_major_version(location)
    if required:
        return required == 1
    paths = set(_tensorflow_paths(location))
    old, new = len(paths & names_only_in(1)), len(paths & names_only_in(2))
    if old == new and paths and not paths & {"compat.v1", "compat.v2"}:
        warnings.warn(
            f"Nothing shows whether {location.stem} was written for TensorFlow 1 or 2, so it gets "
            f"version 2. Set {OVERRIDES}={location.stem} to give it version 1, or "
            f"{OVERRIDES}=-{location.stem} to confirm version 2.",
            stacklevel=1,
        )
    return old > new


def _required_major_version(location: Path) -> int | None:
    """1 or 2, if the requirements of the package at `location` allow only that version."""
    import importlib.metadata

    for distribution in importlib.metadata.distributions(path=[str(location.parent)]):
        lines = [line for line in distribution.requires or () if line.startswith("tensorflow")]
        record = distribution.read_text("RECORD") if lines else None
        if not _lists(record or "", location):
            continue
        allowed = list(_tensorflow_versions(lines))
        pinned = [part.version.removesuffix(".*") for versions in allowed for part in versions]
        releases = {"1.15.5", "2.0.0", "2.15.1", *pinned}
        majors = {release[0] for release in releases for versions in allowed if release in versions}
        if len(majors) == 1:
            return int(majors.pop())
    return None


def _tensorflow_versions(requirements: list[str]) -> Iterator["SpecifierSet"]:
    """The versions that each requirement of TensorFlow itself allows."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    for line in requirements:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # Old installers took forms such as `>=1.12.*`. The source decides instead.
        if canonicalize_name(requirement.name) in _DISTRIBUTIONS:
            yield requirement.specifier


def _tensorflow_paths(location: Path) -> Iterator[str]:
    """The first one and two parts of each name that a package takes from a plain `tf`."""
    from ..source_names import SourceNames

    for file in location.rglob("*.py") if location.is_dir() else [location]:
        source = file.read_bytes()
        if not _PLAIN_IMPORT.search(source):
            continue
        try:
            uses = SourceNames(source).uses
        except (SyntaxError, ValueError, RecursionError):
            continue  # This Python cannot import the file either, so it plays no part.
        for use in uses:
            root, *parts = use.path.split(".")
            if root == "tensorflow" and parts:
                yield from (parts[0], ".".join(parts[:2]))
