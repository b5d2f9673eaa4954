from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.lifecycle.lifecycle_programs import model, ones
from tests.lifecycle.test_endings import WITH_PS, as_task

v1 = tf.compat.v1
experimental = tf.estimator.experimental


def step_of(estimator):
    return estimator.get_variable_value("global_step")


@pytest.mark.parametrize(
    "strategy",
    [
        lambda: tf.distribute.MirroredStrategy(models.CPUS),
        lambda: tf.distribute.OneDeviceStrategy("/cpu:1"),
        lambda: tf.distribute.experimental.CentralStorageStrategy(models.CPUS),
    ],
)
def test_default_arguments_work_under_a_strategy(tmp_path, strategy):
    estimator = models.make(tmp_path, train_distribute=strategy())
    hook = experimental.make_early_stopping_hook(estimator, lambda: True)
    assert step_of(estimator.train(models.ones, [hook], steps=50)) == 1


def test_a_v1_estimator_is_accepted(tmp_path):
    config = tf.estimator.RunConfig(save_checkpoints_steps=2)
    estimator = v1.estimator.Estimator(models.summing, tmp_path, config)
    hook = v1.estimator.experimental.stop_if_lower_hook(estimator, "loss", -1, None, 0, None, 1)
    specs = tf.estimator.TrainSpec(ones, 9, [hook]), tf.estimator.EvalSpec(ones, 1)
    assert v1.estimator.train_and_evaluate(estimator, *specs)[0]["global_step"] == 2


def test_a_hook_can_join_a_run_and_a_stopped_run_can_go_on(tmp_path):
    estimator = model(tmp_path).train(ones, steps=1)
    for stops, expected in [(True, 2), (False, 5)]:
        hook = experimental.make_early_stopping_hook(estimator, lambda stops=stops: stops)
        assert step_of(estimator.train(ones, [hook], steps=3)) == expected
        assert estimator.get_variable_value("signal_early_stopping/STOP") == stops


def test_evaluations_are_read_from_a_literal_path_and_past_a_torn_record(tmp_path):
    estimator = model(tmp_path / "run[1]").train(ones, steps=2)
    estimator.evaluate(ones, 1, name="dev")  # The loss is 5.
    folder = tmp_path / "run[1]/eval_dev"
    (events,) = folder.iterdir()
    (folder / "events.out.tfevents.torn").write_bytes(events.read_bytes()[:-5])
    hook = experimental.stop_if_lower_hook(estimator, "loss", 6, eval_dir=folder)
    assert step_of(estimator.train(ones, [hook], steps=5)) == 3

    hook = experimental.stop_if_higher_hook(estimator, "acuracy", 1, eval_dir=folder)
    with pytest.raises(KeyError, match=r"'acuracy'.*\['loss', 'score'\]"):
        estimator.train(ones, [hook], steps=5)


def test_a_worker_follows_the_flag_that_the_chief_raises(tmp_path):
    answers = iter([False, True])
    with tf.Graph().as_default():
        train_op = v1.train.create_global_step().assign_add(1)
        chief, worker = (
            experimental.make_early_stopping_hook(
                as_task(job, tmp_path, WITH_PS), lambda: next(answers), None, 2
            )
            for job in ("chief", "worker")
        )
        chief.begin()
        with v1.train.MonitoredSession(hooks=[worker]) as session:
            raw = session.run_step_fn(lambda step_context: step_context.session)
            while not session.should_stop():
                step = session.run(train_op)
                context = v1.train.SessionRunContext(None, raw)
                chief.after_run(context, v1.train.SessionRunValues(step, None, None))
    assert step == 4  # The chief asked at steps 1 and 3.


def test_a_worker_stops_only_once_the_last_step_is_saved(tmp_path):
    worker = as_task("worker", tmp_path, WITH_PS)
    hook = experimental.make_stop_at_checkpoint_step_hook(worker, 3, 7)
    with mock.patch("estimator.lifecycle.hooks.time") as time, tf.Graph().as_default():
        time.sleep.side_effect = lambda seconds: model(tmp_path).train(ones, steps=2)
        train_op = v1.train.create_global_step().assign_add(1)
        with v1.train.MonitoredSession(hooks=[hook]) as session:
            while not session.should_stop():
                session.run(train_op)
    assert time.sleep.mock_calls == [mock.call(7)] * 2


