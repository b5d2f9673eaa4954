"""The archived `tensorflow_addons` package runs under both switches."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json
import tensorflow.compat.v1 as tf
import tensorflow_addons as tfa

tf.disable_v2_behavior()
normalized = tfa.layers.GroupNormalization(2, epsilon=0.0)(tf.constant([[1.0, 3.0, 8.0, 4.0]]))
scores = tf.constant([[[0.0, 1.0], [1.0, 0.0]]])
tags, _ = tfa.text.crf_decode(scores, tf.constant([[0.0, 0.0], [0.0, 2.0]]), tf.constant([2]))
beams = tfa.seq2seq.gather_tree(
    tf.constant([[[1, 2]], [[3, 4]]]), tf.constant([[[0, 0]], [[1, 0]]]), tf.constant([2]), 9
)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(json.dumps([value.tolist() for value in session.run([normalized, tags, beams])]))
"""


@pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow_addons"),
    reason="TensorFlow Addons is not installed. It has no wheel for Python 3.12 and later.",
)
@pytest.mark.parametrize("switch", ["legacy", "tf1"])
def test_normalization_crf_and_beams_work(switch):
    environment = {**os.environ, "ESTIMATOR_DROPIN": switch}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    normalized, tags, beams = json.loads(done.stdout)
    assert normalized[0] == pytest.approx([-1, 1, 1, -1], abs=1e-4)
    assert tags == [[1, 1]]
    assert beams == [[[2, 1]], [[3, 4]]]
    assert "could not be loaded" not in done.stderr
