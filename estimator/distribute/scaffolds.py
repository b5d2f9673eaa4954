"""Merges the replicas' scaffolds into one."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from .._tf.session import user_init_fn

Scaffold: TypeAlias = tf.compat.v1.train.Scaffold

T = TypeVar("T")


def merge_scaffolds(scaffolds: Sequence[Scaffold]) -> Scaffold:
    """Returns the first replica's scaffold, changed to cover all replicas.

    It stays the same object because the first replica's hooks may hold it. A field that no
    replica has set keeps its default.
    """

    def merged(values: Sequence[T | None], combine: Callable[[list[T]], T]) -> T | None:
        given = list({id(value): value for value in values if value is not None}.values())
        return combine(given) if len(given) > 1 else next(iter(given), None)

    def field(name: str, combine: Callable[[list[Any]], Any]) -> Any:
        return merged([getattr(scaffold, name) for scaffold in scaffolds], combine)

    Scaffold.__init__(
        scaffolds[0],
        init_op=field("init_op", tf.group),
        init_feed_dict=field("init_feed_dict", _merge_feeds),
        init_fn=merged([user_init_fn(scaffold) for scaffold in scaffolds], _first),
        ready_op=field("ready_op", _merge_ready_ops),
        ready_for_local_init_op=field("ready_for_local_init_op", _merge_ready_ops),
        local_init_op=field("local_init_op", tf.group),
        local_init_feed_dict=field("local_init_feed_dict", _merge_feeds),
        summary_op=field("summary_op", tf.nest.flatten),
        saver=field("saver", _first),
    )
    return scaffolds[0]


def _first(values: list[T]) -> T:
    return values[0]


def _merge_feeds(feeds: list[dict[tf.Tensor | str, Any]]) -> dict[tf.Tensor | str, Any]:
    return {key: value for feed in reversed(feeds) for key, value in feed.items()}


def _merge_ready_ops(ready_ops: list[tf.Tensor | tf.Operation]) -> tf.Tensor:
    """Joins the lists of uninitialized variables. Some ready ops raise instead of listing any."""
    names = [op for op in ready_ops if isinstance(op, tf.Tensor) and op.dtype == tf.string]
    with tf.control_dependencies(ready_ops):
        return tf.concat([tf.zeros([0], tf.string), *(tf.reshape(n, [-1]) for n in names)], 0)
