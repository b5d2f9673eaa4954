"""Partial checkpoints, moving averages, and recipes inside an Estimator."""

import numpy as np
import pytest
import tensorflow as tf
from tf_keras.api._v1.keras.__internal__.legacy import layers

from estimator import recipes
from tests import models
from tests.recipes.loops import (
    SGD,
    STRATEGIES,
    Loop,
    close,
    linear,
    linear_loss,
    on_every_strategy,
    on_one_or_two,
    v1,
    weights,
)


def stored(directory):
    return {name for name, _ in tf.train.list_variables(str(directory))}


@on_every_strategy
@pytest.mark.parametrize(
    ("options", "also"), [({"exclude": "Momentum"}, {"seen"}), ({"trainable_only": True}, set())]
)
def test_variables_left_out_are_initialized_on_restore(tmp_path, strategy, options, also):
    def model(rows):
        weights("seen", 7.0, trainable=False)
        train_op = linear(v1.train.MomentumOptimizer(1.0, 0.5))(rows)
        return {"train_op": train_op, "scaffold": recipes.partial_checkpoints(**options)}

    with Loop(model, strategy, tmp_path) as loop:
        loop.run([[1, 2], [1, 2]])
    assert stored(tmp_path) == {"w", "global_step"} | also
    with Loop(model, strategy, tmp_path) as loop:
        close([loop["w"], loop["w/Momentum"]], [[-1, -2], [0, 0]])
        assert (loop["global_step"], loop["seen"]) == (1, 7)


def test_batch_statistics_are_fine_tuned_saved_and_restored_on_every_replica(tmp_path):
    def model(rows):
        hidden = layers.BatchNormalization(momentum=0.5, name="norm")(rows, training=True)
        train_op = recipes.minimize(linear_loss(hidden), SGD(1.0))
        return {"train_op": train_op, "scaffold": recipes.partial_checkpoints()}

    def tuned(rows):
        return {**model(rows), "scaffold": recipes.fine_tune(tmp_path)}

    with Loop(model, "mirrored", tmp_path) as loop:
        loop.run([[2, 4], [6, 8]])
    for restored in Loop(model, "mirrored", tmp_path), Loop(tuned, "mirrored"):
        with restored:
            close(restored["norm/moving_mean"], [2, 3])


def test_mistakes_in_a_scaffold_are_named():
    with tf.Graph().as_default():
        average = recipes.MovingAverage(0.5)
        recipes.minimize(linear_loss(tf.ones([1, 2])), SGD(1.0), average)
        with pytest.raises(ValueError, match="'Adam' matches nothing"):
            recipes.partial_checkpoints(exclude="Adam")
        with pytest.raises(ValueError, match="the scaffold given has one"):
            recipes.partial_checkpoints(scaffold=v1.train.Scaffold(saver=v1.train.Saver()))
        with pytest.raises(ValueError, match="other than training"):
            average.scaffold()


def test_an_average_of_partitions_is_saved_whole_and_exclusions_are_used_as_they_are(tmp_path):
    average = recipes.MovingAverage(0.75, exclude="^u$")

    def loss(rows):
        halves = v1.fixed_size_partitioner(2)
        w = v1.get_variable("w", [2], initializer=v1.zeros_initializer(), partitioner=halves)
        return tf.reduce_sum(rows * w) + linear_loss(rows, "u")

    with Loop(lambda x: recipes.minimize(loss(x), SGD(1.0), average), directory=tmp_path) as loop:
        loop.run([[4, 8]])
    assert stored(tmp_path) == {"global_step", "u", "w", "w/ExponentialMovingAverage"}
    with tf.Graph().as_default():
        total = loss(tf.constant([[1.0, 10.0]]))
        creator = v1.train.ChiefSessionCreator(average.scaffold(), checkpoint_dir=str(tmp_path))
        with v1.train.MonitoredSession(creator) as session:
            close(session.run(total), -21 - 84)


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
