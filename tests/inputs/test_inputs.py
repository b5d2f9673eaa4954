import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.inputs.inputs_programs import ROWS, drain, suite

v1 = tf.compat.v1
inputs = v1.estimator.inputs


def build(input_fn):
    with tf.Graph().as_default() as graph:
        input_fn()
    return graph


@pytest.mark.parametrize("name", suite.programs)
def test_matches_reference(name, tmp_path):
    suite.check(name, tmp_path)


@pytest.mark.parametrize("threads", [1, 3])
def test_shuffling_keeps_rows_whole_and_reads_each_once_per_epoch_and_thread(threads):
    rows = np.arange(100)
    input_fn = inputs.numpy_input_fn(rows, -rows, 16, 2, True, 40, threads)
    features, labels = map(np.concatenate, zip(*drain(input_fn), strict=True))
    assert features.tolist() == (-labels).tolist()
    assert np.bincount(features).tolist() == [2 * threads] * 100
    assert (np.diff(features) != 1).sum() > 50


def test_short_seeded_runs_do_not_all_read_the_same_rows():
    def input_fn():
        v1.set_random_seed(1)
        return inputs.numpy_input_fn(np.arange(10**6), None, 1, 1, True, 4)()

    assert len({drain(input_fn, limit=1)[0][0] // 100 for _ in range(4)}) > 1


def test_data_is_not_in_the_graph():
    big = np.ones((10**5, 10))
    for input_fn in (
        inputs.numpy_input_fn(big, shuffle=True),
        inputs.pandas_input_fn(pd.DataFrame(big), shuffle=True),
    ):
        assert build(input_fn).as_graph_def().ByteSize() < 10_000


@pytest.mark.parametrize(
    ("column", "dtype", "expected"),
    [
        (pd.Series(["a", "é"]), object, [b"a", "é".encode()]),
        (pd.array(["a", "b"], "string"), object, [b"a", b"b"]),
        (pd.Categorical(["b", "a"]), object, [b"b", b"a"]),
        (pd.Categorical([30, 10]), np.int64, [30, 10]),
        (pd.Categorical([0.5, None]), np.float64, [0.5, np.nan]),
        (pd.array([2**60 + 1, 2], "Int64"), np.int64, [2**60 + 1, 2]),
        (pd.array([1, 2], "UInt8"), np.uint8, [1, 2]),
        (pd.array([1.5, None], "Float32"), np.float32, [1.5, np.nan]),
        (pd.array([True, False], "boolean"), bool, [True, False]),
        (pd.arrays.SparseArray([0, 3]), np.int64, [0, 3]),
    ],
)
def test_pandas_columns_arrive_as_plain_values(column, dtype, expected):
    frame = pd.DataFrame({"c": column}).set_axis(["first", "second"])
    [(features, labels)] = drain(inputs.pandas_input_fn(frame, frame["c"], shuffle=False))
    [from_numpy] = drain(inputs.numpy_input_fn({"c": frame["c"].values}, shuffle=False))
    for values in (features["c"], labels, from_numpy["c"]):
        assert values.dtype == dtype
        np.testing.assert_equal(values.tolist(), expected)


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_numpy_2_strings():
    [batch] = drain(inputs.numpy_input_fn(np.array(["a", "bc"], "T"), shuffle=False))
    assert batch.tolist() == [b"a", b"bc"]


@pytest.mark.parametrize(
    ("column", "error", "reason"),
    [
        (["a", None], ValueError, "missing, the first in row 1"),
        (pd.Series(["a", np.nan], dtype=object), ValueError, "missing"),
        (pd.array([1, None], "Int64"), ValueError, "missing"),
        (pd.Categorical([None, "a"]), ValueError, "missing, the first in row 0"),
        (["a", 7], TypeError, "row 1 holds 7"),
        ([[1], [2, 3]], TypeError, "list"),
        (pd.date_range("2020", periods=2), TypeError, "datetime64"),
        (pd.date_range("2020", periods=2, tz="UTC"), TypeError, "Timestamp"),
        (pd.cut([1, 2], 2), TypeError, "Interval"),
    ],
)
def test_a_column_that_cannot_be_fed_is_named(column, error, reason):
    frame = pd.DataFrame({"fine": [1, 2], "bad": column})
    for input_fn in (
        inputs.pandas_input_fn(frame, shuffle=False),
        inputs.numpy_input_fn(dict(frame.items()), shuffle=False),
    ):
        with pytest.raises(error, match=rf"x\['bad'\].*{reason}"):
            build(input_fn)


def test_a_permuted_series_stays_paired_with_an_array():
    series = pd.Series([10, 20, 30], index=[2, 0, 1])
    [(features, labels)] = drain(inputs.numpy_input_fn(series.to_numpy(), series, shuffle=False))
    assert features.tolist() == labels.tolist() == [10, 20, 30]


def test_pandas_input_fn_keeps_a_copy():
    frame = pd.DataFrame({"a": [1, 2]})
    input_fn = inputs.pandas_input_fn(frame, shuffle=False)
    frame.loc[0, "a"] = 9
    assert drain(input_fn)[0]["a"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shuffle": None}, ValueError, "shuffle=None"),
        ({"x": [1]}, TypeError, "type list"),
        ({"x": {}}, ValueError, "empty dict as x"),
        ({"y": {}}, ValueError, "empty dict as y"),
        ({"x": ROWS[:0]}, ValueError, "x has 0"),
        ({"y": ROWS[:2]}, ValueError, "x has 5, y has 2"),
        ({"x": {"a": ROWS}, "y": {"a": ROWS}}, ValueError, r"\['a'\]"),
        ({"x": {"a": 1}}, TypeError, r"x\['a'\].*no rows"),
        ({"x": {"a": [[1], [1, 2]]}}, ValueError, r"x\['a'\].*differ in shape"),
        ({"batch_size": 0}, ValueError, "batch_size=0"),
        ({"batch_size": 2.0}, TypeError, "batch_size=2.0"),
        ({"num_threads": 0}, ValueError, "num_threads=0"),
        ({"num_epochs": "2"}, TypeError, "num_epochs='2'"),
    ],
)
def test_bad_numpy_arguments(options, error, message):
    with pytest.raises(error, match=message):
        build(inputs.numpy_input_fn(**{"x": ROWS, "shuffle": False, **options}))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"x": {"a": ROWS}}, TypeError, "type dict"),
        ({"x": pd.DataFrame({"a": []})}, ValueError, r"shape \(0, 1\)"),
        ({"x": pd.DataFrame([[1, 2]], columns=["a", "a"])}, ValueError, r"named \['a'\]"),
        ({"y": ROWS}, ValueError, "type ndarray"),
        ({"y": pd.Series(ROWS, index=ROWS[::-1])}, ValueError, "same index"),
        ({"y": pd.Series(ROWS), "target_column": "a"}, ValueError, "named 'a'"),
        ({"target_column": 1}, TypeError, "target_column=1"),
    ],
)
def test_bad_pandas_arguments(options, error, message):
    with pytest.raises(error, match=message):
        build(
            inputs.pandas_input_fn(**{"x": pd.DataFrame({"a": ROWS}), "shuffle": False} | options)
        )


