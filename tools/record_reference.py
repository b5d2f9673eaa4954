"""Runs the seeded programs under `tests/` on a reference and stores what they return.

Usage: python tools/record_reference.py [SUITE [PROGRAM ...]]

TensorFlow 1.15.5 records the suites under `tests/tf1/`, and 2.15.1 records the others. SUITE is
the part of a file name before `_programs.py`. With no arguments, every such suite runs.
"""

import importlib
import sys
from pathlib import Path

import tensorflow as tf

ROOT = Path(__file__).resolve().parent.parent


def reference_for(path: Path) -> str:
    return "1.15.5" if path.parent == ROOT / "tests" / "tf1" else "2.15.1"


def main(suite: str = "*", *programs: str) -> None:
    paths = sorted(ROOT.glob(f"tests/**/{suite}_programs.py"))
    paths = [path for path in paths if reference_for(path) == tf.__version__]
    if not paths:
        sys.exit(
            f"No {suite}_programs.py under tests/ is recorded on TensorFlow {tf.__version__}. "
            "Run `make reference` for 2.15.1, or `make reference-tf1` for 1.15.5."
        )
    sys.path.insert(0, str(ROOT))
    for path in paths:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        print("Recording", module, flush=True)
        importlib.import_module(module).suite.record(programs)


if __name__ == "__main__":
    main(*sys.argv[1:])
