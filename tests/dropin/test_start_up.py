"""What a fresh Python gets from the installed package."""

import pickle
from pathlib import Path

import pytest
import tensorflow as tf

import estimator
from tests.dropin.processes import program, python, write


def test_start_up_imports_next_to_nothing(tmp_path):
    # With -S, so that what other packages import at start-up hides nothing.
    source = f"""import os, sys; sys.path.append({str(Path(estimator.__file__).parents[1])!r})
import importlib.machinery  # It is cheap, and what it imports varies with Python.
before = set(sys.modules)
import tf_estimator_next.dropin; tf_estimator_next.dropin.start_up()
print(*sys.modules.keys() - before)"""
    added = set(python("-S", "-c", source, cwd=tmp_path).stdout.split())
    assert added == {"tf_estimator_next", "tf_estimator_next.dropin"}


def test_a_program_with_its_own_estimator_py_and_a_leftover_2_15(tmp_path):
    write(tmp_path / "estimator.py", "OWNER = 'user'")
    write(tmp_path / "site/tensorflow_estimator/__init__.py", "raise ImportError('leftover')")
    printed = program(
        tmp_path,
        """
        from tensorflow_estimator.python.estimator.estimator import EstimatorV2
        import pickle
        import tensorflow as tf

        def model_fn(features, mode):
            step = tf.compat.v1.train.get_global_step()
            return tf.estimator.EstimatorSpec(mode, loss=features, train_op=step.assign_add(1))

        config = tf.estimator.RunConfig("model", tf_random_seed=7)
        model = tf.estimator.Estimator(model_fn, config=config)
        model.train(lambda: tf.constant(1.0), steps=3)
        with open("objects.pickle", "wb") as file:
            pickle.dump([config, tf.estimator.TrainSpec(print, max_steps=5)], file)

        import estimator
        print(estimator.OWNER, type(model) is EstimatorV2, model.get_variable_value("global_step"))
        """,
        PYTHONPATH=str(tmp_path / "site"),
    )
    assert printed == ["user", "True", "3"]
    config, spec = pickle.loads((tmp_path / "objects.pickle").read_bytes())
    assert (type(config), config.tf_random_seed) == (tf.estimator.RunConfig, 7)
    assert (type(spec), spec.max_steps) == (tf.estimator.TrainSpec, 5)


@pytest.mark.parametrize(("file", "owner"), [("task.py", "user"), ("checkpoint", "package")])
def test_a_folder_named_estimator_keeps_the_name_if_it_holds_modules(tmp_path, file, owner):
    write(tmp_path / "estimator" / file, "OWNER = 'user'")
    source = """
        import estimator
        if hasattr(estimator, "install"):
            print("package")
        else:
            from estimator.task import OWNER
            print(OWNER)
        """
    assert program(tmp_path, source) == [owner]


def test_switched_off_then_installed_by_hand_without_tf_keras(tmp_path):
    printed = program(
        tmp_path,
        """
        import sys
        sys.modules["tf_keras"] = None  # As if it were not installed.
        import pytest
        import tensorflow as tf
        import tensorflow.compat.v1 as v1
        import estimator

        config_class = estimator.RunConfig
        assert not hasattr(tf, "estimator") and not hasattr(v1, "estimator")
        with pytest.raises(ImportError):
            import tensorflow.python.estimator

        estimator.install()
        finders, first = list(sys.meta_path), tf.estimator
        estimator.install()
        assert sys.meta_path == finders and tf.estimator is first
        from tensorflow.python.estimator import run_config
        assert config_class is tf.estimator.RunConfig is v1.estimator.RunConfig
        assert config_class is run_config.RunConfig

        for use in [
            lambda: v1.layers.dense,
            lambda: v1.nn.rnn_cell.LSTMCell,
            lambda: __import__("tensorflow.compat.v1.layers"),
            lambda: estimator.install(legacy=True),
        ]:
            with pytest.raises(ImportError, match="pip install.*tf-keras"):
                use()
        print("checked")
        """,
        ESTIMATOR_DROPIN="0",
    )
    assert printed == ["checked"]


@pytest.mark.parametrize("first", ["tensorflow", "tensorflow_estimator"])
def test_a_tensorflow_with_its_own_estimator_is_left_alone(tmp_path, first):
    write(tmp_path / "tensorflow/__init__.py", "__version__ = '2.15.1'; estimator = 'own'")
    write(tmp_path / "tensorflow/python/__init__.py", "")
    write(tmp_path / "tensorflow/python/estimator/__init__.py", "OWNER = 'own'")
    write(tmp_path / "tensorflow_estimator/__init__.py", "OWNER = 'own'")
    printed = program(
        tmp_path,
        f"""
        import {first}
        import estimator
        estimator.install()
        import tensorflow.python.estimator, tensorflow_estimator
        print(tensorflow.estimator, tensorflow.python.estimator.OWNER, tensorflow_estimator.OWNER)
        """,
    )
    assert printed == ["own"] * 3
