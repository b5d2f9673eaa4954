"""Seeded programs that run both on TensorFlow 1.15.5 and here under `--tf1`.

A module named `*_programs.py` under `tests/tf1/` holds one `Tf1Suite`, and is written as for
TensorFlow 1.15 and Python 3.7. `make reference-tf1` records its figures.

TensorFlow 1 mode changes the whole process, so a test does not import that module. It calls
`check_tf1_programs("name", tmp_path)`, which runs all the programs in one child process.
"""

import importlib
import os
import subprocess
import sys
import traceback
from pathlib import Path

from tests.reference.suite import Suite

ROOT = Path(__file__).resolve().parents[2]


class Tf1Suite(Suite):
    """Each program starts with an empty default graph."""

    def run(self, name, scratch):
        import tensorflow as tf

        tf.reset_default_graph()
        tf.keras.backend.reset_uids()
        return super().run(name, scratch)


def check_tf1_programs(suite, scratch, *programs):
    """Compares the programs named, or all of `tests/tf1/<suite>_programs.py`, with 1.15."""
    done = subprocess.run(
        [sys.executable, "-m", __name__, suite, str(scratch), *programs],
        cwd=ROOT,
        env={**os.environ, "ESTIMATOR_DROPIN": "tf1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout or done.stderr


def main(suite_name, scratch, *programs):
    suite = importlib.import_module(f"tests.tf1.{suite_name}_programs").suite
    assert suite.programs, f"The suite {suite_name} has no programs."
    failed = []
    for name in programs or suite.programs:
        folder = Path(scratch, name)
        folder.mkdir(parents=True)
        try:
            suite.check(name, folder)
        except Exception:
            failed.append(name)
            print(f"== {name}\n{traceback.format_exc()}")
    sys.exit(f"These programs differ from 1.15: {failed}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
