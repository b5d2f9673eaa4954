"""The parts of `tf.contrib` that work with an Estimator, on TensorFlow 1.15 and here."""

import glob
import os

import numpy as np
import tensorflow as tf
from tensorflow.contrib.tensorboard.plugins import projector
from tensorflow.contrib.tpu.python.tpu import tpu_config, tpu_estimator

from tests.reference.tf1_suite import Tf1Suite

suite = Tf1Suite("contrib_estimator")
extras = tf.contrib.estimator
X = np.array([[0.5, 1], [1, -1], [-2, 0], [0, 1]], "f")


def input_fn():
    return tf.data.Dataset.from_tensors(({"x": X, "id": [5, 6, 7, 8]}, [0, 1, 1, 0])).repeat()


def serving_input_fn():
    inputs = {"x": tf.placeholder(tf.float32, [None, 2], "x")}
    inputs["id"] = tf.placeholder_with_default([0], [None])
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def logits_of(features, size):
    return tf.layers.dense(features["x"], size, kernel_initializer=tf.constant_initializer(0.25))


def model_fn(features, labels, mode):
    y = tf.identity(logits_of(features, 1)[:, 0], "y")
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.losses.mean_squared_error(labels, y)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)


def scalars(folder):
    return sorted(
        [value.tag, event.step, value.simple_value]
        for path in glob.glob(os.path.join(folder, "events*"))
        for event in tf.train.summary_iterator(path)
        for value in event.summary.value
    )


def with_head(directory, head):
    def model_fn(features, labels, mode):
        logits = logits_of(features, head.logits_dimension)
        labels = tf.to_float(labels) if head.name == "regression" else labels
        optimizer = tf.train.AdagradOptimizer(0.1)
        return head.create_estimator_spec(features, mode, logits, labels, optimizer)

    model = tf.estimator.Estimator(model_fn, directory).train(input_fn, steps=2)
    return model.evaluate(input_fn, steps=1)


suite.add("multi_class_head", lambda path: with_head(path, extras.multi_class_head(3)))
suite.add("binary_head", lambda path: with_head(path, extras.binary_classification_head()))
suite.add(
    "regression_head", lambda path: with_head(path, extras.regression_head(name="regression"))
)


@suite.program()
def predictors(directory):
    model = tf.estimator.Estimator(extras.replicate_model_fn(model_fn), directory)
    model = extras.forward_features(model.train(input_fn, steps=2), "id")
    export = model.export_saved_model(directory + "/export", serving_input_fn).decode()
    load = tf.contrib.predictor.from_saved_model
    made = [
        load(export),
        load(export, "serving_default", tags="serve", graph=tf.Graph()),
        load(export, input_names={"x": "x:0"}, output_names={"out": "y:0"}),
        tf.contrib.predictor.from_estimator(model, serving_input_fn),
    ]
    return {
        "inputs": [sorted(predictor.feed_tensors) for predictor in made],
        "outputs": [predictor({"x": X.tolist()}) for predictor in made],
        "predicted": next(model.predict(input_fn)),
    }


@suite.program()
def mirrored_on_two_devices(directory):
    strategy = tf.contrib.distribute.MirroredStrategy(
        ["/cpu:0", "/cpu:1"], cross_tower_ops=tf.distribute.ReductionToOneDevice()
    )
    session = tf.ConfigProto(device_count={"CPU": 2})
    config = tf.estimator.RunConfig(directory, train_distribute=strategy, session_config=session)
    model = tf.estimator.Estimator(model_fn, config=config).train(input_fn, steps=2)
    return model.get_variable_value("dense/kernel")


@suite.program()
def strategies_without_gpus(directory):
    distribute = tf.contrib.distribute
    strategies = [
        distribute.MirroredStrategy(
            num_gpus=0, cross_device_ops=distribute.AllReduceCrossDeviceOps()
        ),
        distribute.OneDeviceStrategy("/cpu:0"),
        distribute.ParameterServerStrategy(num_gpus_per_worker=0),
        distribute.CollectiveAllReduceStrategy(num_gpus_per_worker=0),
    ]
    kernels = []
    for index, strategy in enumerate(strategies):
        config = tf.estimator.RunConfig(f"{directory}{index}", train_distribute=strategy)
        model = tf.estimator.Estimator(model_fn, config=config).train(input_fn, steps=2)
        kernels.append(model.get_variable_value("dense/kernel"))
    return kernels


@suite.program()
def summaries_in_a_host_call(directory):
    summary = tf.contrib.summary

    def host_call(step, loss):
        with summary.create_file_writer(directory + "/host", max_queue=0).as_default():
            with summary.always_record_summaries():
                summary.scalar("loss", loss[0], step=step[0])
            with summary.record_summaries_every_n_global_steps(2, step[0]):
                summary.scalar("double", 2 * loss[0], family="rare", step=step[0])
                summary.image("picture", tf.zeros([1, 2, 2, 1]), step=step[0])
                summary.histogram("spread", loss, step=step[0])
            return summary.all_summary_ops()

    def tpu_model_fn(features, labels, mode, params):
        step = tf.reshape(tf.train.get_global_step() + 0, [1])
        with tf.control_dependencies([step]):
            spec = model_fn(features, labels, mode)
        call = (host_call, [step, tf.reshape(spec.loss, [1])])
        return tpu_estimator.TPUEstimatorSpec(
            mode, loss=spec.loss, train_op=spec.train_op, host_call=call
        )

    config = tpu_config.RunConfig(model_dir=directory, tpu_config=tf.contrib.tpu.TPUConfig(2))
    params = tf.contrib.training.HParams(rate=0.1)
    model = tf.contrib.tpu.TPUEstimator(tpu_model_fn, None, config, params, False, 4)
    model.train(lambda params: input_fn(), steps=3)
    return scalars(directory + "/host")


@suite.program()
def embedding_projector(directory):
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="words", metadata_path="words.tsv")
    with tf.summary.FileWriter(directory) as writer:
        projector.visualize_embeddings(writer, config)
    with open(os.path.join(directory, "projector_config.pbtxt")) as file:
        return file.read()
