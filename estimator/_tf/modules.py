"""What the drop-in knows about the layout of TensorFlow's and Keras 2's modules."""

import importlib
from types import ModuleType
from typing import Any

# Where Keras 2 keeps the modules that `tf.compat.v1` shows. It has no public path to them.
_LEGACY = "tf_keras.api._v1.keras.__internal__.legacy"
KERAS_2_V1_MODULES = {
    "layers": f"{_LEGACY}.layers",
    "layers.experimental": f"{_LEGACY}.layers.experimental",
    "nn.rnn_cell": f"{_LEGACY}.rnn_cell",
}


def add_lazy_names(module: ModuleType, source: Any) -> None:
    """Has `module` fetch the names in `source.__all__` when it is asked for them."""
    # The modules of `compat.v1` are wrappers, which pass a failed look-up to the module inside.
    inner = vars(vars(module).get("_tfmw_wrapped_module", module))
    previous = inner.get("__getattr__")

    def __getattr__(name: str) -> Any:
        if name in source.__all__:
            return getattr(source, name)
        if previous:
            return previous(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    inner["__getattr__"] = __getattr__


def has_loaded_keras(module: ModuleType) -> bool:
    """Whether `tf` or a `tf.compat.vN` has already settled which Keras it shows."""
    # Its lazy loaders choose at their first use, and may then put the real module in their place.
    names = [name for name in ("keras", "losses", "metrics", "optimizers") if name in vars(module)]
    loaders = [vars(vars(module)[name]) for name in names]
    return any(
        loader.get("_tfll_initialized", name == "keras")
        for name, loader in zip(names, loaders, strict=True)
    )


def keras_2_api_folder(version: str) -> str:
    """The folder that TensorFlow puts on its `__path__` for `import tensorflow.keras.layers`."""
    return importlib.import_module(f"tf_keras.api._{version}").__path__[0]


# Names that packages of the Estimator era take from TensorFlow's internals, where they no longer
# are, and the name under `tf` that each has today.
MOVED_NAMES = {
    "tensorflow.python.framework.ops": {
        "register_tensor_conversion_function": "register_tensor_conversion_function",
        "Tensor": "Tensor",
        "IndexedSlices": "IndexedSlices",
    },
    "tensorflow.python.util.nest": {"is_sequence": "nest.is_nested"},
    "tensorflow.python.ops.array_ops": {"stack": "stack"},
    "tensorflow.python.ops.variable_scope": {"variable": "compat.v1.Variable"},
}
