"""A session that outlives a loop, and reads another dataset each time that it is used."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import replace_input
from ..graphs import ScratchVariable, reachable
from .embedding_lookups import config_for_lookups
from .fetching import Fetcher
from .hooks.base import Hook
from .session_wrappers import UnclosableSession


def serialize_dataset(dataset: tf.data.Dataset) -> bytes:
    """The default graph, with `dataset` marked as its result, for the `DatasetFromGraph` op."""
    definition = v1.get_default_graph().as_graph_def()
    variant = tf.data.experimental.to_variant(dataset)
    result = definition.node.add(name="kept_dataset", op="_Retval", input=[variant.name])
    result.attr["T"].type, result.attr["index"].i = tf.variant.as_datatype_enum, 0
    return definition.SerializeToString()


class ReusableSession(v1.train.SessionCreator):
    """Gives each `MonitoredSession` the same session of the default graph, initialized again.

    Args:
        dataset: The dataset that the graph reads. The graph is rewired to read `next_dataset`.
        config: The configuration of the session.

    Attributes:
        next_dataset: The dataset for the next loop, from `serialize_dataset`.
        hooks_add_ops: Whether hooks have added ops to the graph. It would grow with every use.
        fetcher: The session's prepared calls, once there is a session.
    """

    def __init__(self, dataset: tf.data.Dataset, config: v1.ConfigProto) -> None:
        self.next_dataset = b""
        self.hooks_add_ops = False
        self.fetcher: Fetcher | None = None
        self._graph = v1.get_default_graph()
        self._config = config_for_lookups(self._graph, config)

        variant = tf.data.experimental.to_variant(dataset)
        initializers = (
            op for op in self._graph.get_operations()[::-1] if op.type == "MakeIterator"
        )
        initializer = next(op for op in initializers if variant.op in reachable([op]))
        with tf.device(variant.device), tf.name_scope("kept_input"):
            stored = ScratchVariable(tf.string)
            self._serialized = v1.placeholder(tf.string, [])
            self._store_dataset = stored.write(self._serialized)
            current = tf.raw_ops.DatasetFromGraph(graph_def=stored.read())
            empty = tf.data.experimental.from_variant(current, dataset.element_spec).take(0)
            self._empty_iterator = tf.raw_ops.MakeIterator(
                dataset=tf.data.experimental.to_variant(empty), iterator=initializer.inputs[1]
            )
        replace_input(initializer, 0, current)

    def monitored(
        self, scaffold: v1.train.Scaffold, hooks: Sequence[Hook]
    ) -> v1.train.MonitoredSession:
        """Returns a `MonitoredSession` that runs in this session, and leaves it open."""
        self._scaffold = scaffold
        self._version_before_hooks = self._graph.version
        return v1.train.MonitoredSession(self, hooks)

    def create_session(self) -> v1.Session:
        self.hooks_add_ops = self._graph.version != self._version_before_hooks
        scaffold = self._scaffold
        if self.fetcher is None:
            session = v1.train.ChiefSessionCreator(scaffold, config=self._config).create_session()
            self.fetcher = Fetcher(session)
        else:
            session = self.fetcher.session
            scaffold.init_fn(session)
            self._graph.finalize()
            session.run(scaffold.local_init_op, scaffold.local_init_feed_dict)
        session.run(self._store_dataset, {self._serialized: self.next_dataset})
        return UnclosableSession(session)

    def release_input(self) -> None:
        """Ends the input's threads and frees their buffers, until the next use."""
        self.next_dataset = b""
        if self.fetcher:
            self.fetcher.session.run(self._empty_iterator)

    def close(self) -> None:
        if self.fetcher:
            self.fetcher.session.close()
