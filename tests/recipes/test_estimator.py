"""Recipes inside an Estimator."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from estimator import recipes
from tests import models
from tests.recipes.loops import (
    SGD,
    STRATEGIES,
    close,
    on_one_or_two,
    v1,
    weights,
)


def summing(*pieces, scaffold=lambda mode: None):
    """Each update adds the mean of its batches to `w`."""

    def model_fn(features, mode):
        w = models.weight()
        loss = -w * tf.reduce_mean(features)
        train_op = recipes.minimize(loss, pieces) if mode == "train" else None
        return tf.estimator.EstimatorSpec(
            mode, {"y": w * features}, loss, train_op, scaffold=scaffold(mode)
        )

    return model_fn


def make(directory, model_fn, strategy="plain", **config):
    distribute = None if strategy == "plain" else STRATEGIES[strategy]()
    return models.make(
        directory, model_fn, train_distribute=distribute, eval_distribute=distribute, **config
    )


def served(model, tmp_path):
    path = model.export_saved_model(tmp_path / "exports", models.serving_input)
    loaded = tf.saved_model.load(path.decode())
    return loaded.signatures["serving_default"](tf.ones([1, 1]))["y"]


def averaging(average):
    return lambda mode: None if mode == "train" else average.scaffold()


@on_one_or_two
def test_an_estimator_evaluates_predicts_and_exports_from_the_average(tmp_path, strategy):
    average = recipes.MovingAverage(0.5)
    model_fn = summing(SGD(4.0), average, scaffold=averaging(average))
    model = make(tmp_path / "a[1,2]", model_fn, strategy).train(models.ones, steps=2)
    assert model.get_variable_value("w") == 8
    close(model.evaluate(models.ones, steps=1)["loss"], -5)  # Half of (0 + 4) / 2, and half of 8.
    close(next(model.predict(models.ones))["y"], [5])
    close(served(model, tmp_path), [[5]])


def test_averages_serve_a_model_that_is_partly_saved_and_trainable_only_in_training(tmp_path):
    def model_fn(features, mode):
        average, training = recipes.MovingAverage(0.5), mode == "train"
        y = features * weights("w", 0.0, trainable=training) * weights("big", 2.0, trainable=False)
        loss = -tf.reduce_mean(y)
        train_op = recipes.minimize(loss, SGD(2.0), average) if training else None
        partial = recipes.partial_checkpoints(exclude="big")
        scaffold = partial if training else average.scaffold(partial)
        return tf.estimator.EstimatorSpec(mode, {"y": y}, loss, train_op, scaffold=scaffold)

    model = make(tmp_path, model_fn).train(models.ones, steps=2)
    close(model.evaluate(models.ones, steps=1)["loss"], -2 * 5)  # The weight itself is 8.
    close(served(model, tmp_path), [[2 * 5]])


def test_a_run_that_gains_recipes_resumes(tmp_path, warnings_logged):
    models.make(tmp_path).train(models.ones, steps=4)
    average = recipes.MovingAverage(0.5)
    pieces = recipes.dynamic_loss_scale(), recipes.accumulate(2), SGD(2.0), average
    model = make(tmp_path, summing(pieces, scaffold=averaging(average)))
    close(model.evaluate(models.ones, steps=1)["loss"], -4)
    assert any("has no moving averages" in message for message in warnings_logged)
    model.train(models.ones, steps=1)
    close(model.evaluate(models.ones, steps=1)["loss"], -5)


@pytest.mark.parametrize(("strategy", "replicas"), [("plain", 1), ("mirrored", 2)])
def test_saving_and_stopping_count_updates(tmp_path, strategy, replicas):
    model_fn = summing(recipes.accumulate(3), SGD(1.0))
    model = make(tmp_path, model_fn, strategy, save_checkpoints_steps=2)
    runs = []
    model.train(models.numbers(), [models.Watch([], runs)], max_steps=5)
    assert (len(runs), models.saved_steps(tmp_path)) == (15, [0, 2, 4, 5])
    means = np.arange(1, 1 + 15 * replicas).reshape(5, -1).mean(1)
    for step in 2, 4, 5:
        reader = tf.train.load_checkpoint(f"{tmp_path}/model.ckpt-{step}")
        close(reader.get_tensor("w"), means[:step].sum())
        assert reader.get_tensor("accumulated_batches") == 0


@pytest.mark.parametrize("every", [1, 100])
def test_a_stop_between_two_updates_loses_no_batch(tmp_path, every):
    model_fn = summing(recipes.accumulate(3), SGD(1.0))
    model = make(tmp_path, model_fn, save_checkpoints_steps=every, checkpoint_input=True)
    model.train(models.numbers(), [models.AtRun(4, lambda context: context.request_stop())])
    model.train(models.numbers(), max_steps=2)
    close(model.get_variable_value("w"), 2 + 5)


@on_one_or_two
def test_an_estimator_fine_tunes_rotates_and_exports_partial_checkpoints(tmp_path, strategy):
    models.make(tmp_path / "old").train(models.ones, steps=3)

    def model_fn(features, mode):
        def scaffold(mode):
            partial = recipes.partial_checkpoints(trainable_only=True, max_to_keep=2)
            return recipes.fine_tune(tmp_path / "old", include="^w$", scaffold=partial)

        factor = weights("factor", 2.0, trainable=False)
        optimizer = v1.train.MomentumOptimizer(1.0, 0.5)
        return summing(optimizer, scaffold=scaffold)(features * factor, mode)

    model = make(tmp_path / "new", model_fn, strategy, save_checkpoints_steps=1)
    model.train(models.ones, steps=2).train(models.ones, steps=1)
    assert model.get_variable_names() == ["global_step", "w"]
    assert models.saved_steps(tmp_path / "new") == [2, 3]
    close(served(model, tmp_path), [[2 * (3 + 2 + 3 + 2)]])  # The momentum began anew.


def test_an_estimator_reports_the_mean_loss_of_its_replicas(tmp_path):
    model = make(tmp_path, summing(SGD(1.0)), "mirrored", save_summary_steps=1)
    model.train(models.numbers(), steps=2)
    values = [value for event in models.events(tmp_path) for value in event.summary.value]
    close([value.simple_value for value in values if value.tag == "loss"], [0, -1.5 * 3.5])


def test_a_head_on_two_replicas_equals_one_at_twice_the_batch(tmp_path):
    def model_fn(features, labels, mode):
        kernel = weights("kernel", np.eye(3), regularizer=lambda w: 0.1 * tf.nn.l2_loss(w))
        pieces = recipes.clip_by_global_norm(0.7), SGD(1.0)
        return tf.estimator.MultiClassHead(3).create_estimator_spec(
            features,
            mode,
            features["x"] @ kernel,
            labels,
            train_op_fn=lambda loss: recipes.minimize(loss, pieces),
            regularization_losses=v1.losses.get_regularization_losses(),
        )

    one = make(tmp_path / "one", model_fn).train(models.table(batch=8), steps=4)
    two = make(tmp_path / "two", model_fn, "mirrored").train(models.table(batch=4), steps=4)
    close(two.get_variable_value("kernel"), one.get_variable_value("kernel"))


@on_one_or_two
def test_keras_3_layers_train_and_keep_their_statistics(tmp_path, strategy):
    def model_fn(features, mode):
        norm = tf.keras.layers.BatchNormalization(momentum=0.5, name="norm")
        loss = tf.reduce_mean(norm(features, training=True))
        train_op = recipes.minimize(loss, recipes.accumulate(2), SGD(1.0))
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    model = make(tmp_path, model_fn, strategy).train(models.ones, steps=1)
    close([model.get_variable_value(f"norm/{n}") for n in ("beta", "moving_mean")], [[-1], [0.75]])


@pytest.mark.parametrize(("strategy", "reduction"), [("plain", None), ("mirrored", None)])
def test_a_keras_3_loss_is_a_mean_over_replicas_and_micro_batches(tmp_path, strategy, reduction):
    def model_fn(features, mode):
        dense = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="d")
        loss = tf.keras.losses.MeanSquaredError()(features, dense(features))
        pieces = recipes.accumulate(2), SGD(1.0)
        train_op = recipes.minimize(loss, pieces, var_list=dense.weights, reduction=reduction)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    model = make(tmp_path, model_fn, strategy).train(models.ones, steps=1)
    close(model.get_variable_value("d/kernel"), [[2]])  # The loss is (kernel - 1) ** 2.
    values = [value for event in models.events(tmp_path) for value in event.summary.value]
    assert {value.simple_value for value in values if value.tag == "loss"} == {1}


@pytest.mark.parametrize("keras", [tf.keras, tf_keras], ids=["3", "2"])
def test_fine_tuning_starts_a_keras_optimizer_afresh(tmp_path, keras):
    def model_fn(features, mode, params):
        w, optimizer = weights("w", [0.0]), keras.optimizers.SGD(1.0, momentum=0.5)
        optimizer.iterations = v1.train.get_global_step()
        train_op = optimizer.apply_gradients([(tf.ones([1]), w)])
        scaffold = recipes.fine_tune(params["source"]) if params else None
        return tf.estimator.EstimatorSpec(mode, None, w[0], train_op, scaffold=scaffold)

    old = make(tmp_path / "old", model_fn).train(models.ones, steps=1)
    new = tf.estimator.Estimator(model_fn, tmp_path / "new", params={"source": old.model_dir})
    close(new.train(models.ones, steps=1).get_variable_value("w"), [-2])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fused_steps_make_the_same_updates(tmp_path, jit_compile, warnings_logged):
    pieces = recipes.dynamic_loss_scale(), recipes.accumulate(2), SGD(1.0)
    model_fn = summing(pieces, recipes.MovingAverage(0.5))
    model = make(tmp_path, model_fn, steps_per_execution=7, jit_compile=jit_compile)
    close(model.train(models.numbers(), steps=10).get_variable_value("w"), sum(range(21)) / 2)
    assert not [m for m in warnings_logged if "steps_per_execution" in m or "jit_compile" in m]


def test_fine_tuning_leaves_a_warm_start_of_other_variables_in_force(tmp_path):
    old = make(tmp_path / "old", summing(SGD(1.0))).train(models.ones, steps=3)

    def model_fn(features, mode):
        weights("u", 0.0)
        tuned = recipes.fine_tune(old.model_dir, include="u", name_map={"u": "w"})
        return summing(SGD(1.0), scaffold=lambda mode: tuned)(features, mode)

    warm = tf.estimator.WarmStartSettings(old.model_dir, "w")
    new = tf.estimator.Estimator(model_fn, tmp_path / "new", warm_start_from=warm)
    assert models.variables(new.train(models.ones, steps=1)) == {"global_step": 1, "u": 3, "w": 4}
