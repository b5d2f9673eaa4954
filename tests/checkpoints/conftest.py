import shutil

import pytest

from tests.models import make, ones


@pytest.fixture(scope="session")
def _trained_once(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    make(directory, save_checkpoints_steps=10).train(ones, steps=30)
    return directory


@pytest.fixture
def trained(_trained_once, tmp_path):
    """A folder with checkpoints of `summing` at the steps 0, 10, 20 and 30. `w` equals the step."""
    return shutil.copytree(_trained_once, tmp_path / "model")
