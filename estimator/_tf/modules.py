"""What the drop-in knows about the layout of TensorFlow's and Keras 2's modules."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

# Where Keras 2 keeps the modules that `tf.compat.v1` shows. It has no public path to them.
_LEGACY = "tf_keras.api._v1.keras.__internal__.legacy"
KERAS_2_V1_MODULES = {
    "layers": f"{_LEGACY}.layers",
    "layers.experimental": f"{_LEGACY}.layers.experimental",
    "nn.rnn_cell": f"{_LEGACY}.rnn_cell",
}
# TensorFlow and this package import these by name, which a tool that bundles programs cannot see.
KERAS_2_API_MODULES = [
    "tf_keras.api._v1.keras",
    "tf_keras.api._v2.keras",
    *KERAS_2_V1_MODULES.values(),
]


def add_fallback(module: ModuleType, fallback: Callable[[str], Any]) -> None:
    """Has `module` call `fallback` with each name that it lacks.

    `fallback` returns the value, raises an `AttributeError` of its own, or returns `NotImplemented`
    to leave the name to what the module did before.
    """
    # The modules of `compat.v1` are wrappers, which pass a failed look-up to the module inside.
    inner = vars(vars(module).get("_tfmw_wrapped_module", module))
    previous = inner.get("__getattr__")

    def __getattr__(name: str) -> Any:
        if (value := fallback(name)) is not NotImplemented:
            return value
        if previous:
            return previous(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    inner["__getattr__"] = __getattr__


def add_lazy_names(module: ModuleType, source: Any) -> None:
    """Has `module` fetch the names in `source.__all__` when it is asked for them."""
    add_fallback(
        module, lambda name: getattr(source, name) if name in source.__all__ else NotImplemented
    )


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
