"""`to_keras`. The expected predictions are the Estimator's own."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator
from tests.dropin.processes import python
from tests.models import make

fc = tf.feature_column
v1 = tf.compat.v1

ROWS = {
    "age": np.float32([18, 30, 45.5, 70, 30, 5]),
    "point": np.float32([[0, 1], [2, -1], [3, 3], [-2, 0.5], [1, 1], [0, 0]]),
    "visits": np.int64([0, 3, 9, 1, 200, 2]),
    "city": np.array(["Oslo", "Zürich", "", "Lima", "[UNK]", "Rome"], object),
    "job": np.array(["cook", "", "pilot", "cook", "nurse", "judge"], object),
    "zip": np.int64([10, 2**40, -1, 77, 30, -5]),
    "shop": np.int64([0, 2, -1, 2**32 + 1, 3, -7]),
    "day": np.int64([0, 1, 2, -1, 1, 0]),
    "tags": np.array([["a", "b", "a"], ["c", "", ""], [""] * 3, ["x", "b", ""]] * 2, object)[:6],
    "counts": np.float32([[1, 2, 3], [0.5, 0, 0], [0] * 3, [2, -1, 0]] * 2)[:6],
}
LABELS = np.int64([0, 1, 1, 0, 1, 0])


def columns(folder):
    """A column of every kind that converts, as the wide ones and the deep ones."""
    (folder / "jobs.txt").write_bytes(b"cook\r\npilot\r\nnurse\r\n")
    age = fc.numeric_column("age", normalizer_fn=lambda x: (x - 40.0) / tf.sqrt(400.0))
    point = fc.numeric_column("point", [2], normalizer_fn=lambda x: x * [0.5, 2.0])
    visits = fc.numeric_column(
        "visits", dtype=tf.int64, normalizer_fn=lambda x: tf.math.log1p(tf.cast(x, tf.float32))
    )
    ages, points = fc.bucketized_column(age, [-0.5, 0.3]), fc.bucketized_column(point, [0, 1])
    city = fc.categorical_column_with_vocabulary_list("city", ["Zürich", "[UNK]", "Oslo"])
    job = fc.categorical_column_with_vocabulary_file(
        "job", str(folder / "jobs.txt"), 2, num_oov_buckets=3
    )
    zips = fc.categorical_column_with_vocabulary_list("zip", [30, 10], num_oov_buckets=3)
    shop = fc.categorical_column_with_identity("shop", 3, default_value=1)
    day = fc.categorical_column_with_identity("day", 3)
    tags = fc.categorical_column_with_hash_bucket("tags", 7)
    known_tags = fc.categorical_column_with_vocabulary_list("tags", ["a", "b"], default_value=0)
    weighted = fc.weighted_categorical_column(tags, "counts")
    cross = fc.crossed_column(["job", ages, fc.crossed_column([city, "zip"], 5)], 50)
    wide = [age, point, points, city, job, zips, shop, day, weighted, cross]
    deep = [
        *(age, point, visits, ages, points),
        *map(fc.indicator_column, [city, known_tags, weighted, day]),
        fc.embedding_column(city, 2, max_norm=0.3),
        fc.embedding_column(tags, 2),
        fc.embedding_column(weighted, 2, combiner="sqrtn"),
        fc.embedding_column(fc.categorical_column_with_hash_bucket("zip", 9, tf.int64), 2, "sum"),
        fc.embedding_column(cross, 2),
    ]
    return wide, deep


def converted(model, labels=LABELS, rows=ROWS, keras_rows=None, **options):
    """Trains and converts `model`, and checks the predictions. Returns the model and them."""
    model.train(lambda: tf.data.Dataset.from_tensors((rows, labels)).repeat(3))
    (expected,) = model.predict(
        lambda: tf.data.Dataset.from_tensors(rows), yield_single_examples=False
    )
    expected = {"_".join(k) if isinstance(k, tuple) else k: v for k, v in expected.items()}
    result = estimator.to_keras(model, **options)
    actual = result({key: tf.constant((keras_rows or rows)[key]) for key in result.input})
    assert all(
        key.endswith(("classes", "all_class_ids")) for key in expected.keys() - actual.keys()
    )
    for key, values in actual.items():
        assert (values.shape, values.dtype) == (
            expected[key].shape,
            tf.constant(expected[key]).dtype,
        )
        if values.dtype == tf.float32:
            np.testing.assert_allclose(values, expected[key], atol=1e-5, rtol=1e-5)
        else:
            np.testing.assert_array_equal(values, expected[key])
    return result, expected


def specs(rows):
    return tf.data.Dataset.from_tensors(rows).element_spec


def test_every_kind_of_column_and_the_file_loads_without_this_package(tmp_path, warnings_logged):
    wide, deep = columns(tmp_path)
    model = tf.estimator.DNNLinearCombinedClassifier(
        tmp_path,
        linear_feature_columns=wide,
        linear_optimizer=lambda: keras.optimizers.SGD(0.5),
        dnn_feature_columns=deep,
        dnn_optimizer="SGD",
        dnn_hidden_units=[5, 4],
        dnn_dropout=0.1,
        batch_norm=True,
        n_classes=3,
        label_vocabulary=["no", "yes", "maybe"],
    )
    labels = np.array(["no", "yes", "maybe"] * 2)
    result, expected = converted(model, labels, feature_specs=specs(ROWS))
    assert not any("no place" in message for message in warnings_logged)
    result.save(tmp_path / "model.keras")
    config = zipfile.ZipFile(tmp_path / "model.keras").read("config.json").decode()
    assert "estimator" not in config and "Lambda" not in config
    program = f"""
