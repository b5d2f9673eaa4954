"""TensorFlow 1 programs that depend on the API and behavior of 1.15, outside of contrib."""

import importlib
import os

import numpy as np
import tensorflow as tf

from tests.reference.tf1_suite import Tf1Suite

suite = Tf1Suite("mode")

# Each statement binds `it`, which must then be the object that the expression gives.
SPELLINGS = {
    "import tensorflow as it": "tf",
    "import tensorflow.nn; it = tensorflow.nn.dropout": "tf.nn.dropout",
    "import tensorflow.train as t; it = t.AdamOptimizer": "tf.train.AdamOptimizer",
    "from tensorflow import *; it = placeholder": "tf.placeholder",
    "from tensorflow import logging; it = logging.info": "tf.logging.info",
    "from tensorflow.losses import mean_squared_error as it": "tf.losses.mean_squared_error",
    "from tensorflow.layers import *; it = dense": "tf.layers.dense",
    "from tensorflow.keras.layers import Dense as it": "tf.keras.layers.Dense",
    "from tensorflow.compat.v1.keras.layers import Dense as it": "tf.keras.layers.Dense",
    "from tensorflow.compat.v1 import Session as it": "tf.Session",
    "from tensorflow.contrib import training; it = training.HParams": "tf.contrib.training.HParams",
    "import tensorflow.contrib.slim as slim; it = slim.conv2d": "tf.contrib.layers.conv2d",
    "from tensorflow.python.layers.core import Dense as it": "tf.layers.Dense",
    "from tensorflow.python.ops.rnn_cell_impl import RNNCell as it": "tf.nn.rnn_cell.RNNCell",
    "from tensorflow.python import keras; it = keras.layers.LSTM.__name__": "'LSTM'",
    "from tensorflow.python.keras.models import Model as it": "tf.keras.Model",
    "from tensorflow.python.estimator.estimator import Estimator as it": "tf.estimator.Estimator",
    "from tensorflow.python.training.tracking.util import CheckpointV1 as it": (
        "tf.train.Checkpoint"
    ),
    "from tensorflow.python.ops import control_flow_ops as c; it = c.case": "tf.case",
    "from tensorflow.python.pywrap_tensorflow import NewCheckpointReader as it": (
        "tf.train.NewCheckpointReader"
    ),
    "it = importlib.import_module('tensorflow').Session": "tf.Session",
    "it = importlib.import_module('.gfile', 'tensorflow').Open": "tf.gfile.Open",
    "from tensorflow.python.keras.layers import *; it = LSTM": "tf.keras.layers.LSTM",
    "from tensorflow.python.ops.control_flow_ops import *; it = case": "tf.case",
    "from tensorflow.python import math_ops; it = math_ops.cast": "tf.cast",
    "it = __import__('tensorflow').Session": "tf.Session",
}


@suite.program()
def every_spelling_of_the_import(directory):
    same = {}
    for statement, expected in SPELLINGS.items():
        names = {"importlib": importlib}
        exec(statement, names)
        same[statement] = names["it"] == eval(expected)
    return same


@suite.program()
def v1_behavior(directory):
    x = tf.placeholder(tf.float32, [None, 3])
    count = tf.get_variable("count", [], initializer=tf.zeros_initializer())
    tf.Variable(0.0, False, [tf.GraphKeys.LOCAL_VARIABLES], True, None, "by_position")
    tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0])
    op_types = {op.type for op in tf.get_default_graph().get_operations()}
    kept = tf.nn.dropout(tf.ones([4]), 1.0)  # The second argument is `keep_prob`.
    with tf.Session() as session:
        values = session.run([kept, tf.reduce_sum(x, 1, keep_dims=True)], {x: [[1, 2, 3]]})
    return {
        "version": [tf.__version__, tf.VERSION, tf.version.VERSION],
        "eager": tf.executing_eagerly(),
        "dimension": [x.shape[0].value, x.shape[1].value],
        "variable": count.dtype.name,
        "local variables": [variable.name for variable in tf.local_variables()],
        "control flow": sorted(op_types & {"Switch", "While", "StatelessWhile"}),
        "tensors are keys": {x: 1}[x],
        "v2 is reachable": tf.compat.v2.nn.dropout is not tf.nn.dropout,
        "values": values,
    }


@suite.program()
def names_of_keras_variables(directory):
    layers = tf.keras.layers
    sequences, images = tf.zeros([1, 2, 3]), tf.zeros([1, 4, 4, 2])
    layers.LSTM(2)(sequences)
    layers.SimpleRNN(2)(sequences)
    layers.Bidirectional(layers.GRU(2))(sequences)
    layers.RNN([layers.LSTMCell(2), layers.GRUCell(2)])(sequences)
    layers.RNN(tf.nn.rnn_cell.GRUCell(2))(sequences)
    layers.ConvLSTM2D(2, 1)(images[None])
    layers.TimeDistributed(layers.Dense(2))(sequences)
    layers.Embedding(3, 2)(sequences)
    layers.LayerNormalization()(sequences)
    layers.PReLU()(sequences)
    layers.SeparableConv2D(2, 1)(images)
    layers.DepthwiseConv2D(1)(images)
    tf.keras.Sequential([layers.Dense(2), layers.BatchNormalization()])(sequences)
    tf.keras.Sequential([layers.Conv1D(2, 1, input_shape=(2, 3)), layers.GRU(2)])(sequences)
    return [f"{variable.op.name} {variable.shape.as_list()}" for variable in tf.global_variables()]


def _estimator(directory):
    def model_fn(features, labels, mode):
        cell = tf.nn.rnn_cell.GRUCell(3)
        _, state = tf.nn.dynamic_rnn(cell, features["x"], dtype=tf.float32)
        output = tf.layers.dense(tf.layers.dense(state, 2, tf.tanh), 1)
        if mode == "infer":
            return tf.estimator.EstimatorSpec(mode, output)
        loss = tf.losses.mean_squared_error(labels, output)
        train_op = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return tf.estimator.Estimator(model_fn, directory)


def _input_fn():
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 3, 2)
    return tf.data.Dataset.from_tensors(({"x": x}, x[:, 0, :1])).make_one_shot_iterator().get_next()


@suite.program(prepare=lambda directory: _estimator(directory).train(_input_fn))
def resumes_a_1_15_folder(directory):
    model = _estimator(directory).train(_input_fn).train(_input_fn)
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn(
        {"x": tf.placeholder(tf.float32, [None, 3, 2])}
    )
    export = model.export_savedmodel(os.path.join(directory, "export"), receiver)
    return {
        "variables": model.get_variable_names(),
        "evaluation": model.evaluate(_input_fn),
        "predictions": list(model.predict(_input_fn)),
        "export": sorted(os.listdir(export)),
    }
