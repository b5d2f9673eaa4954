"""Keras 2 gives the numbers and names of 2.15."""

import pytest

from tests.keras.keras2_programs import suite


@pytest.mark.parametrize("name", suite.programs)
def test_matches_the_reference(name, tmp_path):
    suite.check(name, tmp_path)
