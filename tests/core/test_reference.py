import pytest

from tests.core import core_programs, validation_programs
from tests.dropin.processes import program
from tests.models import ROOT


@pytest.mark.parametrize("name", core_programs.suite.programs)
def test_same_as_2_15(name, tmp_path):
    core_programs.suite.check(name, tmp_path)


@pytest.mark.parametrize("name", validation_programs.suite.programs)
def test_same_errors_as_2_15(name, tmp_path):
    validation_programs.suite.check(name, tmp_path)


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
