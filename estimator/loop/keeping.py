"""A session that outlives the loop, and reads another dataset each time that it is used."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import replace_input
from ..graphs import Slot, reachable
from .fetching import Fetcher


def serialized(dataset: tf.data.Dataset) -> bytes:
    """The default graph, with `dataset` marked as its result, for the `DatasetFromGraph` op."""
    definition = v1.get_default_graph().as_graph_def()
    variant = tf.data.experimental.to_variant(dataset)
    result = definition.node.add(name="kept_dataset", op="_Retval", input=[variant.name])
    result.attr["T"].type, result.attr["index"].i = tf.variant.as_datatype_enum, 0
    return definition.SerializeToString()


class KeptSession(v1.train.SessionCreator):
    """Gives each `MonitoredSession` the default graph's one session, with its state set anew.

    Args:
        dataset: The dataset that the graph reads. From now on, it reads `source` instead.
        config: The session's configuration.

    Attributes:
        source: The `serialized` dataset for the next loop.
        spoiled: Whether hooks have added to the graph, as they would in every loop.
    """

    def __init__(self, dataset: tf.data.Dataset, config: v1.ConfigProto) -> None:
        self.source = b""
        self.spoiled = False
        self.graph = v1.get_default_graph()
        self.fetcher: Fetcher | None = None
        self._config = config
        variant = tf.data.experimental.to_variant(dataset)
        starts = (op for op in self.graph.get_operations()[::-1] if op.type == "MakeIterator")
        start = next(op for op in starts if variant.op in reachable([op]))
        with tf.device(variant.device), tf.name_scope("kept_input"):
            slot, self._text = Slot(tf.string), v1.placeholder(tf.string, [])
            self._load = slot.write(self._text)
            current = tf.raw_ops.DatasetFromGraph(graph_def=slot.read())
            empty = tf.data.experimental.from_variant(current, dataset.element_spec).take(0)
            self._stop = tf.raw_ops.MakeIterator(
                dataset=tf.data.experimental.to_variant(empty), iterator=start.inputs[1]
            )
        replace_input(start, 0, current)

    def monitored(self, scaffold: Any, hooks: Sequence[Any]) -> v1.train.MonitoredSession:
        self._scaffold, self._size = scaffold, self.graph.version
        return v1.train.MonitoredSession(self, hooks)

    def create_session(self) -> v1.Session:
        self.spoiled, scaffold = self.graph.version != self._size, self._scaffold
        if self.fetcher is None:
            session = v1.train.ChiefSessionCreator(scaffold, config=self._config).create_session()
            session.close = lambda: None
            self.fetcher = Fetcher(session)
        else:
            session = self.fetcher.session
            scaffold.init_fn(session)
            self.graph.finalize()
            session.run(scaffold.local_init_op, scaffold.local_init_feed_dict)
        session.run(self._load, {self._text: self.source})
        return session

    def rest(self) -> None:
        """Ends the input's threads, and frees their buffers."""
        self.source = b""
        if self.fetcher:
            self.fetcher.session.run(self._stop)

    def close(self) -> None:
        if self.fetcher:
            v1.Session.close(self.fetcher.session)
