import re

import pytest

from tests.core import core_programs, validation_programs
from tests.dropin.processes import program
from tests.models import ROOT

# What the message of a refusal must name, by a pattern for the name of its case.
ARGUMENTS = {
    "train_op": "train_op",
    "metric named|^metrics? of|foreign metric": "eval_metric_ops",
    "loss": "loss",
    "predictions|in eval": "predictions",
    "outputs": "export_outputs",
    "no model_fn|no features|unknown argument|no spec": "model_fn",
    "params": "params",
    "config of": "config",
    "folder": "model_dir",
    "warm start of a number": "warm_start_from",
    "warm start of nothing": "ckpt_to_initialize_from",
    "both limits|max_steps": "max_steps",
    "steps": "steps",
    "hook$": "hooks",
    "listener": "saving_listeners",
    "three inputs": "input_fn",
    "labels": "labels",
    "evaluator trains": "TF_CONFIG",
    "key": "predict_keys",
    "uneven": "yield_single_examples",
    "absent checkpoint|of nothing": "no checkpoint",
    "new variable": "more",
    "unknown variable": "'other'",
    "no receiver|no mode": "receiver function",
    "older export name": "export_saved_model",
}
# TensorFlow or Python writes the messages of these cases.
RAISED_ELSEWHERE = {"nan", "warm start of an absent", "input_fn of a dataset"}


def argument_of(case):
    """A case that matches no pattern has the name of its argument at the end of its own."""
    matches = (name for pattern, name in ARGUMENTS.items() if re.search(pattern, case))
    return case.rpartition(": ")[2] if ": " in case else next(matches, case)


@pytest.mark.parametrize("name", core_programs.suite.programs)
def test_same_as_2_15(name, tmp_path):
    core_programs.suite.check(name, tmp_path)


@pytest.mark.parametrize("name", validation_programs.suite.programs)
def test_same_errors_as_2_15(name, tmp_path):
    validation_programs.messages.clear()
    validation_programs.suite.check(name, tmp_path)
    unclear = {
        case: message
        for case, message in validation_programs.messages.items()
        if case not in RAISED_ELSEWHERE and argument_of(case) not in message
    }
    assert unclear == {}


def test_with_v2_behavior_disabled(tmp_path):
    """Programs from TensorFlow 1 get reference variables and v1 control flow."""
    source = """
        import tempfile
        import tensorflow.compat.v1 as tf
        tf.disable_v2_behavior()
        from tests.core.core_programs import suite

        for name in ("resumes_a_2_15_folder", "hook_order", "warm_starts"):
            suite.check(name, tempfile.mkdtemp(dir="."))
            print("same")
    """
    assert program(tmp_path, source, PYTHONPATH=ROOT) == ["same"] * 3
