"""A Keras model with an Embedding trains under every strategy as it does eagerly."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.keras.data import Y, central, config, mirrored

v1 = tf.compat.v1
both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
IDS = np.arange(16, dtype="int32").reshape(16, 1) % 3  # Rows repeat, and the last is never used.


def one_device():
    return tf.distribute.OneDeviceStrategy("/cpu:1")


on_every_strategy = pytest.mark.parametrize(
    ("strategy", "replicas"), [(mirrored, 2), (central, 2), (one_device, 1)]
)


def network(library):
    layers = [
        library.layers.Embedding(4, 2, embeddings_initializer="ones", name="table"),
        library.layers.Flatten(name="flat"),
        library.layers.Dense(1, kernel_initializer="ones", name="out"),
    ]
    return library.Sequential([library.Input([1], dtype="int32"), *layers], name="net")


def uneven_batches():
    """Batches of 2, 6, 3 and 5 rows, so that the replicas' gradients differ in length."""
    bounds = tf.data.Dataset.from_tensor_slices(([0, 2, 8, 11], [2, 8, 11, 16]))
    return bounds.map(lambda a, b: (tf.constant(IDS)[a:b], tf.constant(Y)[a:b]))


def expected_table(library, optimizer, replicas):
    model, batches = network(library), list(uneven_batches())
    for start in range(0, len(batches), replicas):
        with tf.GradientTape() as tape:
            errors = [model(ids) - labels for ids, labels in batches[start : start + replicas]]
            loss = sum(tf.reduce_mean(tf.square(error)) for error in errors) / replicas
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return model.get_weights()[0]


def table_of(estimator):
    name = min((n for n in estimator.get_variable_names() if "table/embeddings" in n), key=len)
    return estimator.get_variable_value(name)


@both
@on_every_strategy
def test_in_a_model_fn(library, strategy, replicas, tmp_path):
    def model_fn(features, labels, mode):
        model, optimizer = network(library), library.optimizers.SGD(0.1, momentum=0.5)
        loss = tf.reduce_mean(tf.square(model(features) - labels)) / replicas
        gradients = tf.gradients(loss, model.trainable_weights)
        assert isinstance(gradients[0], tf.IndexedSlices)
        optimizer.iterations = v1.train.get_global_step()
        step = optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    estimator = tf.estimator.Estimator(model_fn, config=config(tmp_path, strategy))
    expected = expected_table(library, library.optimizers.SGD(0.1, momentum=0.5), replicas)
    np.testing.assert_allclose(table_of(estimator.train(uneven_batches)), expected, atol=1e-5)


@both
@on_every_strategy
def test_through_model_to_estimator(library, strategy, replicas, tmp_path):
    model = network(library)
    model.compile(library.optimizers.Adam(0.1), "mse")
    estimator = v1.keras.estimator.model_to_estimator(model, config=config(tmp_path, strategy))
    expected = expected_table(library, library.optimizers.Adam(0.1), replicas)
    np.testing.assert_allclose(table_of(estimator.train(uneven_batches)), expected, atol=1e-5)
