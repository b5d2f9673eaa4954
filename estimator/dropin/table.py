"""Every name that the package serves, and where it comes from.

A row is a module: `v2` is `tf.estimator`, `v1` is `tf.compat.v1.estimator`, `package` is
`estimator`, and `old` is both `tensorflow_estimator.python.estimator` and
`tensorflow.python.estimator`. It maps sources to the names taken from them; `A=B` serves the
source's `B` as `A`. A source is a module of this package (`.core`), a place in TensorFlow
(`tf.compat.v1.train`), another row, or `rows` or `subpackages` for a whole module.

`tools/generate_api.py` writes the type stubs and `docs/api.md` from this table.
"""

Row = dict[str, str]

_BASIC_HOOKS = """CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook
    GlobalStepWaiterHook LoggingTensorHook NanLossDuringTrainingError NanTensorHook ProfilerHook
    SecondOrStepTimer StepCounterHook StopAtStepHook SummarySaverHook"""
_HOOK_PROTOCOL = "SessionRunArgs SessionRunContext SessionRunHook SessionRunValues"
_REGRESSION_HEADS = "LogisticRegressionHead PoissonRegressionHead RegressionHead"
_HEADS = f"BinaryClassHead Head MultiClassHead MultiHead MultiLabelHead {_REGRESSION_HEADS}"
_TRAINING = "EvalSpec TrainSpec train_and_evaluate"
_EXPORTERS = "BestExporter Exporter FinalExporter LatestExporter"
_EARLY_STOPPING = """make_early_stopping_hook stop_if_higher_hook stop_if_lower_hook
    stop_if_no_decrease_hook stop_if_no_increase_hook"""
_LIFECYCLE_HOOKS = "InMemoryEvaluatorHook make_stop_at_checkpoint_step_hook"
_OUTPUTS = "ClassificationOutput EvalOutput ExportOutput PredictOutput RegressionOutput"
_RECEIVERS = """ServingInputReceiver TensorServingInputReceiver
    build_parsing_serving_input_receiver_fn build_raw_serving_input_receiver_fn"""
_SUPERVISED = "build_raw_supervised_input_receiver_fn"
_PARSE_SPECS = "classifier_parse_example_spec regressor_parse_example_spec"
_LOGIT_FNS = "dnn_logit_fn_builder linear_logit_fn_builder"


def _family(name: str) -> str:
    return f"{name}Classifier {name}Estimator {name}Regressor"


def _suffixed(names: str, suffix: str) -> str:
    return " ".join(f"{name}{suffix}={name}" for name in names.split())


def _canned_module(family: str) -> Row:
    return {"v1": _family(family), "v2": f"ModeKeys {_suffixed(_family(family), 'V2')}"}


_CANNED = " ".join(map(_family, ["Baseline", "DNN", "DNNLinearCombined", "Linear"]))
_SHARED: Row = {
    ".spec": "EstimatorSpec ModeKeys",
    ".config": "RunConfig",
    ".lifecycle": f"{_TRAINING} {_EXPORTERS}",
    ".heads": _HEADS,
    ".canned.parsing": _PARSE_SPECS,
    "tf.compat.v1.train": f"{_BASIC_HOOKS} {_HOOK_PROTOCOL}",
}
_CORE = "VocabInfo WarmStartSettings add_metrics"
_V2: Row = {".core": f"Estimator {_CORE}", **_SHARED, ".canned": _CANNED}
_EXPORT: Row = {".export": f"{_RECEIVERS} {_OUTPUTS}"}
_EXPERIMENTAL: Row = {
    ".lifecycle": f"{_EARLY_STOPPING} {_LIFECYCLE_HOOKS}",
    ".export": _SUPERVISED,
    ".canned": "call_logit_fn",
    ".canned.sdca": "LinearSDCA",
}

