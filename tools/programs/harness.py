"""What the drivers share: running a third-party program here and on a reference, and comparing.

A driver is a module in this folder with:

- `REPOSITORY`: such as "THUNLP-MT/THUMT". Its checkout is the folder `THUMT` under `SOURCES`.
  It is None for a program from PyPI, which is then one of `PACKAGES`.
- `COMMIT`: the commit, or the release, that the driver was written for.
- `SWITCH`: "--tf1", whose reference is 1.15.5, or "--legacy", whose reference is 2.15.1.
- `PACKAGES` and `REFERENCE_PACKAGES`, if needed: what to install, without dependencies, for each.
- `check(trial)`: makes data, runs the program's own entry points, and calls `trial.compare`.
"""

import dataclasses
import hashlib
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4
PACKAGE_CACHE = Path(__file__).resolve().parents[2] / ".venvs" / "program-packages"
# Copied before a driver imports TensorFlow, which sets TF2_BEHAVIOR=1. 1.15 would obey that.
ENVIRONMENT = dict(os.environ)


def installed(python: str, packages: Sequence[str]) -> Path:
    """A folder with `packages` for `python`. They are installed the first time only."""
    folder = PACKAGE_CACHE / hashlib.sha256(repr((python, packages)).encode()).hexdigest()[:12]
    if packages and not folder.exists():
        print(f"  Installing {' '.join(packages)}", flush=True)
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
        subprocess.run([python, *install, *packages], check=True)
    return folder


@dataclasses.dataclass
class Side:
    """One of the two TensorFlows that run the program.

    Attributes:
        name: "here" or "reference".
        command: What a script's path, or `-m`, follows.
        folder: A folder of this side's own, in which its commands run.
        packages: The folder that holds the driver's packages. Their commands are in `bin`.
        import_paths: The folders on `PYTHONPATH`, before `packages`.
    """

    name: str
    command: list[str]
    folder: Path
    packages: Path
    import_paths: list[Path]

    def run(self, *args: object, cwd: Path | None = None) -> str:
        """Runs a script, or `-m` and a module, and returns all that it printed."""
        print(f"  {self.name}: {' '.join(map(str, args))[:110]}", flush=True)
        paths = os.pathsep.join(map(str, [*self.import_paths, self.packages]))
        done = subprocess.run(
            [*self.command, *map(str, args)],
            cwd=cwd or self.folder,
            env={**ENVIRONMENT, "PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        with open(self.folder / "output.log", "a") as log:
            log.write(done.stdout)
        if done.returncode:
            raise RuntimeError(f"Exit code {done.returncode}:\n{done.stdout[-4000:]}")
        return done.stdout


@dataclasses.dataclass
class Trial:
    """One program's run on both sides.

    Attributes:
        source: The program's checkout.
        data: An empty folder for input that both sides read.
        here: This package, on the newest TensorFlow.
        reference: TensorFlow 1.15.5 or 2.15.1.
        mismatches: The labels of the comparisons that failed.
    """

    source: Path
    data: Path
    here: Side
    reference: Side
    mismatches: list[str] = dataclasses.field(default_factory=list)

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.here, self.reference

    def compare(self, label: str, here: object, reference: object) -> None:
        """Compares two texts exactly, or two arrays or dicts of arrays to `TOLERANCE`."""
        if isinstance(reference, (str, bytes)):
            agrees = bool(reference) and here == reference
            detail = f"{len(reference)} characters, {'equal' if agrees else 'different or empty'}"
        else:
            first, second = _flattened(here), _flattened(reference)
            same_keys = not isinstance(reference, dict) or set(here) == set(reference)
            if same_keys and first.shape == second.shape and second.size:
                worst = np.max(np.abs(first - second) / np.maximum(1, np.abs(second)))
                agrees, detail = worst <= TOLERANCE, f"{second.size} numbers within {worst:.1e}"
            else:
                agrees, detail = False, f"other keys or sizes: {first.size} and {second.size}"
        print(f"  {'ok' if agrees else 'MISMATCH'}  {label}: {detail}", flush=True)
        if not agrees:
            self.mismatches.append(label)


def _flattened(values: object) -> np.ndarray:
    parts = [values[key] for key in sorted(values)] if isinstance(values, dict) else [values]
    return np.concatenate([np.ravel(np.asarray(part, np.float64)) for part in parts or [[]]])


def checkpoint_values(path: Path) -> dict[str, np.ndarray]:
    """The numeric variables of a checkpoint, or of the latest one in a folder."""
    import tensorflow as tf

    reader = tf.train.load_checkpoint(str(path))
    types = reader.get_variable_to_dtype_map()
    return {name: reader.get_tensor(name) for name in types if types[name] != tf.string}


def logged_scalars(folder: Path, tag: str) -> dict[int, float]:
    """The value of a scalar summary at each step, from the event files directly in `folder`."""
    import tensorflow as tf

    return {
        event.step: value.simple_value
        for file in sorted(folder.glob("events.out.tfevents.*"))
        for event in tf.compat.v1.train.summary_iterator(str(file))
        for value in event.summary.value
        if value.tag == tag
    }


def copy_model_folder(source: Path, target: Path) -> None:
    """Copies a model's checkpoints, without its event files, and repoints the `checkpoint` file."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("events.out.tfevents.*"))
    for state in target.rglob("checkpoint"):
        state.write_text(state.read_text().replace(str(source), str(target)))
