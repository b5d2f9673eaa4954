"""Keras metrics in a graph, and the `(value, update)` pairs that they become."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from .._tf import keras as private
from .ordering import across_replicas, tensors_in
from .patching import Build, diverted, intercept


def as_pairs(metrics: dict[str, Any]) -> dict[str, Any]:
    pairs = dict(metrics)
    for key, metric in metrics.items():
        if isinstance(metric, tuple):
            continue
        if not getattr(metric, "updates", None):
            raise ValueError(
                f"eval_metric_ops[{key!r}] is a Keras metric that was given nothing to measure. "
                "Create it in the model_fn, and call its update_state(...) there."
            )
        pairs[key] = as_pair(metric, metric.updates)
    return pairs


def as_pair(metric: Any, updates: list) -> tuple[Any, Any]:
    """Also makes the metric's variables local ones, which each session starts anew."""
    graph = tf.compat.v1.get_default_graph()
    local = graph.get_collection_ref(tf.compat.v1.GraphKeys.LOCAL_VARIABLES)
    known = {id(private.unaggregated(variable)) for variable in local}
    for variable in map(private.stored, metric.variables):
        if id(private.unaggregated(variable)) not in known:
            local.append(variable)
    return metric.result(), updates[0] if len(updates) == 1 else tf.group(updates)


def patch_keras_3(keras: SimpleNamespace) -> None:
    intercept(keras.public.Metric, "__init__", _init_metric)
    intercept(keras.public.Metric, "__call__", _call_metric)


def _init_metric(build: Build, original: Callable, metric: Any, *args: Any, **kwargs: Any) -> None:
    """Gives a Keras 3 metric the graph interface of Keras 2's, whatever its subclass overrides."""
    original(metric, *args, **kwargs)
    updates: list[tf.Operation] = []

    def update_state(build: Build, update: Callable, *args: Any, **kwargs: Any) -> tf.Operation:
        with tf.name_scope("update_state"):
            # With a fixed batch size, a count needs no input. Unlike a control edge, this op waits
            # for the input also when a batch that was left over is fed in its place.
            sizes = [tf.raw_ops.Size(input=tensor) for tensor in tensors_in((args, kwargs))]
            with build.calling([tf.raw_ops.Assert(condition=True, data=[0, *sizes])]) as writes:
                update(*args, **kwargs)
            done = tf.group(writes)
        if done.graph is build.graph:
            updates.append(done)
        return done

    vars(metric).update(
        updates=updates,
        update_state=diverted(metric.update_state, update_state),
        result=diverted(metric.result, _result),
    )


def _result(build: Build, original: Callable) -> Any:
    """The value over all replicas."""

    def read(strategy: Any = None) -> Any:
        with build.at(by_value=True):
            return tf.nest.map_structure(tf.convert_to_tensor, original())

    return across_replicas(read) if tf.compat.v1.get_default_graph() is build.graph else read()


def _call_metric(build: Build, original: Callable, metric: Any, *args: Any, **kwargs: Any) -> Any:
    with tf.control_dependencies([metric.update_state(*args, **kwargs)]):
        return tf.nest.map_structure(tf.identity, metric.result())
