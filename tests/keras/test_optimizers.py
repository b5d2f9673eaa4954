"""Keras 3's optimizers, and Keras 2's non-legacy ones, train in a model_fn as they do eagerly."""

import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.keras.data import Y, batches, central, config, mirrored

v1 = tf.compat.v1
both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])


def variables():
    start = {"w": np.ones([3, 1], "float32"), "rows": np.ones([3, 1], "float32")}
    return [v1.Variable(value, name=name, use_resource=True) for name, value in start.items()]


def loss_of(weights, x, y):
    """Has a dense gradient and a sparse one."""
    outputs = x @ weights[0] + tf.gather(weights[1], tf.cast(y[:, 0], tf.int32))
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return tf.reduce_mean(tf.square(outputs - y)) / replicas


def with_global_step(optimizer, loss, weights):
    optimizer.iterations = v1.train.get_global_step()
    return optimizer.apply_gradients(zip(tf.gradients(loss, weights), weights, strict=True))


def then_increment(optimizer, loss, weights):
    step = optimizer.apply_gradients(zip(tf.gradients(loss, weights), weights, strict=True))
    with tf.control_dependencies([step]):
        return v1.assign_add(v1.train.get_global_step(), 1)


def result_dropped(optimizer, loss, weights):
    optimizer.apply_gradients(zip(tf.gradients(loss, weights), weights, strict=True))
    return v1.assign(v1.train.get_global_step(), tf.cast(optimizer.iterations, tf.int64))


def by_apply(optimizer, loss, weights):
    optimizer.apply(tf.gradients(loss, weights), weights)
    return v1.assign_add(v1.train.get_global_step(), 1)


def train(make_optimizer, train_op_of, settings, size=4, hooks=()):
    def model_fn(features, labels, mode):
        weights = variables()
        loss = loss_of(weights, features, labels)
        train_op = train_op_of(make_optimizer(), loss, weights)
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op, training_hooks=hooks)

    return tf.estimator.Estimator(model_fn, config=settings).train(batches(size=size))


def assert_trained_as(estimator, optimizer, size=4):
    weights = variables()
    for x, y in batches(size=size)():
        with tf.GradientTape() as tape:
            loss = loss_of(weights, x, y)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    assert estimator.get_variable_value("global_step") == len(Y) // size
    for name, weight in zip(("w", "rows"), weights, strict=True):
        np.testing.assert_allclose(estimator.get_variable_value(name), weight, atol=1e-5)


KINDS = {
    "nesterov": lambda k: k.optimizers.SGD(0.05, momentum=0.9, nesterov=True, clipnorm=1.0),
    "adamw": lambda k: k.optimizers.AdamW(0.1, weight_decay=0.1, amsgrad=True),
    "decayed": lambda k: k.optimizers.Adamax(k.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)),
    "scaled": lambda k: k.mixed_precision.LossScaleOptimizer(k.optimizers.Adam(0.1)),
}


@both
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_matches_eager(library, kind, tmp_path):
    estimator = train(lambda: KINDS[kind](library), with_global_step, config(tmp_path))
    assert_trained_as(estimator, KINDS[kind](library))


@pytest.mark.parametrize(
    "options", [{"gradient_accumulation_steps": 2}, {"use_ema": True, "ema_overwrite_frequency": 2}]
)
def test_what_happens_every_other_step_matches_eager(options, tmp_path):
    estimator = train(
        lambda: keras.optimizers.Adam(0.1, **options), then_increment, config(tmp_path)
    )
    assert_trained_as(estimator, keras.optimizers.Adam(0.1, **options))


def test_accumulation_on_two_replicas_is_refused(tmp_path):
    def accumulating():
        return keras.optimizers.SGD(gradient_accumulation_steps=2)

    with pytest.raises(ValueError, match=r"recipes\.accumulate"):
        train(accumulating, then_increment, config(tmp_path, mirrored))


