"""`estimator check`, which reads a program without running it."""

import json
import sys

import mock
import pytest

from estimator.cli import main
from tests.dropin.processes import write


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs the command in `tmp_path`, and returns its exit code and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        with pytest.raises(SystemExit) as ending:
            main(["check", *args])
        printed = capsys.readouterr()
        return ending.value.code, printed.out + printed.err

    return run


def test_a_tensorflow_1_package_gets_every_problem_in_one_go(tmp_path, check):
    write(tmp_path / "old/__init__.py", "raise SystemExit('This must not run.')")
    write(tmp_path / "old/compat.py", "from tensorflow.compat.v1 import *\ndef own(): pass")
    write(tmp_path / "old/two.py", "import os\nprint 'hello'")
    write(tmp_path / "old/broken.py", "def f(:\n  pass")
    write(tmp_path / "old/.venv/ignored.py", "print 'hello'")
    write(
        tmp_path / "old/model.py",
        """\
        import cPickle, absent_package
        import numpy as np
        import tensorflow as tf
        from tensorflow.contrib import layers as contrib_layers
        from tensorflow.python.training.tracking import base
        from . import compat
        slim = tf.contrib.slim
        slim.conv2d, contrib_layers.layer_norm, np.int, base.Trackable, compat.own, compat.Session
        tf.contrib.tensorrt.create_inference_graph()
        compat.placeholdr
        tf.nn.dropout(1.0, keep_prob=1, kep=2)
        xrange(tf.flags.FLAGS.steps)
        try:
            from tensorflow.contrib import ffmpeg
        except ImportError:
            pass
        tf.patched = 1
        tf.patched
        def shadowed(tf):
            return tf.anything
        """,
    )
    code, printed = check("old", "--json")
    found = json.loads(printed)
    assert (code, found["ready"], found["switch"], found["extras"]) == (1, False, "--tf1", ["tf1"])
    assert found["missing_packages"] == ["absent_package"]
    problems = {(p["file"], p["line"], p["kind"]): p["message"] for p in found["problems"]}
    remedies = {
        ("old/broken.py", 1, "syntax"): "cannot parse",
        ("old/model.py", 1, "name"): "Use pickle",
        ("old/model.py", 9, "name"): "not provided",
        ("old/model.py", 10, "name"): "nearest name there is placeholder",
        ("old/model.py", 11, "name"): "no argument kep.",
        ("old/model.py", 12, "python2"): "Use range",
        ("old/two.py", 2, "python2"): "Python 2 syntax",
    }
    assert problems.keys() == remedies.keys()
    assert all(remedy in problems[place] for place, remedy in remedies.items())


def test_a_script_is_read_with_the_modules_that_it_imports(tmp_path, check):
    write(tmp_path / "unrelated.py", "print 'hello'")
    (tmp_path / "columns.py").write_bytes(
        b"\xef\xbb\xbfimport tensorflow as tf\r\ntf.keras.layers.DenseFeatures\r\n"
    )
    write(tmp_path / "main.py", "import columns\nimport tensorflow as tf\ntf.estimator.Estimator")
    code, printed = check("main.py")
    assert code == 0
    assert "estimator run --legacy main.py" in printed
    assert "tensorflow.keras.layers.DenseFeatures in columns.py" in printed
    assert "keras2, which is installed" in printed


def test_a_program_for_2_15_needs_no_switch(tmp_path, check):
    write(
        tmp_path / "main.py",
        """
        import six
        try:
            import tensorflow.compat.v1 as tf
        except ImportError:
            import tensorflow as tf
        try:
            from tensorflow.python.ops.rnn_cell_impl import _Linear
        except ImportError:
            _Linear = object
        try:
            old_function = tf.nn.old_function
        except AttributeError:
            old_function = print
        old_function()
        if six.PY3:
            import pickle
        else:
            import cPickle as pickle
        tf.estimator.DNNClassifier(n_classes=3), tf.Session(), _Linear(), pickle.dumps
        """,
    )
    code, printed = check("main.py")
    assert code == 0
    assert "python main.py" in printed


def test_python_2_that_still_parses_is_reported(tmp_path, check):
    write(
        tmp_path / "main.py",
        """\
        import sys, itertools
        for key, value in {}.iteritems():
            itertools.izip(key, value)
        if sys.version[0] == "2":
            sys.setdefaultencoding("utf8")
        class Table:
            def has_key(self, key): ...
        try:
            Table().has_key(sys.maxint)
        except AttributeError:
            raise
        """,
    )
    code, printed = check("main.py", "--json")
    found = [(p["line"], p["kind"], p["name"]) for p in json.loads(printed)["problems"]]
    assert code == 1
    assert found == [
        (2, "python2", "iteritems"),
        (3, "python2", "itertools.izip"),
        (9, "python2", "sys.maxint"),
    ]


def test_a_script_in_a_package_finds_the_files_beside_it(tmp_path, check):
    write(tmp_path / "package/__init__.py", "")
    write(tmp_path / "package/train.py", "import neighbour")
    write(tmp_path / "package/neighbour.py", "TABLE = " + " + ".join(["[1]"] * 900))
    code, printed = check(".", "--json")
    assert (code, json.loads(printed)["missing_packages"]) == (0, [])


def test_a_missing_extra_stands_in_the_way(tmp_path, check):
    write(tmp_path / "main.py", "from tensorflow.contrib import slim")
    with mock.patch.dict(sys.modules, {"tf_slim": None}):
        code, printed = check("main.py")
    assert code == 1
    assert "pip install '.[tf1]'" in printed


@pytest.mark.parametrize(
    ("args", "cause"),
    [([], "one script or folder"), (["absent"], "'absent' does not exist"), (["."], "has none")],
)
def test_a_wrong_path_is_refused(check, args, cause):
    code, printed = check(*args)
    assert code == 2
    assert cause in printed
