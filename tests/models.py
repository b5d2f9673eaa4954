"""Tiny models and probes that many tests share. They also run on TensorFlow 2.15."""

import os

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

CPUS = ["/cpu:0", "/cpu:1"]
ROOT = os.path.dirname(os.path.dirname(__file__))


def ones():
    return tf.data.Dataset.from_tensors([[1.0]]).repeat()


def numbers(count=1000):
    """An input_fn of the batches [1.0], [2.0] and so on."""
    return lambda: tf.data.Dataset.range(1, count + 1, output_type=tf.float32).batch(1)


def weight(name="w", shape=()):
    return v1.get_variable(name, shape, initializer=v1.zeros_initializer())


def summing(features, mode):
    """Each step adds the mean of its batch to `w`. The loss is `-w * mean`."""
    w = weight()
    loss = -w * tf.reduce_mean(features)
    train_op = None
    if mode == "train":
        train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, {"y": w * features}, loss, train_op)


def summing_with(change):
    """`summing`, with the fields that `change(spec)` returns put into its spec."""

    def model_fn(features, mode):
        spec = summing(features, mode)
        return spec._replace(**(change(spec) or {}))

    return model_fn


def make(directory, model_fn=summing, **config):
    return tf.estimator.Estimator(model_fn, directory, tf.estimator.RunConfig(**config))


def serving_input():
    x = v1.placeholder(tf.float32, [None, 1])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


def table(rows=32, batch=4, repeat=None):
    """An input_fn of fixed random rows with three features and one of three classes."""
    random = np.random.RandomState(0)
    x = random.randn(rows, 3).astype(np.float32)
    y = x.argmax(axis=1)
    return lambda: tf.data.Dataset.from_tensor_slices(({"x": x}, y)).repeat(repeat).batch(batch)


def classifier(features, labels, mode, params):
    """Two layers with random initial weights, trained by Adam."""
    hidden = tf.tanh(features["x"] @ v1.get_variable("hidden", [3, 4]))
    if mode == "train" and params.get("dropout"):
        hidden = tf.nn.dropout(hidden, params["dropout"])
    logits = hidden @ v1.get_variable("out", [4, 3])
    predictions = {"logits": logits, "class": tf.argmax(logits, 1)}
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, predictions)
    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
    v1.summary.histogram("logits", logits)
    train_op = None
    if mode == "train":
        train_op = v1.train.AdamOptimizer(0.05).minimize(loss, v1.train.get_global_step())
    metrics = {"accuracy": v1.metrics.accuracy(labels, predictions["class"])}
    return tf.estimator.EstimatorSpec(mode, predictions, loss, train_op, metrics)


def variables(model):
    return {name: model.get_variable_value(name) for name in model.get_variable_names()}


def events(directory):
    v1.summary.FileWriterCache.clear()
    names = sorted(name for name in os.listdir(directory) if "tfevents" in name)
    return [e for name in names for e in v1.train.summary_iterator(os.path.join(directory, name))]


def summary_steps(directory):
    """The steps at which each tag was written."""
    steps = {}
    for event in events(directory):
        for value in event.summary.value:
            steps.setdefault(value.tag, []).append(event.step)
    return steps


def saved_steps(directory):
    """The steps of the checkpoints that have an index in `directory`."""
    names = (name for name in os.listdir(directory) if name.endswith(".index"))
    return sorted(int(n[:-6].rpartition("-")[2]) for n in names if ".input-" not in n)


class Watch(tf.compat.v1.train.SessionRunHook):
    """Appends the value of `fetches` to `seen` at each step."""

    def __init__(self, fetches, seen):
        self.fetches, self.seen = fetches, seen

    def before_run(self, run_context):
        return v1.train.SessionRunArgs(self.fetches)

    def after_run(self, run_context, run_values):
        self.seen.append(run_values.results)


class AtRun(tf.compat.v1.train.SessionRunHook):
    """Calls `action(run_context)` after the `run`th step."""

    def __init__(self, run, action):
        self.left, self.action = run, action

    def after_run(self, run_context, run_values):
        self.left -= 1
        if self.left == 0:
            self.action(run_context)
