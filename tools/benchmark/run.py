"""Measures this package against TensorFlow 2.15.1, Keras 3 and a bare session callable.

A row's peers live side by side, each in its own process, and work in turns, so that a change in
the machine's speed falls on all of them. docs/performance.md describes the rows.
"""

import argparse
import contextlib
import json
import os
import pathlib
import subprocess
import sys
import tempfile

import report
from rows import ROWS, UPSTREAM

HERE = pathlib.Path(__file__).resolve().parent


class Process:
    """A running peer."""

    def __init__(self, python, peer, cleanup):
        folder = cleanup.enter_context(tempfile.TemporaryDirectory())
        self._log = pathlib.Path(folder, "log")
        arguments = [f"{name}={json.dumps(value)}" for name, value in peer.arguments.items()]
        self._process = subprocess.Popen(
            [python, HERE / "peer.py", peer.work, folder, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=cleanup.enter_context(self._log.open("w")),
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": ""},
            text=True,
        )
        cleanup.enter_context(self._process)
        cleanup.callback(self._process.kill)

    def ask(self):
        print(file=self._process.stdin, flush=True)

    def answer(self):
        """The seconds for a unit of work, and the peak memory so far."""
        for line in self._process.stdout:
            if line.startswith("turn "):
                return [float(word) for word in line.split()[1:]]
        raise SystemExit(f"{self._process.args} ended early:\n{self._log.read_text()}")


def measure(row, reference_python):
    with contextlib.ExitStack() as cleanup:
        running = [
            (peer, Process(reference_python if name == UPSTREAM else sys.executable, peer, cleanup))
            for name, peer in row.peers.items()
        ]
        for _, process in running:  # The first turn warms up, and does not count.
            process.ask()
        for _, process in running:
            process.answer()
        for _ in range(row.turns):
            for peer, process in running:
                process.ask()
                seconds, peer.megabytes = process.answer()
                peer.seconds.append(seconds)
            running.append(running.pop(0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference-python", required=True, help="a Python with TensorFlow 2.15.1")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="only these")
    choice.add_argument(
        "--write-docs", action="store_true", help="rewrite docs/performance.md's figures and chart"
    )
    options = parser.parse_args()
    rows = [ROWS[name] for name in options.rows]
    for row in rows:
        measure(row, options.reference_python)
        ratios = (f"{target.words} {target.ratio(row.peers):.2f}" for target in row.targets)
        print(f"{row.title}: {', '.join(ratios)}", file=sys.stderr)
    print(report.tables(rows))
    if options.write_docs:
        report.write_docs(rows, HERE.parents[1] / "docs")


if __name__ == "__main__":
    main()