_PUBLIC: dict[str, Row] = {
    "v2": _V2,
    "v2.export": _EXPORT,
    "v2.experimental": {**_EXPERIMENTAL, ".canned.rnn": "RNNClassifier RNNEstimator"},
    "v1": {".core": f"Estimator=EstimatorV1 {_CORE}", **_SHARED, ".canned.v1": _CANNED},
    "v1.export": _EXPORT,
    "v1.experimental": {**_EXPERIMENTAL, ".canned.kmeans": "KMeans", ".canned.v1": _LOGIT_FNS},
    "v1.inputs": {".inputs": "numpy_input_fn pandas_input_fn"},
    "v1.tpu": {".tpu": "InputPipelineConfig RunConfig TPUConfig TPUEstimator TPUEstimatorSpec"},
    "v1.tpu.experimental": {".tpu": "EmbeddingConfigSpec"},
    "keras_v2": {".keras": "model_to_estimator"},
    "keras_v1": {".keras": "model_to_estimator=model_to_estimator_v1"},
    "data": {".loop.input_state": "CheckpointInputPipelineHook"},
    "package": {
        **_V2,
        ".dropin": "install",
        "rows": "experimental=v2.experimental",
        "subpackages": "export recipes v1",
    },
}

_ALL_RECEIVERS = f"{_RECEIVERS} {_SUPERVISED} SupervisedInputReceiver UnsupervisedInputReceiver"

