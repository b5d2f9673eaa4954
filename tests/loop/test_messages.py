"""What would otherwise go wrong silently."""

import logging

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.models import CPUS, make, numbers, ones, summing, summing_with

v1 = tf.compat.v1


def mentions(messages, *words):
    return [text for text in messages if all(word in text for word in words)]


def forgetful(features, mode):
    loss = -models.weight() * tf.reduce_mean(features)
    train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def test_a_global_step_that_never_advances_is_not_awaited_for_ever(tmp_path):
    with pytest.raises(RuntimeError, match="global_step=tf"):
        make(tmp_path, forgetful).train(ones, steps=1)


def test_it_gets_a_warning_when_the_input_ends(tmp_path, warnings_logged):
    make(tmp_path, forgetful).train(numbers(3))
    assert mentions(warnings_logged, "stayed at 0 for 3 runs", "global_step=")


@pytest.mark.parametrize("strategy", [None, tf.distribute.MirroredStrategy])
@pytest.mark.parametrize("method", ["train", "evaluate"])
def test_empty_input(tmp_path, method, strategy, warnings_logged):
    strategy = strategy and strategy(CPUS)
    model = make(tmp_path, train_distribute=strategy, eval_distribute=strategy)
    getattr(model, method)(numbers(0))
    assert mentions(warnings_logged, "input was empty", "file pattern")


def test_empty_input_to_predict(tmp_path, warnings_logged):
    assert list(make(tmp_path).predict(numbers(0))) == []
    assert mentions(warnings_logged, "input was empty", "file pattern")


def nan_at(step):
    return lambda: numbers(9)().map(lambda x: tf.where(tf.equal(x, step), np.nan, x))


def test_a_nan_loss_raises_and_is_never_saved(tmp_path, warnings_logged):
    model = make(tmp_path, save_checkpoints_steps=1, keep_checkpoint_max=1)
    with pytest.raises(tf.estimator.NanLossDuringTrainingError):
        model.train(nan_at(4))
    assert mentions(warnings_logged, "NaN at step 4", "learning rate")
    assert models.variables(model) == {"global_step": 3, "w": 6}


def nan_gradient(features, mode):
    """Step 3 spoils the weight, though its loss is finite."""
    w = models.weight()
    loss = w * 1.0
    with tf.control_dependencies([loss]):
        update = w.assign_add(tf.where(tf.equal(features[0], 3), np.nan, 1.0))
    train_op = tf.group(update, v1.train.get_global_step().assign_add(1))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def test_weights_spoiled_a_step_before_the_loss_shows_it(tmp_path):
    model = make(tmp_path, nan_gradient, save_checkpoints_steps=1, keep_checkpoint_max=1)
    with pytest.raises(tf.estimator.NanLossDuringTrainingError):
        model.train(numbers(9))
    assert models.variables(model) == {"global_step": 2, "w": 2}


def test_weights_spoiled_on_the_last_step_displace_nothing(tmp_path, warnings_logged):
    model = make(tmp_path, nan_gradient, save_checkpoints_steps=1, keep_checkpoint_max=1)
    model.train(numbers(), steps=3)
    assert tf.train.load_variable(str(tmp_path / "model.ckpt-2"), "w") == 2
    assert mentions(warnings_logged, "step 3 hold NaN")


class OwnSchedule(v1.train.CheckpointSaverHook):
    def after_run(self, run_context, run_values):
        super().after_run(run_context, run_values)


@pytest.mark.parametrize("hook", [v1.train.CheckpointSaverHook, OwnSchedule])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_last_good_weights_outlast_any_number_of_spoiled_saves(tmp_path, bad, hook):
    def model_fn(features, mode):
        unused = models.weight("unused", [2])
        update = unused.assign_add(tf.where(tf.equal(features[0], 3), [0, bad], 0.0))
        with tf.control_dependencies([update]):
            return summing(tf.identity(features), mode)

    model = make(tmp_path, model_fn, keep_checkpoint_max=1)
    for _ in range(2):
        model.train(numbers(6), [hook(str(tmp_path), save_steps=1)])
    assert models.saved_steps(tmp_path) == [2, 12]


def own_saver(spec):
    return {"scaffold": v1.train.Scaffold(saver=v1.train.Saver(max_to_keep=2))}


def own_hook(directory):
    return lambda spec: {"training_hooks": [v1.train.CheckpointSaverHook(directory, save_steps=9)]}


@pytest.mark.parametrize(
    ("name", "value", "change"),
    [
        ("keep_checkpoint_max", 7, own_saver),
        ("keep_checkpoint_every_n_hours", 1, own_saver),
        ("save_checkpoints_steps", 3, own_hook),
        ("save_checkpoints_secs", 3, own_hook),
        ("tf_random_seed", 1, lambda spec: v1.set_random_seed(2)),
    ],
)
def test_an_overridden_setting_is_named(tmp_path, name, value, change, warnings_logged):
    model_fn = summing_with(change(str(tmp_path)) if change is own_hook else change)
    make(tmp_path, model_fn).train(ones, steps=1)
    assert not mentions(warnings_logged, "RunConfig")
    make(tmp_path, model_fn, **{name: value}).train(ones, steps=1)
    assert len(mentions(warnings_logged, f"`{name}={value}` has no effect")) == 1


def test_settings_that_a_strategy_overrides(tmp_path, warnings_logged):
    make(
        tmp_path,
        train_distribute=tf.distribute.MirroredStrategy(CPUS),
        device_fn=lambda op: "/cpu:0",
        session_config=v1.ConfigProto(device_count={"CPU": 1}),
    ).train(ones, steps=1)
    assert mentions(warnings_logged, "`device_fn=", "train_distribute")
    assert mentions(warnings_logged, "`session_config`", "strategy")


def test_predicting_from_tensors_that_never_end(tmp_path, warnings_logged):
    next(make(tmp_path, summing).predict(lambda: tf.ones([1])))
    assert mentions(warnings_logged, "never run out")


def test_logs_go_to_tensorflow_s_logger(tmp_path, caplog):
    logger = tf.get_logger()
    logger.addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.INFO, logger.name):
            make(tmp_path, log_step_count_steps=2).train(ones, steps=3)
    finally:
        logger.removeHandler(caplog.handler)
    assert "loss = -2.0, step = 2" in caplog.text
    assert "global_step/sec" in caplog.text
