import pytest

from tests.canned.models_programs import suite


@pytest.mark.parametrize("name", suite.programs)
def test_ready_made_models_behave_as_on_2_15(name, tmp_path):
    suite.check(name, tmp_path)
