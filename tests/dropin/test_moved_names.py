"""The names that TensorFlow, NumPy and Python have moved or removed, which `--legacy` restores."""

import collections

import numpy as np

from tests.dropin.processes import program


def test_legacy_restores_moved_and_removed_names(tmp_path):
    printed = program(
        tmp_path,
        """
        import array, base64, collections, importlib, io, json, random, time
        from xml.etree import ElementTree
        import numpy as np
        import tensorflow as tf
        from tensorflow.python import debug
        from tensorflow.python.keras.utils import multi_gpu_model
        from tensorflow.python.ops import control_flow_ops
        from tensorflow.python.training import training_ops
        from tensorflow.python.training.tracking import base, tracking
        from tensorflow.compat.v1.keras import backend

        assert isinstance(tf.Module(), (base.Trackable)) and tracking.AutoTrackable()
        assert control_flow_ops.case is tf.compat.v1.case
        assert issubclass(debug.LocalCLIDebugHook, tf.estimator.SessionRunHook)
        assert backend.get_session is tf.compat.v1.keras.backend.get_session
        weight = tf.Variable(1.0)
        training_ops.resource_apply_gradient_descent(weight.handle, 0.5, 4.0)
        assert weight.numpy() == -1 and tf.executing_eagerly()
        try:
            multi_gpu_model(None, 2)
        except NotImplementedError as error:
            print("MirroredStrategy" in str(error))

        assert (np.int, np.float, np.object, np.product([2, 3])) == (int, float, object, 6)
        assert np.quantile([1, 2, 4, 8], 0.5, interpolation="lower") == 2
        assert np.reshape(np.arange(4), newshape=(2, 2)).shape == (2, 2)
        assert np.fromstring(np.int32([7, 9]).tostring(), np.int32).tolist() == [7, 9]
        assert np.fromstring("1,2", sep=",").tolist() == [1, 2]
        assert np.in1d([[1, 2]], [2]).tolist() == [False, True]
        assert tf.train.Int64List(value=[True, 2]).value == [1, 2]
        assert np.array([1, 4]).ptp() == 3 and np.alen([[1, 2]]) == 1
        assert issubclass(np.VisibleDeprecationWarning, Warning)
        assert json.load(io.StringIO("[1]"), encoding="utf-8") == [1]
        assert array.array("b", [65]).tostring() == b"A"
        assert [child.tag for child in ElementTree.XML("<a><b/></a>").getchildren()] == ["b"]
        assert isinstance([], collections.Iterable) and time.clock() > 0
        assert base64.encodestring(b"a") == b"YQ==\\n"
        assert random.sample({5}, 1) == [5] and random.randint(3, 3.0) == 3
        random.seed(1)
        assert random.randrange(100) == random.Random(1).randrange(100)

        # The table is generated on the newest TensorFlow, and every entry must lead somewhere.
        from estimator._tf.moved_names import moved

        names = [
            (module, entry.partition("=")[0])
            for module, row in moved().items()
            for entries in row.values()
            for entry in entries
            if entry != "*" and module.startswith("tensorflow.python")
        ]
        lost = [(m, name) for m, name in names if not hasattr(importlib.import_module(m), name)]
        print(len(names) > 1000, *(f"{module}.{name}" for module, name in lost))
        """,
        ESTIMATOR_DROPIN="legacy",
    )
    assert printed == ["True", "True"]


def test_nothing_is_restored_without_a_switch():
    assert not hasattr(np, "int")
    assert not hasattr(collections, "Iterable")
