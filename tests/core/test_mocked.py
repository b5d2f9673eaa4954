import pytest

from tests.core.mocked_programs import suite


@pytest.mark.parametrize("name", suite.programs)
def test_a_mock_of_an_estimator_serves_as_on_the_reference(name, tmp_path):
    suite.check(name, tmp_path)
