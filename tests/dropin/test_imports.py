"""Every way to reach a name leads to the same object."""

import copy
import importlib
import json
import operator
import pickle
import sys
from pathlib import Path

import mock
import pytest
import tensorflow as tf

from estimator.dropin.namespaces import namespace
from estimator.dropin.table import TABLE

OLD_MODULES = json.loads(Path(__file__).with_name("module_paths_2.15.json").read_text())
OLD_ROOTS = ["tensorflow_estimator.python.estimator", "tensorflow.python.estimator"]
NON_PUBLIC = {
    "canned.metric_keys": "MetricKeys",
    "canned.prediction_keys": "PredictionKeys",
    "canned.optimizers": "get_optimizer_instance get_optimizer_instance_v2",
    "canned.head": """_Head LossSpec _regression_head
        _binary_logistic_head_with_sigmoid_cross_entropy_loss
        _multi_class_head_with_softmax_cross_entropy_loss""",
    "training": "_TrainingExecutor _ContinuousEvalListener _assert_eval_spec",
    "exporter": "_SavedModelExporter",
    "gc": "Path _get_paths _largest_export_versions _negation",
    "run_config": "TaskType",
    "util": "fn_args parse_input_fn_result",
    "keras": "model_to_estimator",
    "keras_lib": "model_to_estimator",
    "estimator_export": "estimator_export",
}


def imported(statement):
    """What an import statement binds to `it`."""
    scope = {}
    exec(statement, scope)
    return scope["it"]


@pytest.mark.parametrize(
    "statement",
    [
        "from tensorflow import estimator as it",
        "import tensorflow.estimator as it",
        "from tensorflow.compat.v2 import estimator as it",
        "import tensorflow.compat.v2.estimator as it",
        "import tensorflow as tf; it = tf.compat.v1.compat.v2.estimator",
        "import tensorflow.compat.v1 as tf; it = tf.compat.v2.estimator",
        "from tensorflow_estimator.python.estimator.api._v2 import estimator as it",
        "import tensorflow_estimator._api.v2.estimator as it",
    ],
)
def test_ways_to_v2(statement):
    assert imported(statement) is tf.estimator


@pytest.mark.parametrize(
    "statement",
    [
        "import tensorflow.compat.v1 as tf; it = tf.estimator",
        "from tensorflow.compat.v1 import estimator as it",
        "import tensorflow.compat.v1.estimator as it",
        "from tensorflow.compat import v1; it = v1.estimator",
        "import tensorflow.compat.v2 as tf; it = tf.compat.v1.estimator",
        "import tensorflow.compat.v1 as tf; it = tf.compat.v1.compat.v1.estimator",
        "from tensorflow_estimator import estimator as it",
        "import tensorflow_estimator.python.estimator.api._v1.estimator as it",
        "import estimator.v1 as it",
    ],
)
def test_ways_to_v1(statement):
    assert imported(statement) is tf.compat.v1.estimator is not tf.estimator


@pytest.mark.parametrize(
    ("module", "name", "public"),
    [
        ("tensorflow.estimator", "Estimator", "estimator"),
        ("tensorflow.estimator.export", "PredictOutput", "estimator.export"),
        ("tensorflow.compat.v1.estimator", "Estimator", "compat.v1.estimator"),
        ("tensorflow.compat.v1.estimator.tpu", "RunConfig", "compat.v1.estimator.tpu"),
        ("tensorflow.python.tpu.tpu_config", "RunConfig", "compat.v1.estimator.tpu"),
        ("tensorflow.python.tpu.tpu_estimator", "TPUEstimator", "compat.v1.estimator.tpu"),
        ("tensorflow.keras.estimator", "model_to_estimator", "keras.estimator"),
        ("tensorflow.data.experimental", "CheckpointInputPipelineHook", "data.experimental"),
        ("tensorflow.compat.v1.layers", "dense", "compat.v1.layers"),
        ("tensorflow.compat.v1.nn.rnn_cell", "LSTMCell", "compat.v1.nn.rnn_cell"),
        ("estimator.experimental", "stop_if_lower_hook", "estimator.experimental"),
        ("estimator.v1.inputs", "numpy_input_fn", "compat.v1.estimator.inputs"),
        ("estimator.config", "RunConfig", "estimator"),
    ],
)
def test_from_import(module, name, public):
    expected = operator.attrgetter(f"{public}.{name}")(tf)
    assert imported(f"from {module} import {name} as it") is expected


def test_star_imports():
    assert imported("from tensorflow.estimator import *; it = Estimator") is tf.estimator.Estimator
    assert imported("from estimator import *; it = Estimator") is tf.estimator.Estimator


@pytest.mark.parametrize("module", OLD_MODULES)
def test_old_module_holds_the_public_objects(module):
    first, second = (importlib.import_module(f"{root}.{module}") for root in OLD_ROOTS)
    assert first is second
    for name, public in OLD_MODULES[module].items():
        expected = operator.attrgetter(public.replace(".", ".estimator.", 1))(tf.compat)
        assert getattr(first, name) is expected, name


