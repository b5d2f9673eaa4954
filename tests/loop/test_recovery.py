"""A session that a preemption ends is replaced, and training goes on from the last checkpoint."""

import pytest
import tensorflow as tf

from tests.models import AtRun, make, ones


@pytest.mark.parametrize("kind", [tf.errors.AbortedError, tf.errors.UnavailableError])
def test_training_ends_on_the_step_that_was_asked_for(tmp_path, kind):
    def preempt(context):
        raise kind(None, None, "A task went away.")

    counter = AtRun(0, None)
    model = make(tmp_path, save_checkpoints_steps=4)
    model.train(ones, [counter, AtRun(6, preempt)], steps=10)
    assert model.get_variable_value("w") == 10
    assert -counter.left == 12
