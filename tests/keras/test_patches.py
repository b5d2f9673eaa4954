"""Keras is patched only while a graph is built, and a moved name breaks only its own feature."""

import pkgutil

import keras
import pytest
import tensorflow as tf
import tf_keras

from estimator.keras_state.patches import FEATURES
from tests.keras.data import config, mirrored

v1 = tf.compat.v1
TARGETS = [patch.target for feature in FEATURES for patch in feature.patches]


def present_attributes():
    return [pkgutil.resolve_name(target) for target in TARGETS]


def evaluate(loss_fn, settings):
    def model_fn(features, mode):
        return tf.estimator.EstimatorSpec(mode, loss=tf.reduce_sum(loss_fn(features)))

    estimator = tf.estimator.Estimator(model_fn, config=settings)
    return estimator.evaluate(lambda: tf.data.Dataset.from_tensors([[2.0]]).repeat(2))["loss"]


def test_every_patch_is_installed_for_a_build_and_removed_even_if_that_fails(tmp_path):
    before, during = present_attributes(), []

    def failing(x):
        during.extend(present_attributes())
        raise ZeroDivisionError("in the model_fn")

    with pytest.raises(ZeroDivisionError, match="in the model_fn"):
        evaluate(failing, config(tmp_path))
    assert [t for t, old, new in zip(TARGETS, before, during, strict=True) if old is new] == []
    assert present_attributes() == before


def test_a_patch_that_the_program_makes_during_a_build_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(keras.Layer, "set_weights", keras.Layer.set_weights)

    def own(layer, weights):
        pass

    def patching(x):
        keras.Layer.set_weights = own
        return x

    evaluate(patching, config(tmp_path))
    assert keras.Layer.set_weights is own


def without_keras(x):
    return x


def dense(x):
    return keras.layers.Dense(1, kernel_initializer="ones")(x)


def keras_loss(x):
    return keras.losses.MeanAbsoluteError()(x, 2 * x)


def keras_2_optimizer(x):
    weight = tf.Variable(0.0)
    tf_keras.optimizers.SGD().apply_gradients([(tf.constant(1.0), weight)])
    return x


@pytest.mark.parametrize(
    ("moved", "still_works", "fails", "settings"),
    [
        ("keras.src.backend.tensorflow.Variable", without_keras, dense, {}),
        ("keras.src.backend.common.global_state.GLOBAL_STATE_TRACKER", without_keras, None, {}),
        ("keras.src.random.seed_generator.python_random", keras_loss, dense, {"seed": 1}),
        ("keras.src.losses.loss.reduce_values", dense, keras_loss, {"strategy": mirrored}),
        (
            "tf_keras.src.mixed_precision.loss_scale_optimizer.LossScaleOptimizerV3",
            lambda x: x + 0 * tf_keras.layers.Dense(1)(x),
            keras_2_optimizer,
            {},
        ),
    ],
)
def test_a_moved_name_breaks_only_the_feature_that_needs_it(
    moved, still_works, fails, settings, tmp_path, monkeypatch
):
    module, _, name = moved.rpartition(".")
    monkeypatch.delattr(pkgutil.resolve_name(f"{module}:"), name)
    assert evaluate(still_works, config(tmp_path, seed=None)) == 2
    if fails:
        with pytest.raises(RuntimeError, match=moved) as caught:
            evaluate(fails, config(tmp_path, **{"seed": None, **settings}))
        for version in (keras.__version__, tf_keras.__version__, tf.__version__):
            assert version in str(caught.value)


def test_a_moved_name_that_only_conversion_needs_is_reported_there(tmp_path, monkeypatch):
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    monkeypatch.delattr(model, "_compile_config")
    with pytest.raises(RuntimeError, match=f"_compile_config.*keras {keras.__version__}"):
        tf.keras.estimator.model_to_estimator(model, model_dir=tmp_path)


def test_an_old_keras_3_is_refused_only_when_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(keras, "__version__", "3.7.0")
    assert evaluate(without_keras, config(tmp_path)) == 2
    with pytest.raises(ImportError, match=r"Keras 3\.7\.0.*Install Keras 3\.8"):
        evaluate(dense, config(tmp_path))


def test_equality_is_by_value_in_a_layer_and_by_identity_in_tensorflow_around_it(tmp_path):
    class IsTwo(keras.Layer):
        def call(self, x):
            return tf.where(x == tf.constant(2.0), 5.0, 0.0)

    def in_a_v1_branch(x):
        assert (x == tf.constant(2.0)) is False
        return tf.cond(x[0, 0] > 0, lambda: IsTwo()(x), lambda: x)

    v1.disable_control_flow_v2()
    try:
        assert evaluate(in_a_v1_branch, config(tmp_path)) == 5
    finally:
        v1.enable_control_flow_v2()
