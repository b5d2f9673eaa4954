"""Unmodified packages that build on the private names of 2.15, against their figures there."""

import json

import pytest
from tensorflow_estimator.python.estimator.tpu import error_handling, tpu_context

from tests.dependents.dependents_programs import suite
from tests.dropin.processes import python
from tests.models import ROOT
from tests.reference.suite import differences


def test_privacy_lattice_and_adanet_give_the_figures_of_2_15(tmp_path):
    module, output = "tests.dependents.dependents_programs", tmp_path / "figures.json"
    python("-m", "estimator", "run", "--legacy", "-m", module, output, cwd=ROOT)
    figures = json.loads(output.read_text())
    assert not list(differences(figures, {name: suite.expected(name) for name in suite.programs}))


def test_a_copy_of_tpu_estimator_is_refused_only_the_tpu():
    context = tpu_context._get_tpu_context(None, 8, 4, None, use_tpu=True, eval_on_tpu=False)
    with context.with_mode("eval") as evaluation:
        assert evaluation.is_running_on_cpu()
        assert evaluation.batch_size_for_input_fn == evaluation.batch_size_for_model_fn == 4
    with (
        context.with_mode("train") as training,
        pytest.raises(NotImplementedError, match="use_tpu=False"),
    ):
        training.is_running_on_cpu()


def test_an_error_that_a_copy_of_tpu_estimator_records_is_raised():
    rendezvous = error_handling.ErrorRendezvous(num_sources=3)
    rendezvous.record_error("training_loop", (KeyError, KeyError("cache"), None))
    rendezvous.record_done("training_loop")
    with pytest.raises(KeyError, match="cache"):
        rendezvous.raise_errors()
