"""A bare training loop on any strategy, and a model small enough to follow by hand."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from estimator import recipes

v1 = tf.compat.v1
SGD = v1.train.GradientDescentOptimizer
CPUS = ["/cpu:0", "/cpu:1"]
CONFIG = v1.ConfigProto(device_count={"CPU": 2}, operation_timeout_in_ms=60_000)
STRATEGIES = {
    "plain": tf.distribute.get_strategy,
    "mirrored": lambda: tf.distribute.MirroredStrategy(CPUS),
    "central": lambda: tf.distribute.experimental.CentralStorageStrategy(CPUS, "/cpu:0"),
}
on_every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)
on_one_or_two = pytest.mark.parametrize("strategy", ["plain", "mirrored"])


class Loop:
    """Runs `model(rows)`, which gives a train op or a dict of that, `scaffold` and `hooks`."""

    def __init__(self, model, strategy="plain", directory=None):
        self.strategy, self.directory = STRATEGIES[strategy](), directory and str(directory)
        self.graph, self._inputs, parts = tf.Graph(), [], []

        def replica():
            self._inputs.append(v1.placeholder(tf.float32, [None, 2]))
            built = model(self._inputs[-1])
            parts.append(built if isinstance(built, dict) else {"train_op": built})

        with self.graph.as_default(), self.strategy.scope():
            v1.train.get_or_create_global_step()
            self.strategy.run(replica)
        self.parts, self.first = parts, parts[0]

    def __enter__(self):
        with self.graph.as_default():
            self.session = v1.train.MonitoredTrainingSession(
                checkpoint_dir=self.directory,
                scaffold=self.first.get("scaffold"),
                hooks=self.first.get("hooks"),
                save_summaries_steps=None,
                save_summaries_secs=None,
                log_step_count_steps=None,
                save_graph_def=False,
                config=CONFIG,
            )
        self.raw = self.session.run_step_fn(lambda step_context: step_context.session)
        return self

    def __exit__(self, *error):
        with self.graph.as_default():
            self.session.close()

    def feed(self, rows):
        shards = np.split(np.array(rows, np.float32), len(self._inputs))
        return dict(zip(self._inputs, shards, strict=True))

    def run(self, rows, also=()):
        with self.graph.as_default():
            return self.session.run([self.first["train_op"], also], self.feed(rows))[1]

    def __getitem__(self, name):
        """A variable's value, which all its copies must share."""
        with self.graph.as_default():
            (variable,) = (v for v in v1.global_variables() if v.name == f"{name}:0")
            first, *others = self.raw.run(list(getattr(variable, "values", [variable])))
        for other in others:
            np.testing.assert_array_equal(other, first)
        return first

    def names(self):
        with self.graph.as_default():
            return {variable.op.name for variable in v1.global_variables()}


def weights(name="w", value=(0.0, 0.0), **options):
    initializer = v1.constant_initializer(np.array(value))
    return v1.get_variable(name, np.shape(value), initializer=initializer, **options)


def linear_loss(rows, name="w", **options):
    """Its gradient is the mean of the rows."""
    return tf.reduce_mean(tf.reduce_sum(rows * weights(name, **options), 1))


def linear(*pieces, **options):
    return lambda rows: recipes.minimize(linear_loss(rows), *pieces, **options)


def lookup_loss(rows, **options):
    """Each row is `(id, factor)`; the gradient of `table[id]` is its factors' share of the mean."""
    table = v1.get_variable("table", [4, 1], initializer=v1.zeros_initializer(), **options)
    found = tf.nn.embedding_lookup(table, tf.cast(rows[:, 0], tf.int32))
    return tf.reduce_mean(found[:, 0] * rows[:, 1])


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@contextlib.contextmanager
def logged():
    """Gives a function that returns what has been logged so far."""
    log, lines = tf.get_logger(), []

    def keep(message, *arguments, **_):
        lines.append(message % arguments)

    with mock.patch.multiple(log, info=keep, warning=keep):
        yield lambda: "\n".join(lines)
