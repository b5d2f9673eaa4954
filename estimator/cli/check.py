"""Reads a program, and says which switch it needs and what will still fail."""

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from .options import UsageError, parse

if TYPE_CHECKING:
    from ..check.verdict import Verdict

USAGE = "estimator check PATH [--json]"


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Prints the findings as JSON.", options)
    paths = parse(options, args, USAGE, anywhere=True)
    if len(paths) != 1:
        raise UsageError(f"Expected one script or folder, received {paths}.")
    path = Path(paths[0])
    if not path.exists():
        raise UsageError(f"Expected a script or a folder, but {paths[0]!r} does not exist.")
    if path.suffix == ".ipynb":
        raise UsageError(
            f"Expected Python source, received the notebook {paths[0]!r}. "
            "Convert it with `jupyter nbconvert --to script`."
        )
    from ..check.verdict import check

    try:
        verdict = check(path)
    except OSError as error:
        raise UsageError(f"Could not read the program: {error}") from error
    if not verdict.files:
        raise UsageError(f"Expected a folder with .py files, but {paths[0]!r} has none.")
    if options.json:
        found = {"ready": verdict.is_ready, **dataclasses.asdict(verdict)}
        print(json.dumps(found, indent=2, default=_shown))
    else:
        print(*_lines(verdict, path), sep="\n")
    return 0 if verdict.is_ready else 1


def _shown(file: Path) -> str:
    """A path from the current folder if the file is under it, so that a terminal can open it."""
    return os.path.relpath(file) if file.is_relative_to(Path.cwd()) else str(file)


def _lines(verdict: "Verdict", path: Path) -> Iterator[str]:
    script = path if path.is_file() else "SCRIPT"
    yield f"Files read: {verdict.files}"
    if verdict.switch:
        yield f"Run with:   estimator run {verdict.switch} {script}"
        yield f"Because of: {verdict.reason}"
    else:
        yield f"Run with:   python {script}"
    for extra in verdict.extras:
        state = "installed"
        if extra in verdict.missing_extras:
            state = f"not installed. Run `pip install '.[{extra}]'` in a clone of tf-estimator-next"
        yield f"Extra:      {extra}, which is {state}."
    if verdict.uses_keras and not verdict.switch:
        yield "Keras:      tf.keras is Keras 3. For 2.15's numbers and checkpoints, use --legacy."
    if verdict.missing_packages:
        yield f"Also needs: {', '.join(verdict.missing_packages)} (not installed, so not checked)"
    yield ""
    for problem in verdict.problems:
        yield f"{_shown(problem.file)}:{problem.line}: {problem.message}"
    if verdict.problems:
        files = len({problem.file for problem in verdict.problems})
        yield f"\nPlaces that will still fail: {len(verdict.problems)}, in {files} of the files."
    elif verdict.missing_extras:
        yield "Install the extra and check again, since the names of Keras 2 were not checked."
    else:
        yield "Nothing in the source stands in the way."
