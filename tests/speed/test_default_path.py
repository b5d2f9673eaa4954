"""With no setting, steps go through prepared calls, on the pool or inline, to the same numbers."""

import itertools
import threading
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from estimator.loop import fetching
from tests import models
from tests.models import make, numbers, table

v1 = tf.compat.v1

STEPS = 400  # Enough for both ways to have been tried, and for one to have won.


@pytest.fixture
def inline_steps():
    """Has steps on the calling thread seem the faster. Gives the list of those that were taken."""
    taken, now, prepare = [], [0.0], fetching.prepare_call

    def prepare_call(*arguments, inline=False):
        call = prepare(*arguments, inline=inline)

        def timed(*feeds):
            now[0] += 1e-4 if inline else 2e-4
            taken.extend([1] * inline)
            return call(*feeds)

        return timed

    clock = mock.Mock(perf_counter=lambda: now[0])
    with mock.patch.multiple(fetching, prepare_call=prepare_call, time=clock):
        yield taken


def test_weights_are_those_of_session_run_with_dropout_too(tmp_path, inline_steps):
    def model_fn(features, labels, mode):
        return models.classifier(features, labels, mode, {"dropout": 0.5})

    class Unprepared(tf.estimator.SessionRunHook):
        def before_run(self, run_context):
            return tf.estimator.SessionRunArgs(None, options=v1.RunOptions(timeout_in_ms=10**6))

    slow = make(tmp_path / "slow", model_fn, tf_random_seed=1).train(table(), [Unprepared()], STEPS)
    assert not inline_steps
    fast = make(tmp_path / "fast", model_fn, tf_random_seed=1).train(table(), steps=STEPS)
    assert len(inline_steps) > STEPS / 3
    np.testing.assert_equal(models.variables(fast), models.variables(slow))


def test_evaluation_and_prediction_see_every_batch_once(tmp_path, inline_steps):
    model = make(tmp_path).train(numbers(1))
    assert model.evaluate(numbers(STEPS))["loss"] == -(STEPS + 1) / 2
    assert [row["y"] for row in model.predict(numbers(STEPS))] == [*range(1, STEPS + 1)]
    assert len(inline_steps) > STEPS * 2 / 3


def test_background_saves_leave_steps_on_the_calling_thread(tmp_path, inline_steps):
    model = make(tmp_path, async_checkpoints=True, save_checkpoints_steps=100)
    assert model.train(models.ones, steps=STEPS).get_variable_value("w") == STEPS
    assert len(inline_steps) > STEPS / 3


def test_python_in_the_graph_stays_off_the_calling_thread(tmp_path, inline_steps):
    threads = set()

    def rows():
        for _ in itertools.count():
            threads.add(threading.current_thread())
            yield [1.0]

    make(tmp_path).train(lambda: tf.data.Dataset.from_generator(rows, tf.float32), steps=STEPS)
    assert threading.current_thread() not in threads
    assert not inline_steps


@pytest.mark.parametrize("reason", ["parallel input", "thread setting", "random function"])
def test_what_needs_the_pool_keeps_it(tmp_path, inline_steps, reason):
    def input_fn():
        return models.ones().map(
            tf.abs, num_parallel_calls=2 if reason == "parallel input" else None
        )

    def model_fn(features, mode):
        if reason == "random function":
            features = tf.function(lambda x: tf.nn.dropout(x, 0.5))(features)
        return models.summing(features, mode)

    threads = v1.ConfigProto(inter_op_parallelism_threads=2 * (reason == "thread setting"))
    make(tmp_path, model_fn, session_config=threads).train(input_fn, steps=STEPS)
    assert not inline_steps
