"""The adversarial term and fake quantization."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.api._v1.keras.__internal__.legacy import layers

from estimator import recipes
from tests.recipes.loops import (
    SGD,
    Loop,
    close,
    linear_loss,
    on_every_strategy,
    on_one_or_two,
    v1,
    weights,
)


@on_one_or_two
def test_the_adversarial_term_is_the_loss_at_the_moved_inputs(strategy):
    def model(rows):
        def loss_fn(inputs):
            return linear_loss(inputs, value=[2.0, -3.0])

        term = recipes.adversarial_loss(loss_fn(rows), rows, loss_fn, epsilon=0.5)
        return {"train_op": recipes.minimize(term, SGD(1.0)), "term": term}

    with Loop(model, strategy) as loop:
        terms = loop.run([[1, 1], [3, 5]], [part["term"] for part in loop.parts])
        close(np.mean(terms), 2 * 2.5 - 3 * 2.5)  # The mean row (2, 3) moves to (2.5, 2.5).
        close(loop["w"], [2 - 2.5, -3 - 2.5])


@on_one_or_two
@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_the_second_pass_leaves_batch_statistics_and_penalties_alone(strategy):
    def model(rows):
        def loss_fn(inputs):
            layers.batch_normalization(inputs["x"], momentum=0.5, training=True, name="norm")
            loss = linear_loss(inputs["x"], value=[1.0, 1.0])
            v1.losses.add_loss(
                tf.reduce_sum(v1.trainable_variables("w")[0]), "regularization_losses"
            )
            return loss

        recipes.adversarial_loss(loss := loss_fn({"x": rows}), {"x": rows}, loss_fn, epsilon=10.0)
        return recipes.minimize(loss, SGD(1.0))

    with Loop(model, strategy) as loop:
        loop.run([[2, 4], [2, 4]])
        close([loop["norm/moving_mean"], loop["w"]], [[1, 2], [-2, -4]])


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [(lambda rows: tf.cast(rows, tf.int32), TypeError, "embeddings"), (tf.abs, ValueError, "very")],
)
def test_inputs_without_a_gradient_are_refused(inputs, error, message):
    with pytest.raises(error, match=message):
        Loop(lambda x: recipes.adversarial_loss(linear_loss(x), inputs(x), linear_loss, epsilon=1))


@on_one_or_two
def test_a_second_pass_through_new_layers_is_refused(strategy):
    def loss_fn(inputs):
        return tf.reduce_mean(tf_keras.layers.Dense(1)(inputs))

    with pytest.raises(ValueError, match=r"loss_fn created dense.*/kernel"):
        Loop(lambda x: recipes.adversarial_loss(loss_fn(x), x, loss_fn, epsilon=1), strategy)


@on_every_strategy
def test_chosen_weights_are_rounded_from_the_given_step_on(strategy):
    def model(rows):
        with recipes.quantization_scope("^a$", bits=3, start_step=1):
            a, b = weights("a", [3.0, 1.3]), weights("b", [3.0, 1.3])
        loss = tf.reduce_mean(tf.reduce_sum(rows * (a + b), 1))
        return {"train_op": recipes.minimize(loss, SGD(1.0)), "used": [a + 0, b + 0]}

    with Loop(model, strategy) as loop:
        close(loop.raw.run(loop.first["used"]), [[3, 1.3], [3, 1.3]])
        loop.run([[0, 0], [0, 0]])
        close(loop.raw.run(loop.first["used"]), [[3, 1], [3, 1.3]])  # The levels are -3 to 3.
        loop.run([[1, 0], [1, 1]])
        close(loop["a"], [2, 0.8])  # The gradient passes straight through.


def activations(training):
    def model(rows):
        rounded = recipes.quantize_activations(
            rows, "hidden", training=training, bits=2, start_step=1, decay=0.5
        )
        built = {"rounded": rounded, "scaffold": recipes.partial_checkpoints()}
        if training:
            built["train_op"] = recipes.minimize(linear_loss(rounded), SGD(1.0))
        return built

    return model


@on_every_strategy
def test_activations_are_rounded_by_the_range_over_all_replicas(strategy, tmp_path):
    with Loop(activations(True), strategy, tmp_path) as loop:
        outputs = [part["rounded"] for part in loop.parts]
        close(np.concatenate(loop.run([[0.4, 1.2], [1.6, 9]], outputs)), [[0.4, 1.2], [1.6, 9]])
        close(np.concatenate(loop.run([[0.4, 1.2], [1.6, 3]], outputs)), [[0, 1], [2, 3]])
        close(loop["hidden/quantization_range"], [0, 6])
    with Loop(activations(False), directory=tmp_path) as loop:
        close(loop.raw.run(loop.first["rounded"], loop.feed([[2.9, 50]])), [[2, 6]])


def test_a_checkpoint_from_before_quantization_is_not_rounded_to_zero(tmp_path):
    with Loop(lambda rows: recipes.minimize(linear_loss(rows), SGD(1)), directory=tmp_path) as loop:
        loop.run([[1, 1]])
    with Loop(activations(False), directory=tmp_path) as loop:
        close(loop.raw.run(loop.first["rounded"], loop.feed([[2.9, 50]])), [[2.9, 50]])


def test_a_mirrored_run_that_gains_quantization_resumes(tmp_path):
    with Loop(lambda rows: recipes.minimize(linear_loss(rows), SGD(1)), directory=tmp_path) as loop:
        loop.run([[1, 1]])
    with Loop(activations(True), "mirrored", tmp_path) as loop:
        loop.run([[0, 1], [2, 3]])
        close([loop["hidden/quantization_range"], loop["w"]], [[0, 3], [-2, -3]])


def test_mistakes_in_quantization_are_named():
    with tf.Graph().as_default():
        scope = recipes.quantization_scope("kernel")
        with pytest.raises(ValueError, match=r"'kernel' matches nothing.* w"), scope:
            weights()
        for bits in 1, 17:
            with pytest.raises(ValueError, match="bits"):
                recipes.quantize_weights([1.0], bits=bits)
