"""`Estimator.predictor`."""

import concurrent.futures
import shutil
import threading

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.models import make, numbers, serving_input

v1 = tf.compat.v1


def test_it_gives_what_predict_gives(tmp_path):
    model = make(tmp_path, models.classifier).train(models.table(), steps=3)
    rows = np.random.RandomState(0).randn(5, 3)
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.zeros([1, 3])})
    (expected,) = model.predict(
        lambda: tf.data.Dataset.from_tensors({"x": np.float32(rows)}), yield_single_examples=False
    )
    predict = model.predictor(receiver)
    for given in ({"x": rows}, rows.tolist(), np.asfortranarray(rows), tf.constant(rows)):
        np.testing.assert_equal(predict(given), expected)
    assert list(model.predictor(receiver, predict_keys=["class"])(rows)) == ["class"]


def test_refresh(tmp_path, warnings_logged):
    model = make(tmp_path)
    predict = model.predictor(serving_input)
    assert "no checkpoint" in warnings_logged[0]
    assert (predict.checkpoint, predict.refresh(), predict([[1]])) == (None, False, {"y": 0})

    first = model.train(numbers(2)).latest_checkpoint()
    assert predict([[1]]) == {"y": 0}
    assert (predict.refresh(), predict.refresh(), predict([[1]])) == (True, False, {"y": 3})
    model.train(numbers(1))
    assert (predict.refresh(), predict([[1]])) == (True, {"y": 4})
    assert model.predictor(serving_input, checkpoint_path=first)([[1]]) == {"y": 3}
    assert (predict.refresh(first), predict.checkpoint) == (True, first)

    with pytest.raises(ValueError, match="no checkpoint at"):
        predict.refresh(tmp_path / "missing")
    assert predict([[1]]) == {"y": 3}


@pytest.mark.parametrize("by_name", [False, True])
def test_refresh_after_training_anew_to_the_same_step(tmp_path, by_name):
    model = make(tmp_path).train(numbers(2))
    predict, named = model.predictor(serving_input), model.latest_checkpoint() if by_name else None
    shutil.rmtree(tmp_path)
    model.train(models.ones, steps=2)
    assert (predict.refresh(named), predict.refresh(named)) == (True, False)
    assert predict([[1]]) == {"y": 2}


def test_threads_never_see_a_mix_of_checkpoints(tmp_path):
    def model_fn(features, mode):
        spec = models.summing(features, mode)
        step = tf.cast(v1.train.get_global_step(), tf.float32)
        return spec._replace(predictions=tf.stack([spec.predictions["y"], step * features]))

    model = make(tmp_path, model_fn, save_checkpoints_steps=1).train(models.ones, steps=4)
    predict, done = model.predictor(serving_input), threading.Event()

    def ask(x):
        steps = set()
        while not (steps and done.is_set()):
            by_weight, by_step = predict([[x]]).flat
            assert by_weight == by_step
            steps.add(by_step / x)
        return steps

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        answers = pool.map(ask, [1, 5, 25])
        try:
            for step in (1, 2, 3):
                assert predict.refresh(tmp_path / f"model.ckpt-{step}")
        finally:
            done.set()
    assert set.union(*answers) <= {1, 2, 3, 4}


def test_strings_tables_and_sparse_inputs(tmp_path):
    def model_fn(features, mode):
        worth = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 10.0])
        found = tf.lookup.StaticHashTable(worth, 0.0).lookup(features["word"])
        both = {"worth": found, "word": features["word"]}
        predictions = {key: getattr(value, "values", value) for key, value in both.items()}
        return tf.estimator.EstimatorSpec(mode, predictions)

    def receiver(placeholder):
        def receiver_fn():
            word = {"word": placeholder(tf.string, [None])}
            return tf.estimator.export.ServingInputReceiver(word, word)

        return receiver_fn

    model = make(tmp_path, model_fn)
    dense = model.predictor(receiver(v1.placeholder))
    answer = {key: value.tolist() for key, value in dense(["b", b"a"]).items()}
    assert answer == {"worth": [10, 1], "word": [b"b", b"a"]}
    with pytest.raises(ValueError, match="'word' must be string"):
        dense([1])
    sparse = model.predictor(receiver(v1.sparse_placeholder))
    assert sparse({"word": v1.SparseTensorValue([[2]], ["b"], [4])})["worth"].tolist() == [10]
    with pytest.raises(ValueError, match=r"'word' must be a .*SparseTensorValue. Received: list"):
        sparse(["a", "b", "a"])
    ragged = model.predictor(receiver(lambda dtype, _: v1.ragged.placeholder(dtype, 1, [])))
    assert ragged(v1.ragged.constant_value([["a"], ["b", "a"]]))["worth"].tolist() == [1, 10, 1]


def test_bad_requests_and_closing(tmp_path):
    def receiver():
        count = v1.placeholder(tf.int32, [None, 1])
        return tf.estimator.export.TensorServingInputReceiver(tf.cast(count, tf.float32), count)

    with make(tmp_path).train(numbers(2)).predictor(receiver) as predict:
        for given in ([1], [[1, 2]], [[1.5]], [[2**40]], [["1"]], None):
            with pytest.raises(ValueError, match=r"'input' must be int32 of the shape \(None, 1\)"):
                predict(given)
        with pytest.raises(ValueError, match=r"keys \['input'\].*Received: \['x'\]"):
            predict({"x": [[1]]})
        assert predict([[2]]) == {"y": 6}
    predict.close()
    for use in (lambda: predict([[1]]), predict.refresh):
        with pytest.raises(RuntimeError, match="closed"):
            use()