def test_in_memory_evaluation_sees_the_weights_of_mirrored_training(tmp_path):
    strategy = tf.distribute.MirroredStrategy(models.CPUS)
    estimator = models.make(tmp_path, train_distribute=strategy, save_checkpoints_secs=None)
    hook = experimental.InMemoryEvaluatorHook(estimator, models.ones, 2, every_n_iter=2)
    estimator.train(models.ones, [hook], steps=3)
    events = [event for event in models.events(estimator.eval_dir()) if event.summary.value]
    seen = [(event.step, event.summary.value[0].simple_value) for event in events]
    np.testing.assert_allclose(seen, [(0, 0), (2, -2), (3, -3)])


def last_loss_in_memory(folder, model_fn, steps=3):
    estimator = models.make(folder, model_fn)
    hook = experimental.InMemoryEvaluatorHook(estimator, models.ones, 1)
    estimator.train(models.ones, [hook], steps=steps)
    values = [v for event in models.events(estimator.eval_dir()) for v in event.summary.value]
    return [value.simple_value for value in values if value.tag == "loss"][-1]


def spec_that_runs(mode, loss, *updates):
    train_op = tf.group(*updates, v1.train.get_global_step().assign_add(1))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


@pytest.mark.parametrize("use_resource", [False, True])
def test_in_memory_evaluation_of_variables_that_start_from_one_tensor(tmp_path, use_resource):
    def model_fn(features, mode):
        zero = tf.zeros([])
        a, b = (v1.Variable(zero, name=name, use_resource=use_resource) for name in "ab")
        return spec_that_runs(mode, a + b, a.assign_add(1.0), b.assign_add(100.0))

    assert last_loss_in_memory(tmp_path, model_fn) == 303


def test_in_memory_evaluation_of_a_table_and_a_partitioned_variable(tmp_path):
    def model_fn(features, mode):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0, name="counts")
        key = tf.constant([7], tf.int64)
        halves = v1.fixed_size_partitioner(2)
        parts = v1.get_variable("parts", [2], None, v1.zeros_initializer(), partitioner=halves)
        updates = [part.assign_add([10.0**i]) for i, part in enumerate(parts, start=1)]
        loss = table.lookup(key)[0] + tf.reduce_sum(parts)
        return spec_that_runs(mode, loss, table.insert(key, table.lookup(key) + 1), *updates)

    assert last_loss_in_memory(tmp_path, model_fn) == 333


def test_in_memory_evaluation_refuses_saved_state_that_training_lacks(tmp_path):
    def model_fn(features, mode):
        if mode == "eval":
            tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0, name="counts")
        return models.summing(features, mode)

    with pytest.raises(ValueError, match=r"training graph has no .*counts"):
        last_loss_in_memory(tmp_path, model_fn)


@pytest.mark.parametrize("config", [tf.estimator.RunConfig(), mock.Mock(tf.estimator.RunConfig)])
def test_stopping_hooks_need_only_the_public_members_of_an_estimator(tmp_path, config):
    model(tmp_path).train(ones, steps=2).evaluate(ones, 1)  # The loss is 5.
    estimator = mock.Mock(spec=tf.estimator.Estimator, config=config)
    experimental.stop_if_higher_hook(estimator, "loss", 6)
    estimator.eval_dir.return_value = str(tmp_path / "eval")
    for hook, expected in [
        (experimental.stop_if_lower_hook(estimator, "loss", 6), 1),
        (experimental.make_stop_at_checkpoint_step_hook(estimator, 3), 3),
    ]:
        with tf.Graph().as_default():
            train_op = v1.train.create_global_step().assign_add(1)
            with v1.train.MonitoredSession(hooks=[hook]) as session:
                steps = [session.run(train_op) for _ in range(5) if not session.should_stop()]
        assert steps[-1] == expected
