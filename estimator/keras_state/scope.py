"""The scopes in which the Estimator calls an `input_fn` and a `model_fn`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import tensorflow as tf

from .._tf import keras as private
from .build import building, current_build
from .keras2_weights import keep_session_weights
from .metrics import as_pairs
from .patches import FEATURES
from .patching import Patcher
from .train_op import complete_train_op
from .variables import list_central_variables_once

if TYPE_CHECKING:
    from ..spec import EstimatorSpec

_PATCHER = Patcher(FEATURES)

_ONLY_IN_KERAS_2 = {
    "DenseFeatures",
    "experimental",
    "get_gradients",
    "get_losses_for",
    "get_session",
    "get_updates",
    "get_updates_for",
    "learning_phase",
    "minimize",
    "set_learning_phase",
    "updates",
}


@contextlib.contextmanager
def graph_scope() -> Iterator[None]:
    """Patches Keras while the `input_fn` and the `model_fn` build the default graph."""
    graph = tf.compat.v1.get_default_graph()
    with _PATCHER.installed(), building(graph) as build, build.fresh_names_and_seeds("input"):
        yield


def ensure_graph_scope() -> contextlib.AbstractContextManager[None]:
    """Returns a `graph_scope`, or a context that does nothing if one is open already."""
    return contextlib.nullcontext() if current_build() else graph_scope()


def when_graph_is_built(callback: Callable[[], None]) -> None:
    """Has `callback` called at the end of the open `graph_scope`."""
    if build := current_build():
        build.at_end.callback(callback)


def call_model_fn(call: Callable[[], EstimatorSpec], mode: str) -> EstimatorSpec:
    """Runs one call of a `model_fn`, and returns its spec with no Keras objects left in it."""
    if tf.executing_eagerly():
        return call()
    build = current_build()
    if build is None:  # The user has called `estimator.model_fn` in a graph of their own.
        with graph_scope():
            return call_model_fn(call, mode)
    with build.model_fn_call(mode) as optimizer_steps, _explaining_attribute_errors():
        spec = call()
        keep_session_weights(build)
        list_central_variables_once()
        changes = {}
        if not all(isinstance(metric, tuple) for metric in spec.eval_metric_ops.values()):
            changes["eval_metric_ops"] = as_pairs(spec.eval_metric_ops)
        if optimizer_steps and spec.train_op is not None:
            changes["train_op"] = complete_train_op(spec, optimizer_steps)
    return spec._replace(**changes) if changes else spec


@contextlib.contextmanager
def _explaining_attribute_errors() -> Iterator[None]:
    """Adds the remedy to the errors that a program written for Keras 2 meets on Keras 3."""
    try:
        yield
    except AttributeError as error:
        if _is_about_a_keras_3_variable(error):
            raise AttributeError(
                f"{error}. A Keras 3 variable is not a tf.Variable, and its dtype is a string. "
                "Where TensorFlow needs a tf.Variable, pass variable.value."
            ) from error
        if error.name in _ONLY_IN_KERAS_2 and _belongs_to_keras_3(error.obj):
            raise AttributeError(
                f"{error}. Only Keras 2 has {error.name}, and this is Keras 3. Install tf-keras "
                "and start the program with `estimator run --legacy`."
            ) from error
        raise


def _is_about_a_keras_3_variable(error: AttributeError) -> bool:
    is_about_dtype = isinstance(error.obj, str) and error.name in ("base_dtype", "_is_ref_dtype")
    return is_about_dtype or private.stored(error.obj) is not error.obj


def _belongs_to_keras_3(owner: object) -> bool:
    """Whether `owner` is a module of Keras 3, or an instance of one of its classes."""
    modules = [getattr(owner, "__name__", ""), *(base.__module__ for base in type(owner).__mro__)]
    return any(module.startswith("keras.") for module in modules)
