"""A program as it was written for TensorFlow 1.15, where it also runs.

estimator run --tf1 examples/tensorflow_1.py
"""

import tempfile

import numpy as np
import tensorflow as tf
from tensorflow.contrib import layers

tf.flags.DEFINE_string("hparams", "", "Overrides, such as hidden_units=32,learning_rate=0.1")


def model_fn(features, labels, mode, params):
    hidden = layers.fully_connected(features["point"], params.hidden_units)
    logits = tf.layers.dense(hidden, 2)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = layers.optimize_loss(loss, tf.train.get_global_step(), params.learning_rate, "Adam")
    metrics = {"accuracy": tf.metrics.accuracy(labels, tf.argmax(logits, 1))}
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops=metrics)


def points_in_a_circle(seed, epochs):
    points = np.random.RandomState(seed).uniform(-1, 1, (512, 2)).astype(np.float32)
    is_inside = (np.square(points).sum(1) < 0.6).astype(np.int)
    return tf.estimator.inputs.numpy_input_fn(
        {"point": points}, is_inside, num_epochs=epochs, shuffle=False
    )


def main(_):
    params = tf.contrib.training.HParams(hidden_units=16, learning_rate=0.05)
    params.parse(tf.flags.FLAGS.hparams)
    with tempfile.TemporaryDirectory() as folder:
        model = tf.estimator.Estimator(model_fn, folder, params=params)
        model.train(points_in_a_circle(seed=0, epochs=50))
        accuracy = model.evaluate(points_in_a_circle(seed=1, epochs=1))["accuracy"]
    print(f"Held-out accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    tf.app.run()