@pytest.mark.parametrize(("every", "warnings"), [(None, 1), (2, 0)])
def test_averages_that_nothing_uses_are_reported(every, warnings, tmp_path, warnings_logged):
    def averaging():
        return keras.optimizers.SGD(use_ema=True, ema_overwrite_frequency=every)

    train(averaging, then_increment, config(tmp_path))
    assert sum("averaged weights are not used" in text for text in warnings_logged) == warnings


def test_keras_2_averages_are_refused(tmp_path):
    with pytest.raises(ValueError, match="ExponentialMovingAverage"):
        train(lambda: tf_keras.optimizers.SGD(use_ema=True), then_increment, config(tmp_path))


@both
@pytest.mark.parametrize(
    ("strategy", "train_op_of"),
    [(mirrored, with_global_step), (mirrored, result_dropped), (central, then_increment)],
)
def test_two_replicas_equal_one_at_twice_the_batch(library, strategy, train_op_of, tmp_path):
    estimator = train(lambda: KINDS["adamw"](library), train_op_of, config(tmp_path, strategy))
    assert_trained_as(estimator, KINDS["adamw"](library), size=8)
    assert not any("replica" in name for name in estimator.get_variable_names())


@pytest.mark.parametrize("train_op_of", [result_dropped, by_apply])
def test_a_step_written_as_in_eager_code_runs(train_op_of, tmp_path):
    estimator = train(lambda: keras.optimizers.Adam(0.1), train_op_of, config(tmp_path))
    assert_trained_as(estimator, keras.optimizers.Adam(0.1))


def test_keras_2_minimize_returns_the_step(tmp_path):
    def model_fn(features, labels, mode):
        weights, optimizer = variables(), tf_keras.optimizers.Adam(0.1)
        optimizer.iterations = v1.train.get_global_step()
        step = optimizer.minimize(lambda: loss_of(weights, features, labels), weights)
        return tf.estimator.EstimatorSpec(mode, None, tf.constant(0.0), step)

    estimator = tf.estimator.Estimator(model_fn, tmp_path).train(batches())
    assert_trained_as(estimator, tf_keras.optimizers.Adam(0.1))


def test_a_step_that_a_hook_may_run_is_left_to_it(tmp_path, warnings_logged):
    class Own(tf.estimator.SessionRunHook):
        pass

    estimator = train(keras.optimizers.SGD, result_dropped, config(tmp_path), hooks=[Own()])
    assert np.all(estimator.get_variable_value("w") == 1)
    assert any("runs only if a hook runs it" in message for message in warnings_logged)


@both
def test_the_learning_rate_can_be_a_tensor(library, tmp_path):
    def decaying():
        # The delay gives the step's increment every chance to overtake this read.
        with tf.control_dependencies([tf.numpy_function(lambda: time.sleep(0.05), [], [])]):
            step = v1.train.get_global_step().read_value()
        return library.optimizers.SGD(0.1 * 0.5 ** tf.cast(step, tf.float32))

    schedule = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    estimator = train(decaying, with_global_step, config(tmp_path))
    assert_trained_as(estimator, keras.optimizers.SGD(schedule))


def test_the_global_step_can_be_a_reference_variable(tmp_path):
    v1.disable_resource_variables()
    try:
        estimator = train(lambda: keras.optimizers.Adam(0.1), with_global_step, config(tmp_path))
    finally:
        v1.enable_resource_variables()
    assert_trained_as(estimator, keras.optimizers.Adam(0.1))


@both
def test_an_optimizer_from_outside_is_refused_and_the_remedy_works(library, tmp_path):
    outside = library.optimizers.Adam(0.1)
    with pytest.raises(ValueError, match="from_config"):
        train(lambda: outside, then_increment, config(tmp_path))
    copy = train(
        lambda: type(outside).from_config(outside.get_config()), then_increment, config(tmp_path)
    )
    assert_trained_as(copy, outside)
