"""Runs other people's programs, unedited, here and on a reference, and compares their figures.

`make programs SOURCES=dir` runs this as `python -m tools.programs.run`.
See `harness.py` for what a driver is.
"""

import argparse
import importlib
import sys
import sysconfig
import tempfile
import traceback
from pathlib import Path
from types import ModuleType

from .harness import Side, Trial, installed

DRIVERS = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"harness", "run"})


def make_trial(driver: ModuleType, options: argparse.Namespace, folder: Path) -> Trial:
    source = options.sources.resolve() / (driver.REPOSITORY or "").rpartition("/")[2]
    if not source.is_dir():
        raise FileNotFoundError(f"Check {driver.REPOSITORY} out at {driver.COMMIT} as {source}.")
    paths = [source] if driver.REPOSITORY else []
    reference = options.tf1_python if driver.SWITCH == "--tf1" else options.reference_python
    estimator = str(Path(sysconfig.get_path("scripts"), "estimator"))
    for name in ("data", "here", "reference"):
        (folder / name).mkdir(parents=True)
    packages = installed(sys.executable, getattr(driver, "PACKAGES", ()))
    reference_packages = installed(reference, getattr(driver, "REFERENCE_PACKAGES", ()))
    return Trial(
        source,
        folder / "data",
        Side("here", [estimator, "run", driver.SWITCH], folder / "here", packages, [*paths]),
        Side("reference", [reference], folder / "reference", reference_packages, [*paths]),
    )


def passes(name: str, options: argparse.Namespace, folder: Path) -> bool:
    print(name, flush=True)
    try:
        driver = importlib.import_module(f".{name}", __package__)
        trial = make_trial(driver, options, folder)
        driver.check(trial)
    except Exception:
        traceback.print_exc()
        return False
    return not trial.mismatches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", nargs="*", default=DRIVERS, help=" ".join(DRIVERS))
    parser.add_argument("--sources", type=Path, required=True, help="the folder of checkouts")
    parser.add_argument("--tf1-python", required=True, help="a Python with TensorFlow 1.15.5")
    parser.add_argument("--reference-python", required=True, help="one with TensorFlow 2.15.1")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave all output")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        failed = [name for name in options.drivers if not passes(name, options, folder / name)]
    print(f"{len(options.drivers) - len(failed)} passed, {len(failed)} failed", *failed)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
