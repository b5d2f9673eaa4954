"""A TensorFlow 1 model_fn, with the layers and cells that only Keras 2 implements."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.reference.suite import Suite

suite = Suite("v1_layers")


def input_fn():
    sequences = np.random.RandomState(0).normal(size=(8, 3, 2)).astype("float32")
    return tf.data.Dataset.from_tensors((sequences, sequences.sum(axis=1)))


def model_fn(features, labels, mode):
    training = mode == tf.estimator.ModeKeys.TRAIN
    tf.get_variable_scope().set_initializer(tf.glorot_uniform_initializer(seed=1))
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(3), tf.nn.rnn_cell.GRUCell(2)])
    hidden, _ = tf.nn.dynamic_rnn(cell, features, dtype=tf.float32)
    hidden = tf.layers.flatten(tf.layers.conv1d(hidden, filters=2, kernel_size=2))
    hidden = tf.layers.batch_normalization(hidden, momentum=0.5, training=training)
    loss = tf.losses.mean_squared_error(labels, tf.layers.dense(tf.layers.dense(hidden, 3), 2))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train_op = tf.train.GradientDescentOptimizer(0.01).minimize(
            loss, tf.train.get_global_step()
        )
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


@suite.program()
def layers_and_cells(directory):
    model = tf.estimator.Estimator(model_fn, directory)
    model.train(input_fn).train(input_fn)
    weights = {name: model.get_variable_value(name) for name in model.get_variable_names()}
    return {"weights": weights, "evaluation": model.evaluate(input_fn)}
