"""Weights that a model_fn sets or loads are the model's initial weights, in both Keras versions."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from estimator.keras_state import keras2_weights
from tests.keras.data import central, config, mirrored

v1 = tf.compat.v1
both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])

# The kernel, then BatchNormalization's mean and variance. An input of 1 gives (7 - 1) / 2.
WEIGHTS = [np.array(value, "float32") for value in ([[7.0]], [1.0], [4.0])]


@pytest.fixture(autouse=True)
def eager_keras_2_afterwards():
    """A Keras 2 model in a graph switches Keras's classes over, until one is made eagerly."""
    yield
    tf_keras.Sequential()


def network(library, built=True):
    layers = [
        library.layers.Dense(1, use_bias=False, name="dense"),
        library.layers.BatchNormalization(epsilon=1e-12, center=False, scale=False, name="norm"),
    ]
    layers[1].trainable = False
    return library.Sequential([library.Input([1]), *layers] if built else layers, name="net")


def ones():
    return tf.data.Dataset.from_tensors([[1.0]]).repeat()


def estimator_of(make_model, settings, **options):
    """Its loss is the model's output, and each step takes 1 off the kernel."""

    def model_fn(features, mode):
        loss = tf.reduce_mean(make_model()(features, training=False))
        step = v1.train.GradientDescentOptimizer(2.0).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    return tf.estimator.Estimator(model_fn, config=settings, **options)


def loss_of(estimator):
    return pytest.approx(estimator.evaluate(ones, steps=1)["loss"], abs=1e-5)


def pretrained(library):
    model = network(library)
    model.set_weights(WEIGHTS)
    return model


@both
@pytest.mark.parametrize("strategy", [None, mirrored, central])
def test_set_weights_starts_training_and_a_checkpoint_then_takes_over(library, strategy, tmp_path):
    estimator = estimator_of(lambda: pretrained(library), config(tmp_path, strategy))
    assert loss_of(estimator.train(ones, steps=1).train(ones, steps=1)) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("library", "name", "whole_model"),
    [
        (keras, "m.weights.h5", False),
        (keras, "m.keras", True),
        (keras, "m.h5", False),
        (keras, "m.h5", True),
        (tf_keras, "m.weights.h5", False),
        (tf_keras, "m.keras", True),
        (tf_keras, "m.h5", False),
        (tf_keras, "m.h5", True),
        (tf_keras, "checkpoint_or_saved_model", False),
        (tf_keras, "checkpoint_or_saved_model", True),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_weights_from_a_file(library, name, whole_model, tmp_path):
    path, original = str(tmp_path / name), pretrained(library)
    (original.save if whole_model or name == "m.h5" else original.save_weights)(path)

    def load():
        if whole_model:
            return library.models.load_model(path, compile=False)
        model = network(library)
        model.load_weights(path)
        return model

    assert loss_of(estimator_of(load, config(tmp_path / "run"))) == 3


def test_keras_2_loads_a_checkpoint_into_weights_that_do_not_exist_yet(tmp_path):
    pretrained(tf_keras).save_weights(tmp_path / "weights")

    def load():
        model = network(tf_keras, built=False)
        model.load_weights(tmp_path / "weights")
        return model

    assert loss_of(estimator_of(load, config(tmp_path / "run"))) == 3


@both
def test_a_table_that_is_given_to_an_embedding_under_mixed_precision(library, tmp_path):
    def embedding():
        table = library.layers.Embedding(
            2, 1, weights=[np.array([[5], [6]])], dtype="mixed_float16"
        )
        return lambda x, training: tf.cast(table(x), tf.float32)

    assert loss_of(estimator_of(embedding, config(tmp_path))) == 6


def test_keras_2_reads_back_what_was_set_and_the_last_value_counts(tmp_path):
    def changing():
        model = pretrained(tf_keras)
        model.set_weights([2 * value for value in model.get_weights()])
        assert [value.item() for value in model.get_weights()] == [14, 2, 8]
        tf_keras.backend.set_value(model.weights[2], [9.0])
        return model

    assert loss_of(estimator_of(changing, config(tmp_path))) == (14 - 2) / 3


def test_a_warm_start_overrides_the_weights_that_keras_2_was_given(tmp_path):
    estimator_of(lambda: pretrained(tf_keras), config(tmp_path / "old")).train(ones, steps=2)
    warm = estimator_of(
        lambda: pretrained(tf_keras), config(tmp_path / "new"), warm_start_from=tmp_path / "old"
    )
    assert loss_of(warm) == 2


def test_weights_too_large_for_a_graph_are_reported(tmp_path, monkeypatch, warnings_logged):
    monkeypatch.setattr(keras2_weights, "_MAX_BYTES", 8)
    assert loss_of(estimator_of(lambda: pretrained(tf_keras), config(tmp_path))) != 3
    assert any("NOT used" in text and "warm_start_from" in text for text in warnings_logged)
