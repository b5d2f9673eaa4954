"""Small tools for building and reading a graph under any strategy."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import tensorflow as tf

from ..graphs import reachable
from .variables import copies

T = TypeVar("T")


def once_for_all_replicas(build: Callable[..., T], *arguments: object) -> T:
    """Waits for every local replica, calls `build` for all of them, and hands each the result.

    An argument that differs between replicas arrives as one per-replica value.
    """
    replica = tf.distribute.get_replica_context()
    if replica is None:
        raise RuntimeError(
            "This recipe was called in a strategy's scope but outside its replicas. "
            "Call it in the function given to `strategy.run`, or in a model_fn."
        )
    return replica.merge_call(lambda _, *merged: build(*merged), args=arguments)


def group(values: object) -> tf.Operation:
    """One op that runs every replica's copy of everything in a nest."""
    return tf.group([copy for value in tf.nest.flatten(values) for copy in copies(value)])


def run_if(condition: tf.Tensor | None, build: Callable[[], object]) -> tf.Operation:
    """An op that runs what `build` makes when `condition` is true or None."""
    if condition is None:
        return group(build())

    def branch() -> tf.Tensor:
        with tf.control_dependencies([group(build())]):
            return tf.constant(True)

    return tf.cond(condition, branch, lambda: tf.constant(False)).op


def data_ancestors(tensors: Iterable[tf.Tensor]) -> set[tf.Operation]:
    """The ops whose results flow into `tensors`, and their own. Control inputs do not count."""
    return reachable((tensor.op for tensor in tensors), lambda op: (t.op for t in op.inputs))


def variables_behind(
    tensors: Iterable[tf.Tensor], among: Iterable[tf.Variable]
) -> list[tf.Variable]:
    """Those of `among` that `tensors` are computed from, through any replica's copy."""
    names = {op.name for op in data_ancestors(tensors)}
    return [v for v in among if any(copy.op.name in names for copy in copies(v))]
