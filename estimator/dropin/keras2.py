"""`tf.compat.v1.layers` and `tf.compat.v1.nn.rnn_cell`, which only Keras 2 implements."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._tf.modules import KERAS_2_V1_MODULES


def require_keras_2(user: str) -> None:
    """Raises an error that says what to install, unless `tf-keras` is there."""
    if importlib.util.find_spec("tf_keras") is None:
        raise ImportError(
            f"{user} needs Keras 2, and the package tf-keras is not installed. Install the release "
            "that matches TensorFlow's: for 2.19, `pip install --no-deps 'tf-keras==2.19.*'`."
        )


def _load(path: str) -> ModuleType:
    require_keras_2(f"tf.compat.v1.{path}")
    return importlib.import_module(KERAS_2_V1_MODULES[path])


def v1_module(path: str) -> Callable[[], ModuleType] | None:
    """What loads `tf.compat.v1.<path>`, if that is a module of Keras 2."""
    return functools.partial(_load, path) if path in KERAS_2_V1_MODULES else None


class V1Module(ModuleType):
    """Stands for `tf.compat.v1.<path>`, so that Keras 2 is imported only if it is used."""

    def __init__(self, path: str) -> None:
        super().__init__(f"tensorflow.compat.v1.{path}")
        self._path = path

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        if name.startswith("_"):  # Tools that look over every module ask for such names.
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(_load(self._path), name)

    def __dir__(self) -> list[str]:
        return dir(_load(self._path))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return V1Module, (self._path,)