_OLD: dict[str, Row] = {
    "estimator": {
        "v1": "Estimator",
        "v2": "EstimatorV2=Estimator ModeKeys VocabInfo WarmStartSettings",
        ".checkpoints.choice": "_load_global_step_from_checkpoint_dir=saved_step",
        ".core.model": "maybe_overwrite_model_dir_and_session_config=completed",
    },
    "estimator_lib": {
        "v1": f"""Estimator EstimatorSpec ModeKeys RunConfig {_CORE} {_CANNED} {_HEADS}
            {_TRAINING} {_EXPORTERS} {_PARSE_SPECS}""",
        "v1.experimental": f"KMeansClustering=KMeans call_logit_fn {_LOGIT_FNS} {_EARLY_STOPPING}",
        "v2.experimental": "RNNClassifier RNNEstimator",
        "v1.tpu": "TPUEstimator",
    },
    "estimator_export": {".dropin.shims": "estimator_export"},
    "model_fn": {"v2": "EstimatorSpec ModeKeys", "v2.experimental": "call_logit_fn"},
    "mode_keys": {"v2": "ModeKeys"},
    "run_config": {
        ".config": "RunConfig TaskType get_default_session_config=default_session_config"
    },
    "util": {".calling": "fn_args", ".core.inputs": "parse_input_fn_result"},
    "training": {
        "v2": _TRAINING,
        ".lifecycle.executor": "_TrainingExecutor _ContinuousEvalListener _assert_eval_spec",
    },
    "exporter": {"v2": _EXPORTERS, ".lifecycle.exporters": "_SavedModelExporter"},
    "gc": {".lifecycle.gc": "Path _get_paths _largest_export_versions _negation"},
    "early_stopping": {
        "v2.experimental": _EARLY_STOPPING,
        ".lifecycle.early_stopping": "read_eval_metrics",
    },
    "extenders": {"v2": "ModeKeys add_metrics"},
    "keras": {".dropin.shims": "model_to_estimator"},
    "keras_lib": {".dropin.shims": "model_to_estimator"},
    "export": {},
    "export.export": {".export": _ALL_RECEIVERS},
    "export.export_lib": {
        ".export": f"{_ALL_RECEIVERS} {_OUTPUTS}",
        "._tf.export": "TrainOutput build_all_signature_defs get_timestamped_export_dir",
    },
    "export.export_output": {".export": _OUTPUTS, "._tf.export": "TrainOutput"},
    "hooks": {},
    "hooks.hooks": {"v2.experimental": _LIFECYCLE_HOOKS},
    "hooks.basic_session_run_hooks": {"v2": _BASIC_HOOKS},
    "hooks.session_run_hook": {"v2": _HOOK_PROTOCOL},
    "inputs": {},
    "inputs.inputs": {"v1.inputs": "numpy_input_fn pandas_input_fn"},
    "inputs.numpy_io": {"v1.inputs": "numpy_input_fn"},
    "inputs.pandas_io": {"v1.inputs": "pandas_input_fn"},
    "head": {},
    "head.base_head": {"v2": "Head"},
    "head.binary_class_head": {"v2": "BinaryClassHead ModeKeys"},
    "head.multi_class_head": {"v2": "MultiClassHead ModeKeys"},
    "head.multi_head": {"v2": "MultiHead ModeKeys"},
    "head.multi_label_head": {"v2": "MultiLabelHead ModeKeys"},
    "head.regression_head": {"v2": f"{_REGRESSION_HEADS} ModeKeys"},
    "head.sequential_head": {".canned.sequential_head": "SequentialHeadWrapper"},
    "canned": {},
    "canned.baseline": _canned_module("Baseline"),
    "canned.dnn": {**_canned_module("DNN"), "v1.experimental": "dnn_logit_fn_builder"},
    "canned.dnn_linear_combined": _canned_module("DNNLinearCombined"),
    "canned.linear": {
        **_canned_module("Linear"),
        "v1.experimental": "LinearSDCA linear_logit_fn_builder",
    },
    "canned.kmeans": {"v1.experimental": "KMeansClustering=KMeans"},
    "canned.rnn": {"v2.experimental": "RNNClassifier RNNEstimator"},
    "canned.parsing_utils": {"v1": _PARSE_SPECS, "v2": _suffixed(_PARSE_SPECS, "_v2")},
    "canned.head": {
        ".heads.v1": """_Head LossSpec _regression_head
            _binary_logistic_head_with_sigmoid_cross_entropy_loss
            _multi_class_head_with_softmax_cross_entropy_loss"""
    },
    "canned.metric_keys": {".heads.keys": "MetricKeys"},
    "canned.prediction_keys": {".heads.keys": "PredictionKeys"},
    "canned.optimizers": {".canned.optimizers": "get_optimizer_instance get_optimizer_instance_v2"},
    "tpu": {},
    "tpu.tpu_config": {"v1.tpu": "InputPipelineConfig RunConfig TPUConfig"},
    "tpu.tpu_estimator": {
        "v1.tpu": "TPUEstimator TPUEstimatorSpec",
        "v1.tpu.experimental": "EmbeddingConfigSpec",
    },
    "api": {},
    "api._v1": {"rows": "estimator=v1"},
    "api._v2": {"rows": "estimator=v2"},
}

TABLE: dict[str, Row] = {
    **_PUBLIC,
    "old": {},
    **{f"old.{module}": row for module, row in _OLD.items()},
    "tensorflow_estimator": {"rows": "estimator=v1"},
    "tensorflow_estimator.python": {"rows": "estimator=old"},
    "tensorflow_estimator._api": {},
    "tensorflow_estimator._api.v1": {"rows": "estimator=v1"},
    "tensorflow_estimator._api.v2": {"rows": "estimator=v2"},
    "estimator_training": {
        ".lifecycle.executor": """should_run_distribute_coordinator
            train_and_evaluate=coordinated_train_and_evaluate"""
    },
}

# Import paths and the rows they lead to. Rows below these are found by their own names.
IMPORT_PATHS = {
    "tensorflow_estimator": "tensorflow_estimator",
    "tensorflow.python.estimator": "old",
    "tensorflow.python.distribute.estimator_training": "estimator_training",
    "tensorflow.python.tpu.tpu_config": "old.tpu.tpu_config",
    "tensorflow.python.tpu.tpu_estimator": "old.tpu.tpu_estimator",
}
