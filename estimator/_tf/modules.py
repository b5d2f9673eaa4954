"""What the drop-in knows about the layout of TensorFlow's and Keras 2's modules."""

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
