"""The floor of a model: its graph in a bare session, with no hooks, summaries or checkpoints."""

import copy

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from turns import Turns

v1 = tf.compat.v1


def prepared_step(estimator, input_fn, arithmetic_rewrites=True):
    """Builds and initializes the model, and returns a function that takes a training step."""
    config = copy.deepcopy(estimator.config.session_config)
    if not arithmetic_rewrites:
        rewrites = config.graph_options.rewrite_options
        rewrites.arithmetic_optimization = rewrites.OFF
    with tf.Graph().as_default():
        v1.train.create_global_step()
        iterator = v1.data.make_initializable_iterator(input_fn())
        spec = estimator.model_fn(*iterator.get_next(), "train", estimator.config)
        session = v1.Session(config=config)
        session.run([v1.global_variables_initializer(), iterator.initializer])
        options = CallableOptions(fetch=[spec.loss.name], target=[tf.group(spec.train_op).name])
        return session._make_callable_from_options(options)


def take_turns(step, steps):
    def work():
        for _ in range(steps):
            step()

    Turns(steps).take(work)
