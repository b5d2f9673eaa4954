import types

import mock
import pytest

from tests.checkpoints.conftest import _trained_once, trained  # noqa: F401


@pytest.fixture
def clock():
    """Makes the pauses between retries take no time. `clock.now` is the sum of those pauses."""
    state = types.SimpleNamespace(now=0.0)

    def sleep(seconds):
        state.now += seconds

    fake = types.SimpleNamespace(sleep=sleep, monotonic=lambda: state.now)
    with (
        mock.patch("estimator.storage.retries.time", fake),
        mock.patch("estimator.storage.polling.time", fake),
    ):
        yield state
