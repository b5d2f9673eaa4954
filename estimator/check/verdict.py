"""Chooses the switch that a program needs, and gathers what will still fail under it."""

import dataclasses
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._tf.moved_names import names_only_in
from ..tf1 import packages
from ..tf1.contrib import modules as contrib
from . import lookup, python_2
from .sources import OutsideUse, Sources, is_installed

_CONTRIB = re.compile(r"tensorflow(?:_core|\.compat\.v1)?\.contrib(?:\.|$)(.*)")
_KERAS = re.compile(r"tensorflow(?:\.compat\.v[12]|\.python)?\.keras\b")
_V1_LAYERS = r"(?:layers|nn\.rnn_cell|nn\.\w*rnn)\b"
_KERAS_2_ONLY = re.compile(rf"tf_keras\b|tensorflow(?:\.compat\.v1)?\.{_V1_LAYERS}")
# Packages for TensorFlow 2.15 and older that need Keras 2, or names that have moved since.
_LEGACY_PACKAGES = {"adanet", "mesh_tensorflow", "tensorflow_addons", "tensorflow_gan", "tf_slim"}
_LEGACY_PACKAGES |= {"tensorflow_lattice", "tensorflow_privacy", "tensorflow_ranking"}
EXTRA_MODULES = {"keras2": ["tf_keras"], "tf1": ["tf_keras", "tf_slim"]}


