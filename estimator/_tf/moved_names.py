"""Where the names that TensorFlow 1.15 and 2.15 had are today.

`make moved-names` generates `moved_names.json`, and `tools/moved_names/generate.py` describes it.
A comparison finds only what kept its name or its public identity, so the rest is listed here.
"""

import functools
import json
from pathlib import Path

# A module, the sources of its names, and the names from each source. `A=B` is the source's `B`
# under the name `A`, and `*` stands for all of the source's names.
Table = dict[str, dict[str, list[str]]]

_REPLACEMENTS = "tf_estimator_next.dropin.removed_from_tensorflow"
_MULTI_GPU = {_REPLACEMENTS: ["multi_gpu_model"]}

# The modules that 1.15's `tensorflow.python` showed as its own, by the package that has them.
_SHORTCUTS = {
    "eager": "context",
    "framework": """config constant_op dtypes errors graph_util random_seed sparse_tensor
        tensor_shape tensor_spec tensor_util""",
    "lib.io": "file_io python_io",
    "ops": """array_ops bitwise=bitwise_ops check_ops clip_ops control_flow_ops gen_array_ops
        gen_math_ops gen_nn_ops image=image_ops initializers=initializers_ns manip=manip_ops
        math_ops metrics nn nn_ops random_ops resource_variable_ops rnn rnn_cell sets sparse_ops
        state_ops tensor_array_ops""",
    "ops.linalg": "linalg",
    "ops.losses": "losses",
    "platform": "app flags gfile logging=tf_logging resource_loader sysconfig test tf_logging",
    "training": "train=training",
    "util": "deprecation function_utils nest tf_inspect",
}

_RENAMED: Table = {
    "tensorflow.python": {
        f"tensorflow.python.{package}": names.split() for package, names in _SHORTCUTS.items()
    },
    "tensorflow.compat.v1.config": {_REPLACEMENTS: ["experimental_list_devices"]},
    "tensorflow.compat.v1.keras.utils": _MULTI_GPU,
    "tensorflow.keras.utils": _MULTI_GPU,
    "tensorflow.python.keras.utils": _MULTI_GPU,
    "tensorflow.python.keras.utils.multi_gpu_utils": _MULTI_GPU,
    "tensorflow.python.util.nest": {
        "tensorflow.python.util.nest": [
            "is_sequence=is_nested",
            "is_sequence_or_composite=is_nested_or_composite",
        ]
    },
    "tensorflow.python.data.ops.iterator_ops": {
        "tensorflow.python.data.ops.iterator_ops": ["IteratorV2=OwnedIterator"]
    },
    "tensorflow.python.ops.resource_variable_ops": {
        "tensorflow.python.ops.ref_variable": ["_from_proto_fn", "_to_proto_fn"]
    },
    "tensorflow.python.data.util.nest": {
        "tensorflow.python.data.util.nest": ["is_sequence=is_nested"]
    },
    # TensorFlow's own lazy loaders, and tf-slim, look for Keras 2's v1 layers without the `src`.
    **{
        f"tf_keras.legacy_tf_layers.{name}": {f"tf_keras.src.legacy_tf_layers.{name}": ["*"]}
        for name in ("base", "convolutional", "core", "normalization", "pooling")
    },
}

# Keras 2's API modules are imported under TensorFlow's names and also under their own.
KERAS_API_COPIES = {
    "tensorflow.compat.v1.keras": "tf_keras.api._v1.keras",
    "tensorflow.keras": "tf_keras.api._v2.keras",
}
# `tf.compat.v1.x` is imported under this prefix, and again if a program imports it by its name.
V1_API_COPY = {"tensorflow.compat.v1": "tensorflow._api.v2.compat.v1"}


@functools.cache
def _generated() -> dict:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


@functools.cache
def moved() -> Table:
    """The names that modules have lost, and the modules that are gone."""
    generated = _generated()["moved"]
    return generated | {name: generated.get(name, {}) | row for name, row in _RENAMED.items()}


def superseded() -> Table:
    """TensorFlow's stale copies of Keras names, and the maintained ones that 1.15 had there."""
    return _generated()["superseded"]


@functools.cache
def names_only_in(major_version: int) -> frozenset[str]:
    """Paths under a plain `tf`, such as `train.AdamOptimizer`, that the other version lacks."""
    return frozenset(" ".join(_generated()[f"only_in_{major_version}"]).split())


def packages_above(table: Table) -> frozenset[str]:
    """The names of all the packages that hold a module of `table`."""
    paths = [module.split(".") for module in table]
    return frozenset(".".join(parts[:end]) for parts in paths for end in range(1, len(parts)))
