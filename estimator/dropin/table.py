"""Every name that the package serves, and where it comes from.

A row is a module: `v2` is `tf.estimator`, `v1` is `tf.compat.v1.estimator`, `package` is
`estimator`, and `old` is both `tensorflow_estimator.python.estimator` and
`tensorflow.python.estimator`. It maps sources to the names taken from them; `A=B` serves the
source's `B` as `A`. A source is a module of this package (`.core`), a place in TensorFlow
(`tf.compat.v1.train`), another row, or `rows` or `subpackages` for a whole module.

`tools/generate_api.py` writes the type stubs and `docs/api.md` from this table.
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
    SUPERVISED,
    TRAINING,
    Row,
)
from .old_paths import OLD_MODULES

_SHARED: Row = {
    ".spec": "EstimatorSpec ModeKeys",
    ".config": "RunConfig",
    ".lifecycle": f"{TRAINING} {EXPORTERS}",
    ".heads": HEADS,
    "._tf.profiler_hook": "ProfilerHook",
    ".canned.parsing": PARSE_SPECS,
    "tf.compat.v1.train": f"{BASIC_HOOKS} {HOOK_PROTOCOL}",
}
_V2: Row = {".core": f"Estimator {CORE}", **_SHARED, ".canned": CANNED}
_EXPORT: Row = {".export": f"{RECEIVERS} {OUTPUTS}"}
_EXPERIMENTAL: Row = {
    ".lifecycle": f"{EARLY_STOPPING} {LIFECYCLE_HOOKS}",
    ".export": SUPERVISED,
    ".canned": "call_logit_fn",
    ".canned.sdca": "LinearSDCA",
}

_PUBLIC: dict[str, Row] = {
    "v2": _V2,
    "v2.export": _EXPORT,
    "v2.experimental": {**_EXPERIMENTAL, ".canned.rnn": "RNNClassifier RNNEstimator"},
    "v1": {".core": f"Estimator=EstimatorV1 {CORE}", **_SHARED, ".canned.v1": CANNED},
    "v1.export": _EXPORT,
    "v1.experimental": {**_EXPERIMENTAL, ".canned.kmeans": "KMeans", ".canned.v1": LOGIT_FNS},
    "v1.inputs": {".inputs": "numpy_input_fn pandas_input_fn"},
    "v1.tpu": {".tpu": "InputPipelineConfig RunConfig TPUConfig TPUEstimator TPUEstimatorSpec"},
    "v1.tpu.experimental": {".tpu": "EmbeddingConfigSpec"},
    "keras_v2": {".keras": "model_to_estimator"},
    "keras_v1": {".keras": "model_to_estimator=model_to_estimator_v1"},
    "data": {".loop.input_state": "CheckpointInputPipelineHook"},
    "package": {
        **_V2,
        ".dropin": "install",
        ".export.loading": "load_predictor",
        ".migration.keras_model": "to_keras",
        ".migration.keras_weights": "load_into_keras",
        "rows": "experimental=v2.experimental",
        "subpackages": "export recipes v1",
    },
}

TABLE: dict[str, Row] = {
    **_PUBLIC,
    "old": {},
    **{f"old.{module}": row for module, row in OLD_MODULES.items()},
    "tensorflow_estimator": {"rows": "estimator=v1"},
    "tensorflow_estimator.python": {"rows": "estimator=old"},
    "tensorflow_estimator._api": {},
    "tensorflow_estimator._api.v1": {"rows": "estimator=v1"},
    "tensorflow_estimator._api.v2": {"rows": "estimator=v2"},
    "async_checkpoint": {".loop.hooks.async_saver": "AsyncCheckpointSaverHook"},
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
    "tensorflow.python.tpu.async_checkpoint": "async_checkpoint",
    "tensorflow.python.tpu.tpu_config": "old.tpu.tpu_config",
    "tensorflow.python.tpu.tpu_estimator": "old.tpu.tpu_estimator",
}