def test_an_eager_call_says_what_to_do():
    with pytest.raises(RuntimeError, match="needs a graph"):
        inputs.numpy_input_fn(ROWS, shuffle=False)()


def test_a_failure_to_feed_reaches_the_caller():
    with (
        mock.patch("random.SystemRandom.randrange", side_effect=MemoryError("no room")),
        pytest.raises(MemoryError, match="no room"),
    ):
        drain(inputs.numpy_input_fn(ROWS, shuffle=True))


def test_runs_with_no_coordinator():
    with tf.Graph().as_default(), v1.Session() as session:
        batch = inputs.numpy_input_fn(ROWS, shuffle=False)()
        [thread] = v1.train.start_queue_runners(session)
        assert v1.train.start_queue_runners(session) == []
        assert session.run(batch).tolist() == ROWS.tolist()
        thread.join()


def test_an_estimator_reads_through_a_wrapper_and_leaves_no_threads(tmp_path):
    def model_fn(features, labels, mode):
        if labels is None:
            return tf.estimator.EstimatorSpec(mode, predictions=features)
        total = v1.get_variable("total", initializer=0.0)
        loss = tf.cast(tf.reduce_sum(features * labels), tf.float32)
        with tf.control_dependencies([total.assign_add(loss)]):
            train_op = v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    def doubled(epochs):
        features, labels = inputs.numpy_input_fn(ROWS, ROWS, 2, epochs, False)()
        return features * 2, labels

    model = tf.estimator.Estimator(model_fn, tmp_path)
    model.train(lambda: doubled(1)).train(lambda: doubled(None), steps=1)
    assert model.get_variable_value("global_step") == 4
    assert model.get_variable_value("total") == 60 + 2
    assert list(model.predict(inputs.numpy_input_fn(ROWS, None, 2, 1, False))) == ROWS.tolist()
    assert not [thread for thread in threading.enumerate() if "queue" in thread.name]
