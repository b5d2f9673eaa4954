"""Turns what an `input_fn` returns into features and labels."""

from typing import Any

import tensorflow as tf
from tensorflow.compat import v1


class _IteratorStart(v1.train.SessionRunHook):
    def __init__(self, iterator: v1.data.Iterator) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        session.run(self._initializer)


def parse_input_fn_result(result: Any) -> tuple[Any, Any, list[v1.train.SessionRunHook]]:
    """Returns the features, the labels or None, and the hooks that start the input."""
    if not isinstance(result, tf.data.Dataset):
        return *split_batch(result), []
    iterator = v1.data.make_initializable_iterator(result)
    return *split_batch(iterator.get_next()), [_IteratorStart(iterator)]


def split_batch(batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, (list, tuple)):
        return batch, None
    if len(batch) != 2:
        raise ValueError(
            f"A batch must be `features` or `(features, labels)`. Received {len(batch)} items "
            "from input_fn. Put several features into one dict."
        )
    return batch[0], batch[1]


def warn_empty(what: str) -> None:
    tf.get_logger().warning(
        "The input was empty, so %s. The likely causes are a file pattern that matches nothing, "
        "or a filter or `drop_remainder` that leaves no batch.",
        what,
    )


def can_end() -> bool:
    """Whether the default graph's input has a source that can run out."""
    graph = v1.get_default_graph()
    sources = (
        "IteratorGetNext",
        "PyFunc",
        "EagerPyFunc",
        "QueueDequeue",
        "ReaderRead",
        "CountUpTo",
    )
    return any(op.type.startswith(sources) for op in graph.get_operations())
