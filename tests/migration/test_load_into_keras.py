"""`load_into_keras`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator
from tests.migration.checkpoints import counting, save
from tests.models import make, ones, serving_input

v1 = tf.compat.v1

KERNEL, BIAS = counting(2, 3), counting(3, start=10)


def one_layer(name="hidden"):
    return keras.Sequential([keras.Input([2]), keras.layers.Dense(3, name=name)])


def layer_variables(scope, scale=1):
    return {f"{scope}/kernel": KERNEL * scale, f"{scope}/bias": BIAS * scale}


def test_partitioned_variables_from_an_estimator_its_folder_and_its_export(tmp_path):
    def model_fn(features, mode):
        with v1.variable_scope("net/hidden", partitioner=v1.fixed_size_partitioner(2)):
            kernel, bias = v1.get_variable("kernel", [2, 3]), v1.get_variable("bias", [3])
        y = tf.concat([features, -2 * features], 1) @ tf.convert_to_tensor(kernel) + bias
        loss = tf.reduce_sum(y**2)
        step = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, y, loss, step)

    trained = make(tmp_path, model_fn).train(ones, steps=2)
    expected = next(trained.predict(ones))
    export = trained.export_saved_model(tmp_path / "export", serving_input)
    for source in trained, tmp_path, tmp_path / "model.ckpt-2.index", export:
        model = one_layer()
        matched = estimator.load_into_keras(model, source)
        assert list(matched.values()) == ["net/hidden/kernel", "net/hidden/bias"]
        np.testing.assert_allclose(model(np.float32([[1, -2]]))[0], expected, atol=1e-5)


def test_the_checkpoint_of_model_to_estimator_goes_back(tmp_path):
    original = one_layer()
    original.compile("adam", "mse")
    trained = tf.keras.estimator.model_to_estimator(original, model_dir=str(tmp_path))
    rows = np.float32([[1, 2]])
    trained.train(lambda: tf.data.Dataset.from_tensors((rows, [[1.0, 2.0, 3.0]])).repeat(3))
    (expected,) = next(trained.predict(lambda: tf.data.Dataset.from_tensors(rows))).values()
    model = one_layer()
    estimator.load_into_keras(model, tmp_path)
    np.testing.assert_allclose(model(rows)[0], expected, atol=1e-5)


def test_an_object_based_checkpoint_is_matched_by_the_names_of_its_variables(tmp_path):
    variables = [tf.Variable(v, name=name) for name, v in layer_variables("hidden").items()]
    model = one_layer()
    estimator.load_into_keras(model, tf.train.Checkpoint(all=variables).save(tmp_path / "objects"))
    np.testing.assert_array_equal(model.get_weights()[0], KERNEL)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (layer_variables("a/hidden") | layer_variables("b/hidden"), "a/hidden/kernel, b/hidden/k"),
        (layer_variables("dense"), "no variable has this name. Candidates.*: dense/kernel"),
        (layer_variables("my_hidden"), "no variable has this name"),
        ({"hidden/kernel": KERNEL.T, "hidden/bias": BIAS}, r"hidden/kernel has the shape \[3, 2\]"),
        ({"hidden/kernel": KERNEL, "hidden/bias": [1, 2, 3]}, "hidden/bias is int32"),
        ({"hidden/kernel": KERNEL, "training/Adam/hidden/bias": BIAS}, "hidden/bias.*no variable"),
    ],
)
def test_a_doubt_is_refused_and_nothing_is_loaded(tmp_path, variables, message):
    model = one_layer()
    before = model.get_weights()
    with pytest.raises(ValueError, match=f"(?s){message}.*`name_map`"):
        estimator.load_into_keras(model, save(tmp_path / "c", variables))
    np.testing.assert_equal(model.get_weights(), before)


def test_two_weights_cannot_claim_one_variable(tmp_path):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2), keras.layers.Dense(2)])
    with pytest.raises(ValueError, match="each of them could be kernel"):
        estimator.load_into_keras(model, save(tmp_path / "c", {"kernel": counting(2, 2)}))


def test_the_map_takes_layers_weights_and_none(tmp_path, warnings_logged):
    path = save(tmp_path / "c", layer_variables("a/hidden") | layer_variables("b/hidden", 2))
    model = one_layer()
    estimator.load_into_keras(model, path, {"hidden": "b/hidden", "hidden/bias": None})
    np.testing.assert_equal(model.get_weights(), [2 * KERNEL, np.zeros(3)])
    estimator.load_into_keras(
        model, path, {"hidden": None, model.weights[1].path: "a/hidden/bias:0"}
    )
    np.testing.assert_equal(model.get_weights(), [2 * KERNEL, BIAS])
    assert "a/hidden/kernel" in warnings_logged[-1]
    with pytest.raises(ValueError, match=r"`name_map`.*'hiden'"):
        estimator.load_into_keras(model, path, {"hiden": "a/hidden"})
    with pytest.raises(ValueError, match="there is no variable c/hidden/kernel"):
        estimator.load_into_keras(model, path, {"hidden": "c/hidden"})


def test_what_cannot_be_loaded(tmp_path):
    with pytest.raises(ValueError, match="`model` has no weights yet"):
        estimator.load_into_keras(keras.Sequential([keras.layers.Dense(3)]), tmp_path)
    with pytest.raises(TypeError, match="`model` must be"):
        estimator.load_into_keras(tmp_path, one_layer())
    model = one_layer()
    with pytest.raises(ValueError, match="holds no checkpoint"):
        estimator.load_into_keras(model, tmp_path)
    with tf.Graph().as_default(), pytest.raises(RuntimeError, match="eager"):
        estimator.load_into_keras(model, tmp_path)