import json, sys, keras, tensorflow as tf
rows = {{key: tf.constant(v) for key, v in { {k: v.tolist() for k, v in ROWS.items()}!r}.items()}}
found = keras.saving.load_model("model.keras").predict(rows, verbose=0)
assert "tf_estimator_next.core" not in sys.modules
print(json.dumps([found["logits"].tolist(), [name.decode() for name in found["classes"].flat]]))
"""
    logits, classes = json.loads(python("-c", program, cwd=tmp_path, ESTIMATOR_DROPIN="0").stdout)
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)
    assert classes == [name.decode() for name in expected["classes"].flat]


def test_features_may_be_named_like_keras_ops(tmp_path):
    rows = {"cast": ROWS["city"], "cast_1": ROWS["job"], "hashing": ROWS["job"]}
    hashed = [fc.categorical_column_with_hash_bucket(key, 5) for key in rows]
    keras.utils.clear_session()  # Keras now numbers the names of its ops from the start.
    result, expected = converted(tf.estimator.LinearClassifier(hashed, tmp_path), rows=rows)
    assert all(tensor.name == key for key, tensor in result.input.items())
    result.save(tmp_path / "model.keras")
    keras.utils.clear_session()
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    found = loaded({key: tf.constant(values) for key, values in rows.items()})
    np.testing.assert_allclose(found["logits"], expected["logits"], atol=1e-5)


def test_sparse_features_become_padded_inputs_and_reorder_a_cross(tmp_path):
    def sparse(values):
        present = np.argwhere(values != "")
        return tf.SparseTensor(present, values[values != ""], values.shape)

    rows = {"age": ROWS["age"], "tags": sparse(ROWS["tags"]), "job": sparse(ROWS["job"][:, None])}
    cross = fc.crossed_column(["job", fc.bucketized_column(fc.numeric_column("age"), [35])], 50)
    tags = fc.categorical_column_with_vocabulary_list("tags", ["a", "b", "c"])
    model = tf.estimator.LinearClassifier([cross, tags], tmp_path, sparse_combiner="mean")
    rows = {
        key: tf.compat.v1.SparseTensorValue(
            v.indices.numpy(), v.values.numpy(), v.dense_shape.numpy()
        )
        if key != "age"
        else v
        for key, v in rows.items()
    }
    result, _ = converted(model, rows=rows, keras_rows=ROWS, feature_specs=specs(rows))
    assert result.input["tags"].shape == (None, None)


def test_weights_that_the_estimator_was_not_given_are_named(tmp_path, warnings_logged):
    age, visits = map(fc.numeric_column, ["age", "visits"])
    converted(tf.estimator.LinearRegressor([age, visits], tmp_path))
    assert not any("no place" in message for message in warnings_logged)
    estimator.to_keras(tf.estimator.LinearRegressor([age], tmp_path))
    assert "['linear/linear_model/visits/weights']" in warnings_logged[-1]


def test_a_cross_of_features_of_unknown_types_warns(tmp_path, warnings_logged):
    converted(tf.estimator.LinearRegressor([fc.crossed_column(["job", "city"], 20)], tmp_path))
    assert any("job" in message and "feature_specs" in message for message in warnings_logged)


@pytest.mark.parametrize(
    "share", [fc.shared_embeddings, v1.feature_column.shared_embedding_columns]
)
def test_v1_models_with_partitions_and_shared_embeddings(tmp_path, share, warnings_logged):
    words = [fc.categorical_column_with_hash_bucket(key, 6) for key in ("city", "job")]
    with tf.Graph().as_default():
        shared = share(words, 2)
    model = v1.estimator.DNNLinearCombinedRegressor(
        tmp_path,
        linear_feature_columns=[*words, fc.embedding_column(words[0], 2)],
        dnn_feature_columns=[*shared, fc.embedding_column(words[1], 2)],
        dnn_hidden_units=[3],
        dnn_activation_fn=tf.nn.swish,
        input_layer_partitioner=v1.fixed_size_partitioner(2),
    )
    converted(model)
    assert not any("no place" in message for message in warnings_logged)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (tf.estimator.DNNLinearCombinedRegressor, ["年龄", "收入", "Age", "age"]),
        (v1.estimator.DNNLinearCombinedRegressor, ["Age", "age"]),
    ],
)
@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
def test_columns_whose_scopes_would_be_the_same_keep_their_own_weights(tmp_path, kind, keys):
    rows = {key: np.roll(ROWS["point"][:, 1], shift) for shift, key in enumerate(keys)}
    rows |= {"City": ROWS["city"], "city": ROWS["job"]}
    words = [fc.categorical_column_with_hash_bucket(key, 6) for key in ("City", "city")]
    model = kind(
        tmp_path,
        linear_feature_columns=list(map(fc.numeric_column, keys)),
        dnn_feature_columns=[fc.embedding_column(column, 2) for column in words],
        dnn_hidden_units=[3],
        dnn_activation_fn=tf.tanh,
    )
    converted(model, rows=rows)


def test_large_numbers_keep_their_precision_and_any_label_is_allowed(tmp_path):
    start = 1_700_000_001
    rows = {
        "id": start + ROWS["visits"],
        "time": start + np.float64(ROWS["age"]),
        "job": ROWS["job"],
    }
    time = fc.numeric_column("time", dtype=tf.float64, normalizer_fn=lambda x: (x - start) / 100)
    ids = fc.bucketized_column(fc.numeric_column("id", dtype=tf.int64), [0])
    model = tf.estimator.DNNLinearCombinedClassifier(
        tmp_path,
        linear_feature_columns=[time, fc.crossed_column(["id", "job"], 50)],
        dnn_feature_columns=[ids],
        dnn_hidden_units=[2],
        label_vocabulary=["no", "[UNK]"],
    )
    labels = np.array(["no", "[UNK]"] * 3)
    result, expected = converted(model, labels, rows, feature_specs=specs(rows))
    result.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    found = loaded({key: tf.constant(values) for key, values in rows.items()})
    np.testing.assert_allclose(found["logits"], expected["logits"], atol=1e-5)


def test_several_heads_and_further_training(tmp_path):
    head = tf.estimator.MultiHead(
        [
            tf.estimator.PoissonRegressionHead(name="count"),
            tf.estimator.MultiLabelHead(2, name="kinds"),
        ]
    )
    labels = {"count": LABELS, "kinds": np.stack([LABELS, 1 - LABELS], 1)}
    city = fc.embedding_column(fc.categorical_column_with_hash_bucket("city", 5), 2)
    model = tf.estimator.DNNEstimator(head, [3], [city], tmp_path, activation_fn=tf.nn.gelu)
    result, _ = converted(model, labels)
    before = result.get_layer("city_embedding").get_weights()[0]
    result.compile("sgd", {"kinds_probabilities": "binary_crossentropy"})
    result.train_on_batch(
        {"city": tf.constant(ROWS["city"])}, {"kinds_probabilities": labels["kinds"]}
    )
    after = result.get_layer("city_embedding").get_weights()[0]
    assert np.isfinite(after).all() and (after != before).any()


def test_each_column_without_a_layer_is_named(tmp_path):
    class Own(type(fc.numeric_column("day"))):
        pass

    refused = [
        fc.bucketized_column(Own(*fc.numeric_column("day")), [1]),
        fc.crossed_column(["job", "city"], 20, hash_key=7),
        fc.numeric_column("age", normalizer_fn=lambda x: x - tf.reduce_mean(x)),
    ]
    model = tf.estimator.LinearRegressor([*refused, fc.numeric_column("visits")], tmp_path)
    with pytest.raises(ValueError, match="`estimator` has no checkpoint"):
        estimator.to_keras(model)
    model.train(lambda: tf.data.Dataset.from_tensors((ROWS, LABELS)))
    with pytest.raises(ValueError, match=r"'age'.*op Mean.*'city_X_job'.*hash_key.*'day_b.*a Own"):
        estimator.to_keras(model)
    with pytest.raises(ValueError, match="`feature_specs` must be a dict"):
        estimator.to_keras(model, feature_specs=specs((ROWS, LABELS)))
    other = tf.estimator.LinearRegressor([fc.numeric_column("visits", [2])], tmp_path)
    with pytest.raises(ValueError, match=r"visits/weights of the shape \[2, 1\]"):
        estimator.to_keras(other)


@pytest.mark.parametrize("kind", [make, tf.estimator.BaselineRegressor])
def test_any_other_model_is_sent_to_load_into_keras(tmp_path, kind):
    with pytest.raises(ValueError, match=r"`estimator` must be.*load_into_keras"):
        estimator.to_keras(kind(tmp_path))
