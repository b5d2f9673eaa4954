"""`tf.contrib` gives 1.15's numbers and variable names, and explains what it does not have."""

import os
import re
import subprocess
import sys

import pytest

from estimator.tf1.contrib.modules import needs_tf_slim, refusal
from tests.reference.tf1_suite import ROOT, check_tf1_programs


@pytest.mark.parametrize("suite", ["hparams", "training", "layers", "estimator", "learn"])
def test_programs_agree_with_1_15(suite, tmp_path):
    check_tf1_programs(f"contrib_{suite}", tmp_path)


def test_every_name_loads_with_its_signature_and_imports_behave():
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            "tests/tf1/contrib_in_tf1_mode.py",
        ],
        cwd=ROOT,
        env={**os.environ, "ESTIMATOR_DROPIN": "tf1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "",
        "layers",
        "slim.nets.vgg.vgg_16",
        "slim.losses.get_total_loss",
        "framework.nest.flatten",
        "tpu.python.tpu.tpu_config.RunConfig",
        "tpu.python.tpu.tpu._TPU_REPLICATE_ATTR",
        "estimator.stop_if_no_increase_hook",
    ],
)
def test_a_provided_name_is_not_refused(name):
    assert refusal(name) is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timeseries", "tf.contrib.timeseries of TensorFlow 1.15 is not provided"),
        ("distributions.Normal", "not provided.*tensorflow-probability"),
        ("layers.python.layers.encoders.bow_encoder", "bow_encoder of .* is not provided"),
        ("layers.layer_nrom", "does not exist.*Did you mean layer_norm"),
        ("nothing.at_all", "tf.contrib.nothing does not exist"),
    ],
)
def test_a_refusal_says_whether_1_15_had_the_name(name, message):
    assert re.search(message, refusal(name))


def test_only_some_names_need_tf_slim():
    assert needs_tf_slim("slim.conv2d")
    assert needs_tf_slim("layers.python.layers.layers.layer_norm")
    assert not needs_tf_slim("layers.embed_sequence")
    assert not needs_tf_slim("tpu.TPUEstimator")


def test_refusals_need_no_tensorflow():
    program = """
import sys
from estimator.tf1.contrib.modules import refusal
assert refusal("slim.conv2d") is None and refusal("gan")
assert not {"tensorflow", "tf_slim"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
