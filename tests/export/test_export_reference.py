import pytest

from tests.export.export_programs import suite


@pytest.mark.parametrize("name", suite.programs)
def test_same_as_2_15(name, tmp_path):
    suite.check(name, tmp_path)