@dataclasses.dataclass(frozen=True, order=True)
class Problem:
    """Something that will fail even with the right switch and extras.

    Attributes:
        file: The file in which it stands.
        line: The line number.
        kind: "name", "python2" or "syntax".
        name: The full name that fails. It is empty for a syntax error.
        message: The cause and the remedy.
    """

    file: Path
    line: int
    kind: str
    name: str
    message: str


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What `estimator check` found.

    Attributes:
        files: How many files were read.
        switch: "--tf1", "--legacy" or None.
        reason: The first thing that calls for the switch.
        extras: The extras of this package that the program needs.
        missing_extras: Those of them that are not installed.
        missing_packages: Other packages that the program imports and that are not installed.
        uses_keras: Whether the program uses `tf.keras`.
        problems: What will still fail.
    """

    files: int
    switch: str | None
    reason: str | None
    extras: list[str]
    missing_extras: list[str]
    missing_packages: list[str]
    uses_keras: bool
    problems: list[Problem]

    @property
    def is_ready(self) -> bool:
        """Whether nothing that can be seen in the source stands in the way."""
        return not self.problems and not self.missing_extras


def check(path: Path) -> Verdict:
    """Reads the script or folder at `path`. None of its code is run or imported."""
    sources = Sources(path)
    uses = sorted(
        (found for found in sources.uses if not found.use.is_guarded),
        key=lambda found: (found.file, found.use.line),
    )
    switch, reason, name_problems = _choose_switch(uses)
    paths = {found.use.path for found in uses}
    needs_keras_2 = switch == "--legacy" or any(map(_KERAS_2_ONLY.match, paths))
    extras = ["tf1"] if switch == "--tf1" else ["keras2"] if needs_keras_2 else []
    imported = {path.partition(".")[0] for path in paths}
    absent = {name for name in imported if not is_installed(name)}
    problems = {*name_problems, *_source_problems(sources), *_import_problems(uses)}
    problems.update(_standard_library_problems(uses))
    return Verdict(
        files=len(sources.files) + len(sources.syntax_errors),
        switch=switch,
        reason=reason,
        extras=extras,
        missing_extras=[name for name in extras if not all(map(is_installed, EXTRA_MODULES[name]))],
        missing_packages=sorted(absent - python_2.MODULES.keys() - lookup.ROOTS),
        uses_keras=any(map(_KERAS.match, paths)),
        problems=sorted(problems),
    )


def _choose_switch(uses: list[OutsideUse]) -> tuple[str | None, str | None, list[Problem]]:
    """The least switch under which the fewest names fail, the reason for it, and those failures."""
    # Each switch that is tried costs an import of TensorFlow, so the source rules some out first.
    if old := _uses_of_tensorflow_1(uses):
        problems = _name_problems(uses, "--tf1")
        if not any(_is_only_in(2, problem.name) for problem in problems):
            return "--tf1", f"{_place(old[0])} (uses of TensorFlow 1: {len(old)})", problems
    package = next((u for u in uses if u.use.path.partition(".")[0] in _LEGACY_PACKAGES), None)
    switch, reason = ("--legacy", _place(package)) if package else (None, None)
    problems = _name_problems(uses, switch)
    for stronger in ["--tf1"] if package else ["--legacy", "--tf1"]:
        remaining = _name_problems(uses, stronger) if problems else []
        if len(remaining) < len(problems):
            still_failing = {problem.name for problem in remaining}
            mended = next((p for p in problems if p.name not in still_failing), problems[0])
            switch, reason, problems = stronger, f"{mended.name} in {mended.file.name}", remaining
    return switch, reason, problems


def _place(found: OutsideUse) -> str:
    return f"{found.use.path} in {found.file.name}"


def _is_only_in(major_version: int, path: str) -> bool:
    root, *parts = path.split(".")
    prefixes = {".".join(parts[:1]), ".".join(parts[:2])}
    return root == "tensorflow" and bool(prefixes & names_only_in(major_version))


def _uses_of_tensorflow_1(uses: list[OutsideUse]) -> list[OutsideUse]:
    """The uses of a name of TensorFlow 1, or of an installed package that needs it."""
    roots = [found.use.path.partition(".")[0] for found in uses]
    old_roots = set(filter(_needs_tensorflow_1, set(roots)))
    return [
        found
        for found, root in zip(uses, roots, strict=True)
        if root in old_roots or _is_only_in(1, found.use.path)
    ]


def _needs_tensorflow_1(root: str) -> bool:
    """Whether the top-level package `root` is installed, and was written for TensorFlow 1."""
    if root in lookup.ROOTS or root in sys.stdlib_module_names or root in packages.TENSORFLOW_2:
        return root == "tensorflow_core"
    spec = importlib.util.find_spec(root) if root not in sys.modules else None
    if not spec or not spec.origin:
        return False
    file = Path(spec.origin)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a package is in doubt matters only under --tf1.
        return packages.is_tf1_package(file.parent if file.stem == "__init__" else file)


def _name_problems(uses: list[OutsideUse], switch: str | None) -> list[Problem]:
    """The uses of TensorFlow, Keras, NumPy and standard names that fail under `switch`."""
    queries = {(found.use.path, found.use.keywords) for found in uses}
    to_look_up = [query for query in queries if _can_look_up(query[0], switch)]
    failures = lookup.failures(to_look_up, switch)
    for query in queries:
        if in_contrib := _CONTRIB.fullmatch(query[0]):
            needs_switch = None if switch == "--tf1" else "tf.contrib needs --tf1."
            if message := needs_switch or contrib.refusal(in_contrib[1]):
                failures[query] = message
    return [
        Problem(found.file, found.use.line, "name", found.use.path, message)
        for found in uses
        if (message := failures.get((found.use.path, found.use.keywords)))
    ]


def _can_look_up(path: str, switch: str | None) -> bool:
    """False for contrib, whose table is enough, and for what an extra that is missing provides."""
    needs_keras_2 = _KERAS_2_ONLY.match(path) or (switch and "keras" in path)
    if _CONTRIB.fullmatch(path) or (needs_keras_2 and not is_installed("tf_keras")):
        return False
    return path.partition(".")[0] in lookup.ROOTS


def _source_problems(sources: Sources) -> Iterator[Problem]:
    for file, error in sources.syntax_errors.items():
        if python_2.is_python_2_syntax(error):
            kind, text = "python2", "This is Python 2 syntax. Convert the file with 2to3 or fissix."
        else:
            kind, text = "syntax", f"Python cannot parse this: {error.msg}. Correct the line."
        yield Problem(file, error.lineno or 1, kind, "", f"{text} Its names were not checked.")
    own_names = {name for names in sources.files.values() for name in names.defined}
    for file, names in sources.files.items():
        for use in names.method_calls:
            if use.path in python_2.METHODS and use.path not in own_names and not use.is_guarded:
                message = f"Only Python 2's dict has {use.path}. Use {python_2.METHODS[use.path]}."
                yield Problem(file, use.line, "python2", use.path, message)
        for use in names.free_uses:
            if use.path in python_2.BUILTINS and not use.is_guarded and not names.starred:
                message = f"Only Python 2 has {use.path}. Use {python_2.BUILTINS[use.path]}."
                yield Problem(file, use.line, "python2", use.path, message)


def _standard_library_problems(uses: list[OutsideUse]) -> Iterator[Problem]:
    for found in uses:
        name = ".".join(found.use.path.split(".")[:2])
        if name in python_2.LIBRARY_NAMES:
            message = f"Only Python 2 has {name}. Use {python_2.LIBRARY_NAMES[name]}."
            yield Problem(found.file, found.use.line, "python2", name, message)


def _import_problems(uses: list[OutsideUse]) -> Iterator[Problem]:
    """Removed standard modules and outdated generated code, each once for a file."""
    reported = set()
    for found in uses:
        root = found.use.path.partition(".")[0]
        if (found.file, root) in reported:
            continue
        if root in python_2.MODULES and not is_installed(root):
            message = f"This Python has no module {root}. Use {python_2.MODULES[root]}."
        elif found.use.path == "google.protobuf.descriptor.FieldDescriptor" and found.use.keywords:
            message = "An old protoc generated this file. Generate it again with 3.19 or later."
        else:
            continue
        reported.add((found.file, root))
        yield Problem(found.file, found.use.line, "name", found.use.path, message)
