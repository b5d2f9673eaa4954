"""The internal modules of 2.15 that other packages import, in the row format of `table.py`.

Each is served under both `tensorflow_estimator.python.estimator` and `tensorflow.python.estimator`.
"""

from .name_groups import (
    BASIC_HOOKS,
    CANNED,
    CORE,
    EARLY_STOPPING,
    EXPORTERS,
    HEADS,
    HOOK_PROTOCOL,
    LIFECYCLE_HOOKS,
    LOGIT_FNS,
    OUTPUTS,
    PARSE_SPECS,
    RECEIVERS,
    REGRESSION_HEADS,
    SUPERVISED,
    TRAINING,
    Row,
    family,
)


def _suffixed(names: str, suffix: str) -> str:
    return " ".join(f"{name}{suffix}={name}" for name in names.split())


def _serving_keys(prefix: str) -> str:
    kinds = ("DEFAULT", "CLASSIFY", "REGRESS", "PREDICT")
    return " ".join(f"{prefix}{kind}_SERVING_KEY={kind}_SIGNATURE" for kind in kinds)


def _canned_module(name: str) -> Row:
    return {"v1": family(name), "v2": f"ModeKeys {_suffixed(family(name), 'V2')}"}


# The adapters in `internals/`.
_API = ".dropin.internals.api"
_HEAD_FUNCTIONS = ".dropin.internals.head_functions"
_MODEL_FNS = ".dropin.internals.model_fns"
_TPU = ".dropin.internals.tpu"
_V1_HEADS = ".dropin.internals.v1_heads"

_ALL_RECEIVERS = f"{RECEIVERS} {SUPERVISED} SupervisedInputReceiver UnsupervisedInputReceiver"

