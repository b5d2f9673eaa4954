"""Heads and ready-made models that an earlier release, or TensorFlow 2.15, pickled."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from tests.canned import pickled
from tests.heads.heads_programs import suite as heads_suite
from tests.models import ROOT
from tests.reference.suite import differences, plain
from tests.reference.test_going_back import PYTHON

# Each file is `pickle.dumps(pickled.heads())`, as written by the release in its name.
PICKLED_HEADS = ["heads_2.15.pickle", "heads_format_1.pickle"]


@pytest.mark.parametrize("file", PICKLED_HEADS)
def test_pickled_heads_work_as_new_ones(file):
    heads = pickle.loads((Path(__file__).parent / "pickles" / file).read_bytes())
    figures = {name: plain(pickled.head_figures(name, head)) for name, head in heads.items()}
    expected = {name: heads_suite.expected(name) for name in pickled.HEAD_CASES}
    assert not list(differences(figures, expected))


# These pickles hold bytecode of 2.15, so they are made for each run and not stored.
ON_2_15 = """
import pickle, sys
import cloudpickle
from tests.canned import pickled

with open(f"{sys.argv[1]}/models.pickle", "wb") as file:
    pickle.dump(sys.version_info[:2], file)
    cloudpickle.dump(pickled.models(sys.argv[1]), file)
"""


@pytest.mark.skipif(not PYTHON.exists(), reason="needs `make reference-venv`")
def test_models_that_2_15_pickled_work_as_new_ones(tmp_path):
    command = [PYTHON, "-c", ON_2_15, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    with open(tmp_path / "models.pickle", "rb") as file:
        if pickle.load(file) != sys.version_info[:2]:
            pytest.skip("A pickled function loads only in the Python release that wrote it.")
        loaded = pickle.load(file)

    for name, new in pickled.models(tmp_path).items():
        same_graph = pickled.training_graph(*loaded[name]) == pickled.training_graph(*new)
        assert same_graph, name
    model, data = loaded["baseline"]
    input_fn = pickled.input_fn(*data)
    assert model.train(input_fn, steps=1).evaluate(input_fn, steps=1)["global_step"] == 1


def test_kmeans_can_be_pickled(tmp_path):
    model = tf.compat.v1.estimator.experimental.KMeans(2, tmp_path, [[0.0], [3.0]])
    loaded = pickle.loads(pickle.dumps(model))
    loaded.train(lambda: tf.constant([[1.0], [2.0], [6.0]]), steps=1)
    # Each center becomes the mean of itself and of the points that are nearest to it.
    assert loaded.cluster_centers()[:, 0] == pytest.approx([1 / 2, 11 / 3])
