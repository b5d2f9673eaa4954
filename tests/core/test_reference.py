import pytest

from tests.core import core_programs, validation_programs


@pytest.mark.parametrize("name", core_programs.suite.programs)
def test_same_as_2_15(name, tmp_path):
    core_programs.suite.check(name, tmp_path)


@pytest.mark.parametrize("name", validation_programs.suite.programs)
def test_same_errors_as_2_15(name, tmp_path):
    validation_programs.suite.check(name, tmp_path)
