"""Runs the seeded programs under `tests/` on TensorFlow 2.15.1 and stores what they return.

Usage: python tools/record_reference.py [SUITE [PROGRAM ...]]

SUITE is the part of a file name before `_programs.py`. With no arguments, every suite runs.
"""

import importlib
import sys
from pathlib import Path

import tensorflow as tf

ROOT = Path(__file__).resolve().parent.parent


def main(suite: str = "*", *programs: str) -> None:
    if tf.__version__ != "2.15.1":
        sys.exit(f"Found TensorFlow {tf.__version__}, expected 2.15.1. Run `make reference`.")
    paths = sorted(ROOT.glob(f"tests/**/{suite}_programs.py"))
    if not paths:
        sys.exit(f"No file under tests/ is named {suite}_programs.py.")
    sys.path.insert(0, str(ROOT))
    for path in paths:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        print("Recording", module, flush=True)
        importlib.import_module(module).suite.record(programs)


if __name__ == "__main__":
    main(*sys.argv[1:])
