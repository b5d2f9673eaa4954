"""Seeded programs that run both on TensorFlow 2.15.1 and here, and the comparison of the two.

A module named `*_programs.py` anywhere under `tests/` holds one `Suite`:

    suite = Suite("linear")

    @suite.program()
    def one_step(directory):
        ...
        return {"loss": ...}

`make reference` runs each program on 2.15.1 and stores its figures. A test then calls
`suite.check(name, tmp_path)`. Programs use `tf.estimator` and never import this package.

`tf1_suite.py` does the same for TensorFlow 1.15.5, whose Python 3.7 also runs this file.
"""

import json
import shutil
import tempfile
import textwrap
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
TOLERANCE = 1e-5


def plain(value):
    """Turns arrays, bytes and tuples into what JSON can hold."""
    if isinstance(value, dict):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value


def differences(actual, expected, where="figures"):
    """Yields a line for each place in which two nests of figures disagree."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in sorted(actual.keys() | expected.keys()):
            yield from differences(
                actual.get(key, "<absent>"), expected.get(key, "<absent>"), f"{where}[{key!r}]"
            )
    elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif isinstance(expected, float) and isinstance(actual, float):
        if not np.isclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True):
            yield f"{where}: {actual} here, {expected} on the reference"
    elif actual != expected:
        yield f"{where}: {actual!r} here, {expected!r} on the reference"


class Suite:
    """Named programs, with their figures in `recorded/<name>.json`."""

    def __init__(self, name):
        self.name = name
        self.programs = {}

    def add(self, name, run, prepare=None):
        """Registers `run(directory) -> figures`.

        `prepare(directory)` runs on 2.15 alone. What it writes is kept as a fixture, less graphs,
        and `run` starts from a copy of it.
        """
        self.programs[name] = (run, prepare)

    def program(self, prepare=None):
        """`add` as a decorator."""

        def register(run):
            self.add(run.__name__, run, prepare)
            return run

        return register

    def expected(self, name):
        return json.loads((RECORDED / f"{self.name}.json").read_text())[name]

    def run(self, name, scratch):
        run, prepare = self.programs[name]
        directory = Path(scratch, "model")
        if prepare:
            shutil.copytree(RECORDED / self.name / name, directory)
        return plain(run(str(directory)))

    def check(self, name, scratch):
        found = list(differences(self.run(name, scratch), self.expected(name)))
        assert not found, "\n".join(found[:30])

    def record(self, only=()):
        """Runs the programs named in `only`, or all, and stores their figures and fixtures."""
        path = RECORDED / f"{self.name}.json"
        figures = json.loads(path.read_text()) if only else {}
        if not only:
            shutil.rmtree(RECORDED / self.name, ignore_errors=True)
        for name in only or self.programs:
            prepare = self.programs[name][1]
            if prepare:
                _keep_fixture(prepare, RECORDED / self.name / name)
            with tempfile.TemporaryDirectory() as scratch:
                figures[name] = self.run(name, scratch)
        path.write_text(readable_json(figures) + "\n")


def readable_json(value, width=80):
    """JSON in short lines, so that a diff shows which figure changed."""
    flat = json.dumps(value, sort_keys=True)
    if len(flat) <= width or not isinstance(value, (dict, list)):
        return flat
    if isinstance(value, dict):
        rows = [f"{json.dumps(key)}: {readable_json(value[key])}" for key in sorted(value)]
        body = ",\n".join(rows)
    elif all(isinstance(item, (int, float)) for item in value):
        body = textwrap.fill(flat[1:-1], width, break_on_hyphens=False)
    else:
        body = ",\n".join(map(readable_json, value))
    return f"{flat[0]}\n{textwrap.indent(body, ' ')}\n{flat[-1]}"


def _keep_fixture(prepare, fixture):
    """Stores what `prepare` writes, with no graphs, training events or paths of this machine."""
    shutil.rmtree(fixture, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        prepare(scratch)
        for events in Path(scratch).glob("events.out.tfevents.*"):
            events.unlink()
        for state in Path(scratch).rglob("checkpoint*"):
            state.write_text(state.read_text().replace(f"{state.parent}/", ""))
        for index, events in enumerate(sorted(Path(scratch).rglob("events.out.tfevents.*"))):
            events.rename(events.with_name(f"events.out.tfevents.{index}.reference"))
        shutil.copytree(scratch, fixture, ignore=shutil.ignore_patterns("*.meta", "graph.pbtxt"))
