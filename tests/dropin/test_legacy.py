"""Legacy mode, for older programs."""

import os

import pytest
import tensorflow as tf
from tensorflow.python.framework import ops

import estimator
from tests.dropin.processes import program, python, write


def test_run_legacy_selects_keras_2_and_restores_moved_names(tmp_path):
    script = write(
        tmp_path / "old.py",
        """
        import inspect
        import tensorflow as tf
        from tensorflow.keras.layers import DenseFeatures
        from tensorflow.python.framework import ops
        from tensorflow.python.ops import array_ops, variable_scope
        from tensorflow.python.util import nest

        assert tf.keras.layers.DenseFeatures is DenseFeatures
        assert tf.keras.optimizers.legacy.SGD.__module__.startswith("tf_keras")
        assert (ops.Tensor, ops.IndexedSlices) == (tf.Tensor, tf.IndexedSlices)
        assert nest.is_sequence({}) and not nest.is_sequence("text")
        assert array_ops.stack([1, 2]).numpy().tolist() == [1, 2]
        spec = inspect.getargspec(lambda a, b=1, *c, **d: None)
        assert spec == (["a", "b"], "c", "d", (1,)) and spec.keywords == "d"

        class Seven:
            pass

        ops.register_tensor_conversion_function(Seven, lambda *args, **kwargs: tf.constant(7))
        assert tf.add(Seven(), 1) == 8
        with tf.Graph().as_default():
            local = variable_scope.variable(0.0, collections=["local_variables"])
            assert [v.name for v in tf.compat.v1.local_variables()] == [local.name]

        import mesh_tensorflow, tensorflow_ranking

        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[2])])
        model.compile(tf.keras.optimizers.legacy.SGD(), "mse")
        converted = tf.keras.estimator.model_to_estimator(model, model_dir="model")
        print(isinstance(converted, tf.estimator.Estimator))
        """,
    )
    done = python("-m", "estimator", "run", "--legacy", script, cwd=tmp_path)
    assert done.stdout.split()[-1] == "True"


def test_legacy_after_tensorflow_is_imported(tmp_path):
    printed = program(
        tmp_path,
        """
        import keras  # This imports TensorFlow from the middle of Keras 3.
        import tensorflow as tf
        import estimator.keras

        estimator.install(legacy=True)
        estimator.install(legacy=True)
        from tensorflow.compat.v1.keras.layers import CuDNNLSTM
        from tensorflow.keras.layers import Dense
        from tensorflow.python.framework.ops import Tensor
        from tensorflow.compat.v1.keras.estimator import model_to_estimator

        assert model_to_estimator is estimator.keras.model_to_estimator_v1
        for cls in CuDNNLSTM, Dense, tf.keras.Model, tf.optimizers.Adam:
            print(cls.__module__.partition(".")[0])
        """,
    )
    assert printed == ["tf_keras"] * 4


def test_legacy_is_refused_once_keras_3_is_in_use():
    assert tf.keras.Model.__module__.startswith("keras.")
    with pytest.raises(RuntimeError, match="estimator run --legacy"):
        estimator.install(legacy=True)
    assert "TF_USE_LEGACY_KERAS" not in os.environ


def test_legacy_is_off_by_default():
    assert not hasattr(ops, "register_tensor_conversion_function")
