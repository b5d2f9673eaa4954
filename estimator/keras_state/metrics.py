"""The handlers for Keras 3 metrics, and the `(value, update)` pairs that Keras metrics become."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import tensorflow as tf

from .._tf import keras as private
from .build import GraphBuild
from .ordering import across_replicas, tensors_in
from .patching import with_handler

if TYPE_CHECKING:
    import keras

MetricValue: TypeAlias = tf.Tensor | dict[str, tf.Tensor]
MetricPair: TypeAlias = tuple[MetricValue, tf.Operation]


def as_pairs(metrics: Mapping[str, keras.Metric | MetricPair]) -> dict[str, MetricPair]:
    """Returns `eval_metric_ops` with each metric of Keras 2 or 3 replaced by its pair."""
    pairs = {}
    for key, metric in metrics.items():
        if isinstance(metric, tuple):
            pairs[key] = metric
        elif getattr(metric, "updates", None):
            pairs[key] = as_pair(metric, metric.updates)
        else:
            raise ValueError(
                f"eval_metric_ops[{key!r}] is a Keras metric that was given nothing to measure. "
                "Create it in the model_fn, and call its update_state(...) there."
            )
    return pairs


def as_pair(metric: keras.Metric, updates: Sequence[tf.Operation]) -> MetricPair:
    """Returns a metric's pair, and makes its variables local so that each session resets them."""
    local = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.LOCAL_VARIABLES)
    known = {id(private.unaggregated(variable)) for variable in local}
    for variable in map(private.stored, metric.variables):
        if id(private.unaggregated(variable)) not in known:
            local.append(variable)
    return metric.result(), updates[0] if len(updates) == 1 else tf.group(updates)


def init(
    build: GraphBuild, original: Callable, metric: keras.Metric, *args: Any, **kwargs: Any
) -> None:
    """Gives a new metric the `updates`, `update_state` and `result` of a Keras 2 metric.

    They are set on the instance, because every subclass overrides the two methods.
    """
    original(metric, *args, **kwargs)
    updates: list[tf.Operation] = []

    def update_state(
        build: GraphBuild, original: Callable, *args: Any, **kwargs: Any
    ) -> tf.Operation:
        with tf.name_scope("update_state"):
            with build.layer_call([_wait_for(tensors_in((args, kwargs)))]) as writes:
                original(*args, **kwargs)
            update = tf.group(writes)
        if update.graph is build.graph:
            updates.append(update)
        return update

    vars(metric).update(
        updates=updates,
        update_state=with_handler(metric.update_state, update_state),
        result=with_handler(metric.result, _result),
    )


def _wait_for(tensors: list[tf.Tensor]) -> tf.Operation:
    """An op that finishes once `tensors` have values.

    With a fixed batch size, a metric's count does not depend on its inputs, and would also count
    the run that finds no batch. A control dependency would not do: it runs the input pipeline even
    when a leftover batch is fed in its place.
    """
    sizes = [tf.raw_ops.Size(input=tensor) for tensor in tensors]
    return tf.raw_ops.Assert(condition=True, data=[0, *sizes])


def _result(build: GraphBuild, original: Callable) -> MetricValue:
    """Returns the metric's value over all replicas."""

    def read(strategy: tf.distribute.Strategy | None = None) -> MetricValue:
        with build.thread_state(compares_values=True):
            return tf.nest.map_structure(tf.convert_to_tensor, original())

    # The replicas cannot meet inside a function or a branch.
    return across_replicas(read) if tf.compat.v1.get_default_graph() is build.graph else read()


def call(
    build: GraphBuild, original: Callable, metric: keras.Metric, *args: Any, **kwargs: Any
) -> MetricValue:
    """Returns the metric's result, as a tensor that runs the update first."""
    with tf.control_dependencies([metric.update_state(*args, **kwargs)]):
        return tf.nest.map_structure(tf.identity, metric.result())
