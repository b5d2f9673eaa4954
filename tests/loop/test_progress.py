"""Progress bars appear on a terminal or in a notebook, and nowhere else."""

import contextlib
import io
import re
import sys
from types import SimpleNamespace

import pytest

from tests.models import make, numbers, ones


def output_of(model, *, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    with contextlib.redirect_stderr(stream):
        model.train(ones, steps=5).train(ones, max_steps=8).evaluate(numbers(3))
    return stream.getvalue()


def test_a_terminal_shows_step_time_left_speed_and_loss(tmp_path):
    output = output_of(make(tmp_path), terminal=True)
    assert re.search(r"Training.* 5/5 \[[\d:]+<[\d:]+, +[\d.]+(step/s|s/step), loss=-4\]", output)
    assert re.search(r"Training.* 8/8 .*loss=-7", output)
    assert re.search(r"Evaluating: 3step", output)


def test_a_notebook_shows_them(tmp_path, monkeypatch):
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    assert "Training" in output_of(make(tmp_path), terminal=False)


@pytest.mark.parametrize(("terminal", "progress"), [(False, True), (True, False)])
def test_otherwise_they_are_hidden(tmp_path, terminal, progress):
    output = output_of(make(tmp_path, progress=progress), terminal=terminal)
    assert "Training:" not in output
    assert "Evaluating" not in output
