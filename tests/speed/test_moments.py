"""In a model, `tf.nn.moments` has the ops and the numbers that it has on 2.15."""

import numpy as np
import pytest
import tensorflow as tf

from tests.models import make

v1 = tf.compat.v1


@pytest.mark.parametrize(
    ("moments", "shape"),
    [
        (lambda x: tf.nn.moments(x, [1]), ()),
        (lambda x: tf.nn.moments(x, 1, keepdims=True), (1,)),
        (lambda x: v1.nn.moments(x, [1], keep_dims=True), (1,)),
    ],
)
def test_the_variance_is_the_mean_squared_distance_from_the_rounded_mean(tmp_path, moments, shape):
    def model_fn(features, mode):
        mean, variance = moments(features)
        return tf.estimator.EstimatorSpec(mode, {"mean": mean, "variance": variance})

    # Their mean is not a float32, and rounds to the first of them. The exact variance is 1.
    rows = np.float32([[2**24, 2**24 + 2]])
    (row,) = make(tmp_path, model_fn).predict(lambda: tf.data.Dataset.from_tensors(rows))
    assert row["mean"].shape == row["variance"].shape == shape
    assert (row["mean"], row["variance"]) == (2**24, 2)


def test_half_precision_does_not_overflow(tmp_path):
    def model_fn(features, mode):
        return tf.estimator.EstimatorSpec(mode, tf.nn.moments(features, [1])[1])

    rows = np.float16([[-300, 300, 0, 0]])
    (variance,) = make(tmp_path, model_fn).predict(lambda: tf.data.Dataset.from_tensors(rows))
    assert (variance, variance.dtype) == (45_000 // 32 * 32, np.float16)
