"""Metrics of both Keras versions in `eval_metric_ops`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.keras.data import WEIGHTS, X, Y, batches, central, config, mirrored

both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
SCORES = 1 / (1 + np.exp(1 - X[:, :1]))


def estimator_of(metrics_of, settings):
    def model_fn(features, labels, mode):
        step = tf.compat.v1.assign_add(tf.compat.v1.train.get_global_step(), 1)
        metrics = metrics_of(labels, features)
        return tf.estimator.EstimatorSpec(mode, None, tf.reduce_mean(labels), step, metrics)

    return tf.estimator.Estimator(model_fn, config=settings)


@both
@pytest.mark.parametrize("strategy", [None, mirrored, central])
def test_values_cover_every_batch_and_stay_out_of_checkpoints(library, strategy, tmp_path):
    def metrics_of(labels, features):
        kinds = library.metrics
        metrics = {"accuracy": kinds.BinaryAccuracy(), "auc": kinds.AUC(20), "twice": kinds.Mean()}
        metrics["accuracy"].update_state(labels, features["score"], features["weight"])
        metrics["auc"].update_state(labels, features["score"])
        metrics["twice"].update_state(labels)
        metrics["twice"].update_state(features["score"])
        return metrics

    features = {"score": SCORES, "weight": WEIGHTS}
    data = batches(features, size=6)  # The third batch leaves one replica without any.
    estimator = estimator_of(metrics_of, config(tmp_path, strategy)).train(data, steps=1)
    assert estimator.get_variable_names() == ["global_step"]
    results = estimator.evaluate(data)
    for name, metric in metrics_of(Y, features).items():
        assert results[name] == pytest.approx(float(metric.result()), abs=1e-5)


class Positives(keras.Metric):
    def __init__(self):
        super().__init__()
        self.batches = self.add_weight(initializer="zeros", name="batches")
        self.total = self.add_weight(initializer="zeros", name="total")

    def update_state(self, labels):
        self.batches.assign_add(1)
        self.total.assign_add(tf.reduce_sum(tf.cast(labels == 1, tf.float32)))

    def result(self):
        return self.total / self.batches


@pytest.mark.parametrize("strategy", [None, mirrored, central])
def test_keras_3_metrics_of_ones_own_as_pairs_and_when_called(strategy, tmp_path):
    def metrics_of(labels, features):
        own, paired, called = Positives(), keras.metrics.Sum(), keras.metrics.Mean()
        own.update_state(labels)
        called(labels)
        update = paired.update_state(labels)
        return {"own": own, "paired": (paired.result(), update), "called": called}

    results = estimator_of(metrics_of, config(tmp_path, strategy)).evaluate(batches(size=6))
    assert results["own"] == pytest.approx(Y.sum() / 3)
    assert (results["paired"], results["called"]) == (Y.sum(), Y.mean())


def test_add_metrics_takes_keras_3_metrics(tmp_path):
    def total(labels, features=None):
        metric = keras.metrics.Sum()
        metric.update_state(labels)
        return {"inner" if features is not None else "outer": metric}

    estimator = tf.estimator.add_metrics(
        estimator_of(total, config(tmp_path)), lambda labels: total(2 * labels)
    )
    results = estimator.evaluate(batches())
    assert (results["inner"], results["outer"]) == (Y.sum(), 2 * Y.sum())


@both
def test_a_metric_that_was_never_updated_is_refused(library, tmp_path):
    estimator = estimator_of(lambda *_: {"idle": library.metrics.Mean()}, config(tmp_path))
    with pytest.raises(ValueError, match=r"'idle'.*update_state"):
        estimator.evaluate(batches())
