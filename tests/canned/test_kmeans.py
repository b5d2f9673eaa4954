from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from tests.canned.kmeans_programs import POINTS, KMeans, batches, suite

v1 = tf.compat.v1


def once(points):
    return lambda: tf.data.Dataset.from_tensors(points)


@pytest.mark.parametrize("name", suite.programs)
def test_matches_reference(name, tmp_path):
    suite.check(name, tmp_path)


def test_each_center_is_the_mean_of_the_points_it_was_given(tmp_path):
    model = KMeans(3, tmp_path, POINTS[:3]).train(batches(6), steps=4)
    given = np.concatenate([POINTS[:3], POINTS]).reshape(9, 3, 2)  # A count starts at 1.
    np.testing.assert_allclose(model.cluster_centers(), given.mean(axis=0), atol=1e-5)


def test_takes_doubles_integers_and_flat_columns(tmp_path):
    points = {"x": np.array([0.0, 2.0, 10.0]), "y": np.array([1, 3, 10])}
    model = KMeans(2, tmp_path, np.array([[0.0, 0.0], [9.0, 9.0]]), use_mini_batch=False)
    model.train(v1.estimator.inputs.numpy_input_fn(points, None, 3, None, False), steps=1)
    np.testing.assert_allclose(model.cluster_centers(), [[1, 2], [10, 10]], rtol=1e-5)


def test_distance_to_its_own_center_is_never_nan(tmp_path):
    model = KMeans(24, tmp_path, POINTS * 1.1).train(once(POINTS * 1.1), steps=1)
    distances = np.array(list(model.transform(once(POINTS * 1.1))))
    np.testing.assert_allclose(np.diag(distances), 0, atol=0.02)


def test_a_worker_waits_for_the_chiefs_centers(tmp_path):
    model_fn = KMeans(3, tmp_path, POINTS[:3]).model_fn
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.create_global_step()
        worker, chief = (
            model_fn(tf.constant(POINTS), None, "train", mock.Mock(is_chief=is_chief))
            for is_chief in (False, True)
        )
        session.run(v1.global_variables_initializer())
        ready = next(v for v in v1.global_variables() if v.op.name == "initialized")
        with mock.patch("time.sleep", side_effect=lambda _: session.run(ready.assign(True))) as nap:
            chief.training_hooks[0].after_create_session(session, None)
            assert nap.call_count == 0
            worker.training_hooks[0].after_create_session(session, None)
        assert nap.call_count == 1


def test_too_few_points(tmp_path):
    with pytest.raises(tf.errors.OutOfRangeError, match="fewer points than num_clusters"):
        KMeans(30, tmp_path).train(once(POINTS))


def test_untrained(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="Call train first"):
        KMeans(3, tmp_path).score(batches(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial_clusters": "kmc2"}, "kmc2"),
        ({"distance_metric": "city"}, "city"),
        ({"num_clusters": 0}, "at least one"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**{"num_clusters": 3} | options)
