"""Partial checkpoints and moving averages, in a bare loop."""

import pytest
import tensorflow as tf
from tf_keras.api._v1.keras.__internal__.legacy import layers

from estimator import recipes
from tests.recipes.loops import (
    SGD,
    Loop,
    close,
    linear,
    linear_loss,
    on_every_strategy,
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
    def model(rows):  # The statistics are named like slots of `w`.
        hidden = layers.BatchNormalization(momentum=0.5, name="w/norm")(rows, training=True)
        train_op = recipes.minimize(linear_loss(hidden), SGD(1.0))
        return {"train_op": train_op, "scaffold": recipes.partial_checkpoints()}

    def tuned(rows):
        return {**model(rows), "scaffold": recipes.fine_tune(tmp_path)}

    with Loop(model, "mirrored", tmp_path) as loop:
        loop.run([[2, 4], [6, 8]])
    for restored in Loop(model, "mirrored", tmp_path), Loop(tuned, "mirrored"):
        with restored:
            close(restored["w/norm/moving_mean"], [2, 3])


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
