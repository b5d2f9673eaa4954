"""Makes Keras layers, metrics and optimizers work inside the graphs that an Estimator builds.

Keras 3, and the non-legacy optimizers of Keras 2, expect each write to a variable to happen, and
in program order, as it does eagerly or in a `tf.function`. A session runs only what its fetches
depend on. So a few Keras methods are intercepted, to tie their writes to what they return. They
act as usual unless the default graph is one that an Estimator is building.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from .._tf import keras as private
from . import layers, losses, metrics, optimizers, variables
from .losses import as_in_fit
from .metrics import as_pair
from .ordering import across_replicas
from .patching import ImportWatcher, building, current_build, intercept

if TYPE_CHECKING:
    from ..spec import EstimatorSpec

__all__ = [
    "across_replicas",
    "as_in_fit",
    "as_pair",
    "call_model_fn",
    "graph_scope",
    "when_graph_is_built",
]


def _patch_keras_3() -> None:
    keras = sys.modules["keras"]
    version = tuple(map(int, keras.__version__.split(".")[:2]))
    if version < (3,) or keras.backend.backend() != "tensorflow":
        return

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise ImportError(
            f"Keras {keras.__version__} would train wrongly in an Estimator. Install Keras 3.8 or "
            "later, or use Keras 2: start the program with `estimator run --legacy`."
        )

    if version < (3, 8):
        intercept(private.variable_class(), "__init__", refuse)
    else:
        for part in (variables, layers, losses, metrics, optimizers):
            part.patch_keras_3(private.keras_3())


_WATCHER = ImportWatcher(
    {
        "tensorflow": layers.patch_equality,
        "keras": _patch_keras_3,
        "tf_keras": optimizers.patch_keras_2,
    }
)

_ONLY_IN_KERAS_2 = {
    *("DenseFeatures", "experimental", "set_learning_phase", "learning_phase", "get_session"),
    *("updates", "get_updates", "get_updates_for", "get_losses_for", "minimize", "get_gradients"),
}


@contextlib.contextmanager
def graph_scope() -> Iterator[None]:
    """Spans the `input_fn` and `model_fn` calls that build the default graph."""
    _WATCHER.start()
    with building(tf.compat.v1.get_default_graph()) as build, build.fresh_thread("input"):
        yield


def call_model_fn(call: "Callable[[], EstimatorSpec]", mode: str) -> "EstimatorSpec":
    """Runs one `model_fn` call, and returns its spec with no Keras objects left in it."""
    if tf.executing_eagerly():
        return call()
    build = current_build()
    if build is None:  # The user calls `estimator.model_fn` in a graph of their own.
        with graph_scope():
            return call_model_fn(call, mode)
    with build.model_call(mode) as steps, _explaining_keras_2_names():
        spec = call()
        changes = {}
        if not all(isinstance(metric, tuple) for metric in spec.eval_metric_ops.values()):
            changes["eval_metric_ops"] = metrics.as_pairs(spec.eval_metric_ops)
        if steps and spec.train_op is not None:
            changes["train_op"] = optimizers.complete_train_op(spec, steps)
    return spec._replace(**changes) if changes else spec


@contextlib.contextmanager
def _explaining_keras_2_names() -> Iterator[None]:
    try:
        yield
    except AttributeError as error:
        is_dtype = isinstance(error.obj, str) and error.name in ("base_dtype", "_is_ref_dtype")
        if is_dtype or private.stored(error.obj) is not error.obj:
            raise AttributeError(
                f"{error}. A Keras 3 variable is no tf.Variable, and its dtype is a string. Where "
                "TensorFlow needs a tf.Variable, pass variable.value."
            ) from error
        homes = [
            getattr(error.obj, "__name__", ""),
            *(c.__module__ for c in type(error.obj).__mro__),
        ]
        if error.name not in _ONLY_IN_KERAS_2 or not any(h.startswith("keras.") for h in homes):
            raise
        raise AttributeError(
            f"{error}. Only Keras 2 has {error.name}, and this is Keras 3. Install tf-keras and "
            "start the program with `estimator run --legacy`."
        ) from error


def when_graph_is_built(callback: Callable[[], None]) -> None:
    """Has `callback` called at the end of the present `graph_scope`."""
    if build := current_build():
        build.at_end.callback(callback)