@pytest.mark.parametrize("module", NON_PUBLIC)
def test_old_module_holds_the_non_public_names(module):
    for root in OLD_ROOTS:
        for name in NON_PUBLIC[module].split():
            assert callable(imported(f"from {root}.{module} import {name} as it"))


@pytest.mark.parametrize("key", TABLE)
def test_every_name_in_the_table_resolves(key):
    module = namespace(key)
    assert [name for name in dir(module) if not hasattr(module, name)] == []


def test_estimator_training_sees_no_cluster_in_a_local_config(tmp_path):
    from tensorflow.python.distribute import estimator_training

    config = tf.estimator.RunConfig(str(tmp_path))
    assert not estimator_training.should_run_distribute_coordinator(config)
    assert estimator_training.train_and_evaluate is not tf.estimator.train_and_evaluate


def test_a_config_can_be_completed_before_its_estimator_exists(tmp_path):
    from tensorflow_estimator.python.estimator import estimator as old

    config = old.maybe_overwrite_model_dir_and_session_config(None, str(tmp_path))
    assert config.model_dir == str(tmp_path)
    assert config.session_config.allow_soft_placement
    with pytest.raises(AttributeError, match=r"'_absent'.*internal names.*EstimatorV2"):
        _ = old._absent


def test_estimator_export_returns_what_it_decorates():
    from tensorflow_estimator.python.estimator.estimator_export import estimator_export

    assert estimator_export("estimator.Thing", v1=[])(Path) is Path


def test_the_input_pipeline_hook_is_in_every_version():
    hook = tf.data.experimental.CheckpointInputPipelineHook
    assert issubclass(hook, tf.estimator.SessionRunHook)
    assert tf.compat.v1.data.experimental.CheckpointInputPipelineHook is hook
    assert tf.compat.v2.data.experimental.CheckpointInputPipelineHook is hook


def test_v1_keras_keeps_its_own_version_once_keras_has_loaded():
    import estimator.keras

    assert tf.compat.v1.keras.layers.Dense is tf.keras.layers.Dense
    assert tf.compat.v1.keras.estimator.model_to_estimator is estimator.keras.model_to_estimator_v1
    assert tf.keras.estimator.model_to_estimator is estimator.keras.model_to_estimator


@pytest.mark.parametrize(
    ("api", "function", "checkpoint_format"),
    [("_v1", "model_to_estimator_v1", "saver"), ("_v2", "model_to_estimator", "checkpoint")],
)
def test_keras_2_s_own_entry_points_lead_here(api, function, checkpoint_format):
    keras_2 = importlib.import_module(f"tf_keras.api.{api}.keras")
    with mock.patch(f"estimator.keras.{function}", autospec=True) as convert:
        made = keras_2.estimator.model_to_estimator(keras_model_path="model.h5")
    assert made is convert.return_value
    assert convert.call_args.kwargs["keras_model_path"] == "model.h5"
    assert convert.call_args.kwargs["checkpoint_format"] == checkpoint_format


@pytest.mark.parametrize(
    "statement",
    [
        "import estimator.absent",
        "import estimator.v1.absent",
        "import tensorflow.estimator.absent",
        "import tensorflow.estimator.Estimator",
        "import tensorflow_estimator.python.estimator.absent",
        "from tensorflow.estimator import inputs",
        "from tensorflow.data.experimental import absent",
    ],
)
def test_what_does_not_exist_is_an_import_error(statement):
    with pytest.raises(ImportError, match=statement.replace(".", " ").split()[-1]):
        exec(statement)


def test_a_broken_part_names_its_fault_and_spares_the_rest():
    with mock.patch.dict(sys.modules, {"tf_estimator_next.heads": object()}):
        with pytest.raises(ImportError, match=r"Could not load MultiHead from \.heads"):
            from tensorflow.estimator import MultiHead  # noqa: F401
        assert tf.estimator.ModeKeys.PREDICT == "infer"


@pytest.mark.parametrize("target", ["estimator.config.RunConfig", "tensorflow.estimator.RunConfig"])
def test_a_patch_shows_and_is_undone(target):
    original = tf.estimator.RunConfig
    with mock.patch(target) as patched:
        assert tf.estimator.RunConfig is patched
    assert tf.estimator.RunConfig is original


def test_a_module_imported_by_its_alias_keeps_its_name():
    sys.modules.pop("estimator.dropin.legacy", None)
    real = importlib.import_module("tf_estimator_next.dropin.legacy")
    assert importlib.import_module("estimator.dropin.legacy") is real
    assert real.__spec__.name == real.__name__ == "tf_estimator_next.dropin.legacy"


def test_the_modules_survive_pickling_and_copying():
    assert pickle.loads(pickle.dumps(tf.estimator.export)) is tf.estimator.export
    assert copy.deepcopy(tf.compat.v1.estimator) is tf.compat.v1.estimator