OLD_MODULES: dict[str, Row] = {
    "estimator": {
        "v1": "Estimator",
        "v2": "EstimatorV2=Estimator ModeKeys VocabInfo WarmStartSettings",
        ".checkpoints.choice": "_load_global_step_from_checkpoint_dir=saved_step",
        ".core.arguments": """maybe_overwrite_model_dir_and_session_config=complete_config
            _verify_model_fn_args=check_model_fn""",
        _API: "_canned_estimator_api_gauge",
    },
    "estimator_lib": {
        "v1": f"""Estimator EstimatorSpec ModeKeys RunConfig {CORE} {CANNED} {HEADS}
            {TRAINING} {EXPORTERS} {PARSE_SPECS}""",
        "v1.experimental": f"KMeansClustering=KMeans call_logit_fn {LOGIT_FNS} {EARLY_STOPPING}",
        "v2.experimental": "RNNClassifier RNNEstimator",
        "v1.tpu": "TPUEstimator",
    },
    "estimator_export": {_API: "estimator_export"},
    "model_fn": {
        "v2": "EstimatorSpec ModeKeys",
        "v2.experimental": "call_logit_fn",
        "v1.tpu": "_TPUEstimatorSpec=TPUEstimatorSpec",
    },
    "mode_keys": {"v2": "ModeKeys"},
    "run_config": {
        ".config": "RunConfig TaskType get_default_session_config=default_session_config"
    },
    "util": {".calling": "fn_args", ".core.inputs": "parse_input_fn_result"},
    "training": {
        "v2": TRAINING,
        ".lifecycle.executor": "_TrainingExecutor _ContinuousEvalListener _assert_eval_spec",
    },
    "exporter": {"v2": EXPORTERS, ".lifecycle.exporters": "_SavedModelExporter _loss_smaller"},
    "gc": {".lifecycle.gc": "Path _get_paths _largest_export_versions _negation"},
    "early_stopping": {
        "v2.experimental": EARLY_STOPPING,
        ".lifecycle.early_stopping": "read_eval_metrics",
    },
    "extenders": {"v2": "ModeKeys add_metrics"},
    "keras": {_API: "model_to_estimator"},
    "keras_lib": {_API: "model_to_estimator"},
    "export": {},
    "export.export": {".export": _ALL_RECEIVERS},
    "export.export_lib": {
        ".export": f"{_ALL_RECEIVERS} {OUTPUTS}",
        "._tf.export": "TrainOutput build_all_signature_defs get_timestamped_export_dir",
    },
    "export.export_output": {".export": OUTPUTS, "._tf.export": "TrainOutput"},
    "hooks": {},
    "hooks.hooks": {"v2.experimental": LIFECYCLE_HOOKS},
    "hooks.basic_session_run_hooks": {"v2": f"{BASIC_HOOKS} ProfilerHook"},
    "hooks.session_run_hook": {"v2": HOOK_PROTOCOL},
    "inputs": {},
    "inputs.inputs": {"v1.inputs": "numpy_input_fn pandas_input_fn"},
    "inputs.numpy_io": {"v1.inputs": "numpy_input_fn"},
    "inputs.pandas_io": {"v1.inputs": "pandas_input_fn"},
    "head": {},
    "head.base_head": {
        "v2": "Head",
        ".heads.keys": _serving_keys(""),
        _HEAD_FUNCTIONS: """check_logits_final_dim classification_output create_eval_metrics_tuple
            create_estimator_spec_summary create_estimator_spec_train_op""",
    },
    "head.binary_class_head": {"v2": "BinaryClassHead ModeKeys"},
    "head.multi_class_head": {"v2": "MultiClassHead ModeKeys"},
    "head.multi_head": {"v2": "MultiHead ModeKeys"},
    "head.multi_label_head": {"v2": "MultiLabelHead ModeKeys"},
    "head.regression_head": {"v2": f"{REGRESSION_HEADS} ModeKeys"},
    "head.sequential_head": {".canned.sequential_head": "SequentialHeadWrapper"},
    "canned": {},
    "canned.baseline": {
        **_canned_module("Baseline"),
        _MODEL_FNS: "_baseline_model_fn _baseline_model_fn_v2",
    },
    "canned.dnn": {
        **_canned_module("DNN"),
        "v1.experimental": "dnn_logit_fn_builder",
        _MODEL_FNS: "_dnn_model_fn dnn_model_fn_v2",
    },
    "canned.dnn_linear_combined": {
        **_canned_module("DNNLinearCombined"),
        _MODEL_FNS: "_dnn_linear_combined_model_fn _dnn_linear_combined_model_fn_v2",
    },
    "canned.linear": {
        **_canned_module("Linear"),
        "v1.experimental": "LinearSDCA linear_logit_fn_builder",
        _MODEL_FNS: """_linear_model_fn _linear_model_fn_v2
            _validate_linear_sdca_optimizer_for_linear_classifier""",
    },
    "canned.kmeans": {
        "v1.experimental": "KMeansClustering=KMeans",
        ".canned.kmeans": "_ModelFn=KMeansModel",
    },
    "canned.rnn": {
        "v2.experimental": "RNNClassifier RNNEstimator",
        _MODEL_FNS: "_make_rnn_layer RNNModel=rnn_model _get_rnn_estimator_spec",
    },
    "canned.parsing_utils": {"v1": PARSE_SPECS, "v2": _suffixed(PARSE_SPECS, "_v2")},
    "canned.head": {
        ".heads.v1": """_Head LossSpec _regression_head
            _binary_logistic_head_with_sigmoid_cross_entropy_loss
            _multi_class_head_with_softmax_cross_entropy_loss""",
        ".heads.checks": "_validate_loss_fn_args=check_loss_fn",
        ".heads.keys": _serving_keys("_"),
        ".heads.training": "_append_update_ops=with_collected_updates",
        _HEAD_FUNCTIONS: """_all_class_ids=all_class_ids _all_classes=all_classes
            _check_logits_final_dim=check_logits_final_dim _summary_key=summary_key
            _classification_output=classification_output
            _create_eval_metrics_tuple=create_eval_metrics_tuple""",
        _V1_HEADS: """_BinaryLogisticHeadWithSigmoidCrossEntropyLoss
            _MultiClassHeadWithSoftmaxCrossEntropyLoss _RegressionHeadWithMeanSquaredErrorLoss""",
    },
    "canned.metric_keys": {".heads.keys": "MetricKeys"},
    "canned.prediction_keys": {".heads.keys": "PredictionKeys"},
    "canned.optimizers": {".canned.optimizers": "get_optimizer_instance get_optimizer_instance_v2"},
    "tpu": {},
    "tpu.tpu_config": {"v1.tpu": "InputPipelineConfig RunConfig TPUConfig"},
    "tpu.tpu_estimator": {
        "v1.tpu": "TPUEstimator TPUEstimatorSpec",
        "v1.tpu.experimental": "EmbeddingConfigSpec",
        ".tpu.tpu_estimator": "ExportSavedModelApiVersion",
    },
    "tpu.tpu_context": {".tpu.params": "TPUContext", _TPU: "_get_tpu_context"},
    "tpu.error_handling": {_TPU: "ErrorRendezvous"},
    "tpu.util": {".tpu.config": "check_positive_integer"},
    "api": {},
    "api._v1": {"rows": "estimator=v1"},
    "api._v2": {"rows": "estimator=v2"},
}
