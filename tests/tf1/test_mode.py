"""TensorFlow 1 mode: who gets which TensorFlow, and how the mode is turned on."""

import importlib.util
import json

import pytest
import tensorflow as tf

from tests.dropin.processes import program, python, write
from tests.reference.tf1_suite import check_tf1_programs

REPORT = "import tensorflow as tf\nVERSION = tf.__version__[0]\n"
OLD, NEW = "def f(): tf.placeholder(tf.float32)", "def f(): tf.optimizers.Adam()"
# A package's name: its requirement, the rest of its source, and the version that it should get.
PACKAGES = {
    "old_names": (None, OLD, "1"),
    "new_names": (None, NEW, "2"),
    "pinned_to_1": ("tensorflow-gpu (==1.12.0)", "", "1"),
    "other_spelling": ("tensorflow_gpu<2", "", "1"),
    "outdated_metadata": ("tensorflow (>=1.12.*)", OLD, "1"),
    "needs_2": ("tensorflow>=2.4; extra == 'tf'", OLD, "2"),
    "open_ended": ("tensorflow>=1.13", OLD, "1"),
    "old_name_in_prose": (None, '"tf.placeholder"\ndef f(): tf.compat.v1.Session()', "2"),
    "in_doubt": (None, "def f(): tf.nn.dropout(1.0, 0.5)", "2"),
    "chosen_as_old": (None, NEW, "1"),
    "chosen_as_new": (None, OLD, "2"),
}


def install_package(folder, name, requirement, source):
    write(folder / name / "__init__.py", f"from {name}.inner import VERSION")
    write(folder / name / "inner.py", REPORT + source)
    requires = f"Requires-Dist: {requirement}\n" if requirement else ""
    write(folder / f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{requires}")
    write(folder / f"{name}-1.dist-info/RECORD", f"{name}/__init__.py,,\n")


def test_programs_behave_as_on_1_15(tmp_path):
    check_tf1_programs("mode", tmp_path)


def test_each_importer_gets_the_version_that_it_was_written_for(tmp_path):
    for name, (requirement, source, _) in PACKAGES.items():
        install_package(tmp_path / "installed", name, requirement, source)
    write(tmp_path / "program/helper.py", REPORT)
    install_package(tmp_path / "program", "installed_beside_the_program", None, NEW)
    write(
        tmp_path / "program/child.py", REPORT + "print(VERSION, tf.contrib.training.HParams(a=3).a)"
    )
    script = write(
        tmp_path / "program/main.py",
        f"""
        import importlib, json, pickle, subprocess, sys
        from unittest import mock
        import helper
        import tensorflow as tf

        found = {{name: importlib.import_module(name).VERSION for name in {list(PACKAGES)}}}
        found["helper"] = helper.VERSION
        found["child"] = subprocess.check_output([sys.executable, "program/child.py"], text=True)

        real = sys.modules["tensorflow"]
        assert not hasattr(real, "contrib") and not hasattr(real, "placeholder")
        import tensorboard.compat, tf_keras.src.backend
        assert tensorboard.compat.tf.__version__ == tf_keras.src.backend.tf.__version__ > "2"
        assert pickle.loads(pickle.dumps(tf)) is tf
        with mock.patch("tensorflow.gfile.Exists", return_value="patched"):
            assert tf.gfile.Exists("/") == "patched"
        with mock.patch.object(tf, "placeholder", "patched"):
            assert tf.placeholder == "patched"
        assert callable(tf.placeholder)
        try:
            from tensorflow.contrib import tensorrt
        except ImportError as error:
            found["refusal"] = str(error)
        print(json.dumps(found))
        """,
    )
    done = python(
        *("-m", "estimator", "run", "--tf1", script),
        cwd=tmp_path,
        PYTHONPATH=str(tmp_path / "installed"),
        ESTIMATOR_TF1_PACKAGES="chosen_as_old, -chosen_as_new",
    )
    found = json.loads(done.stdout)
    assert "tf.contrib.tensorrt of TensorFlow 1.15 is not provided" in found.pop("refusal")
    versions = {name: version for name, (_, _, version) in PACKAGES.items()}
    assert found == {**versions, "helper": "1", "child": "1 3\n"}
    assert done.stderr.count("Nothing shows whether") == 1
    assert "ESTIMATOR_TF1_PACKAGES=in_doubt" in done.stderr


def test_install_after_the_import_corrects_tf_and_allows_eager_execution(tmp_path):
    printed = program(
        tmp_path,
        """
        import os
        import tensorflow as tf
        import estimator

        estimator.install(tf1=True)
        estimator.install(tf1=True)
        print(tf.__version__, tf.executing_eagerly(), os.environ["ESTIMATOR_DROPIN"])
        tf.enable_eager_execution()
        print(tf.to_int32(2.5).numpy(), tf.keras.Model.__module__.partition(".")[0])
        """,
    )
    assert printed == ["1.15.5", "False", "tf1", "2", "tf_keras"]


def test_launch_passes_the_mode_to_its_tasks(tmp_path):
    script = write(tmp_path / "task.py", "import os; print('mode', os.environ['ESTIMATOR_DROPIN'])")
    done = python("-m", "estimator", "launch", "--workers", 2, "--tf1", script, cwd=tmp_path)
    assert done.stdout.count("mode tf1") == 2


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("tf.contrib", AttributeError),
        ("tf.logging", AttributeError),
        ("tf.train.AdamOptimizer", AttributeError),
        ("import tensorflow.contrib.slim", ModuleNotFoundError),
        ("from tensorflow import gfile", ImportError),
    ],
)
def test_without_the_switch_the_error_names_it(statement, error):
    with pytest.raises(error, match="estimator run --tf1"):
        exec(statement, {"tf": tf})


def test_without_the_switch_probes_find_nothing():
    assert not hasattr(tf, "contrib")
    assert importlib.util.find_spec("tensorflow.contrib") is None
    with pytest.raises(AttributeError, match=r"no attribute 'misspelt'$"):
        tf.misspelt  # noqa: B018
