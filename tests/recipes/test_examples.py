"""Each example learns. That on Mesh TensorFlow is in test_third_party.py."""

import re
import runpy
import sys
from unittest import mock

import pytest
import tensorflow as tf

from estimator import recipes
from tests.dropin.processes import python
from tests.recipes.third_party_programs import EXAMPLES


def figures(output):
    return {name: float(n) for name, n in re.findall(r"(\w[\w ]*): (\d+\.\d+)$", output, re.M)}


@pytest.fixture
def run(tmp_path, capsys):
    def run(name):
        with mock.patch.object(sys, "argv", [name, str(tmp_path)]):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return figures(capsys.readouterr().out)

    return run


def test_translation(run, tmp_path):
    assert run("translation.py")["best BLEU"] > 90
    kept = recipes.BestCheckpoints(tmp_path / "best", higher_is_better=True).ranking()
    assert len(kept) == 2


def test_robust_classifier(run):
    printed = run("robust_classifier.py")
    assert printed["accuracy"] > 0.95
    assert 0.72 < printed["accuracy under attack"] < printed["accuracy"]


def test_few_shot(run):
    printed = run("few_shot.py")
    assert printed["accuracy"] > printed["accuracy before training"] + 0.04


def test_click_through_on_parameter_servers(tmp_path):
    launch = ["-m", "estimator", "launch", "--workers", 2, "--ps", 1]
    done = python(*launch, EXAMPLES / "click_through.py", tmp_path, cwd=tmp_path)
    assert figures(done.stdout)["AUC"] > 0.88
    graph = (tmp_path / "graph.pbtxt").read_text()
    for shard in 0, 1:
        assert re.search(rf'"embeddings/user/part_{shard}"\s+op: "\w+"\s+device: "/job:ps', graph)
    assert tf.train.load_variable(str(tmp_path), "global_step") >= 400
