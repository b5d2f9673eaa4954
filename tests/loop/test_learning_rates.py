"""A learning rate that the checkpoint overrides brings one warning, and nothing else does."""

import pytest
import tensorflow as tf

from tests.models import CPUS, make, ones, weight

v1 = tf.compat.v1


def keras_3(rate):
    return tf.keras.optimizers.SGD(rate)


def keras_2(rate):
    return pytest.importorskip("tf_keras").optimizers.SGD(rate)


def legacy(rate):
    return pytest.importorskip("tf_keras").optimizers.legacy.SGD(rate)


def train(directory, make_optimizer, rate, hooks=(), listeners=(), **config):
    def model_fn(features, mode):
        w = weight()
        loss = -w * tf.reduce_mean(features)
        update = make_optimizer(rate).apply_gradients([(tf.gradients(loss, w)[0], w)])
        step = v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, None, loss, tf.group(update, step))

    model = make(directory, model_fn, **config)
    return model.train(ones, hooks, 1, saving_listeners=listeners).get_variable_value("w")


@pytest.fixture
def alarms(warnings_logged):
    return lambda: [message for message in warnings_logged if "learning rate" in message]


@pytest.mark.parametrize("optimizer", [keras_3, keras_2, legacy])
def test_another_rate_is_reported_once(tmp_path, alarms, optimizer):
    train(tmp_path, optimizer, 0.5)
    train(tmp_path, optimizer, 0.5)
    assert not alarms()
    train(tmp_path, optimizer, 0.25)
    assert train(tmp_path, optimizer, 0.25) == 4 * 0.5
    (alarm,) = alarms()
    assert "to 0.25, but training goes on with 0.5" in alarm


def test_a_ready_made_model_on_replicas(tmp_path, alarms):
    for rate in (0.5, 0.25):
        config = tf.estimator.RunConfig(train_distribute=tf.distribute.MirroredStrategy(CPUS))
        columns = [tf.feature_column.numeric_column("x")]
        tf.estimator.LinearRegressor(
            columns, tmp_path, optimizer=lambda rate=rate: legacy(rate), config=config
        ).train(lambda: ones().map(lambda x: ({"x": x}, x)), steps=1)
    assert len(alarms()) == 1


@pytest.mark.parametrize("optimizer", [keras_3, keras_2])
def test_a_schedule_is_not_reported(tmp_path, alarms, optimizer):
    keras = tf.keras if optimizer is keras_3 else pytest.importorskip("tf_keras")
    for rate in (1.0, 4.0):
        w = train(tmp_path, optimizer, keras.optimizers.schedules.ExponentialDecay(rate, 1, 0.5))
    assert w == pytest.approx(1 + 2)
    assert not alarms()


class Halves(tf.estimator.SessionRunHook):
    def __init__(self, with_op):
        self.with_op = with_op

    def begin(self):
        (self.rate,) = [v for v in v1.global_variables() if "learning_rate" in v.name]
        self.op = self.rate.assign(self.rate / 2) if self.with_op else None

    def before_run(self, run_context):
        session = run_context.session
        if self.with_op:
            session.run(self.op)
        else:
            self.rate.load(session.run(self.rate) / 2, session)


@pytest.mark.parametrize("with_op", [True, False])
def test_a_rate_that_a_hook_changes_is_not_reported(tmp_path, alarms, with_op):
    for _ in range(2):
        w = train(tmp_path, keras_3, 1.0, [Halves(with_op)])
    assert w == 0.5 + 0.25
    assert not alarms()


def test_a_rate_that_a_listener_changes_is_not_reported_under_the_profile(tmp_path, alarms):
    class Lowers(tf.estimator.CheckpointSaverListener):
        def before_save(self, session, step):
            (rate,) = session.graph.get_collection("variables", ".*learning_rate")
            rate.load(0.5, session)

    for _ in range(2):
        train(tmp_path, keras_3, 1.0, listeners=[Lowers()], profile=True)
    assert not alarms()


def test_another_rate_is_reported_beside_a_hook_that_leaves_it_alone(tmp_path, alarms):
    class Idle(tf.estimator.SessionRunHook):
        pass

    for rate in (0.5, 0.25):
        train(tmp_path, keras_3, rate, [Idle()])
    assert len(alarms()) == 1
