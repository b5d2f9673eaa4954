import pytest

from tests.heads.heads_programs import suite


@pytest.mark.parametrize("name", suite.programs)
def test_heads_behave_as_on_2_15(name, tmp_path):
    suite.check(name, tmp_path)
