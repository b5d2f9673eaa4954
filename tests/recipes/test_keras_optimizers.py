"""`minimize` with the optimizers of Keras 3, and the non-legacy ones of Keras 2."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from estimator import recipes
from tests.keras.data import config, mirrored
from tests.recipes.loops import Loop, close, linear, linear_loss, lookup_loss, on_every_strategy

both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
ROWS = [[6, 0], [0, 8]]  # The gradient is (3, 4), of norm 5.


@both
@on_every_strategy
def test_accumulated_and_clipped_steps_resume_on_one_replica(library, strategy, tmp_path):
    def model(rows):
        optimizer = library.optimizers.SGD(1.0, momentum=0.5, clipnorm=1.0, name="sgd")
        return linear(recipes.accumulate(2), optimizer)(rows)

    for replicas, before, after in (strategy, 0, 1), ("plain", 1, 2.5):
        with Loop(model, replicas, tmp_path) as loop:
            loop.run(ROWS)
            close(loop["w"], [-0.6 * before, -0.8 * before])
            loop.run(ROWS)
            close(loop["w"], [-0.6 * after, -0.8 * after])
    assert tf.train.load_variable(str(tmp_path), "global_step") == 2


@both
@on_every_strategy
def test_a_sparse_gradient_and_a_schedule(library, strategy):
    def model(rows):
        halving = library.optimizers.schedules.ExponentialDecay(1.0, 1, 0.5)
        return recipes.minimize(lookup_loss(rows), library.optimizers.SGD(halving))

    with Loop(model, strategy) as loop:
        loop.run([[1, 2], [1, 4]])
        loop.run([[1, 2], [3, 8]])
        close(loop["table"][:, 0], [0, -3.5, 0, -2])


@both
def test_in_an_estimator_with_a_keras_3_loss_and_warm_up(library, tmp_path):
    def model_fn(features, mode):
        outputs = keras.layers.Dense(1, None, False, "ones", name="d")(features)
        loss = keras.losses.MeanAbsoluteError()(0 * outputs, outputs)
        optimizer = library.optimizers.SGD(recipes.warm_up(0.2, steps=2))
        train_op = recipes.minimize(loss, recipes.dynamic_loss_scale(), optimizer)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    estimator = tf.estimator.Estimator(model_fn, config=config(tmp_path, mirrored))
    estimator.train(lambda: tf.data.Dataset.from_tensors([[1.0]]).repeat(), steps=3)
    close(estimator.get_variable_value("d/kernel"), 1 - 0.1 - 0.2 - 0.2)
    assert not np.any(["replica" in name for name in estimator.get_variable_names()])


def scaling(library):
    return library.mixed_precision.LossScaleOptimizer(library.optimizers.SGD())


@pytest.mark.parametrize(
    ("optimizer", "error", "message"),
    [
        (lambda: scaling(keras), TypeError, "dynamic_loss_scale"),
        (lambda: scaling(tf_keras), TypeError, "dynamic_loss_scale"),
        (lambda: keras.optimizers.SGD(loss_scale_factor=2.0), TypeError, "dynamic_loss_scale"),
        (lambda: keras.optimizers.SGD(gradient_accumulation_steps=2), ValueError, "accumulate"),
        (lambda: tf_keras.optimizers.SGD(recipes.warm_up(1.0, 2)), ValueError, "learning_rate"),
    ],
)
def test_what_would_train_wrongly_is_refused(optimizer, error, message):
    with pytest.raises(error, match=message):
        Loop(lambda rows: linear(optimizer())(rows))


@both
def test_an_eager_optimizer_and_reference_variables_are_refused(library):
    with pytest.raises(ValueError, match="from_config"):
        Loop(linear(library.optimizers.SGD()))
    with pytest.raises(ValueError, match="use_resource=True"):
        Loop(
            lambda rows: recipes.minimize(
                linear_loss(rows, use_resource=False), library.optimizers.SGD()
            )
        )
