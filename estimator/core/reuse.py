"""`RunConfig(reuse_graphs=True)`: keeps the model of an evaluation or a prediction for the next.

Every call still runs its `input_fn`, in a new graph. If a cached model takes batches of that kind,
the new dataset is sent to it, and `model_fn` is not called. So no call sees another call's data.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1
from typing_extensions import Self

from .. import graphs
from ..loop.hooks.base import Hook
from ..loop.reusable_session import ReusableSession, serialize_dataset
from ..loop.session import SessionTarget
from ..spec import Nest
from .inputs import dataset_of

# The beginnings of the types of ops whose effect neither a restore nor `local_init_op` undoes.
_STATEFUL_OPS = ("OneShotIterator", "LookupTableInsert", "LookupTableRemove", "QueueEnqueue")


@dataclasses.dataclass
class _CachedGraph:
    """What one call built, and what a later call must have in common with it to use it."""

    built: object
    session: ReusableSession
    element_spec: Nest
    hooks: Sequence[Hook]


class GraphCache:
    """An Estimator's cached graphs, one for each mode. A call takes out the one that it uses."""

    def __init__(self) -> None:
        self.by_mode: dict[str, _CachedGraph] = {}
        self.warnings_given: set[str] = set()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return GraphCache, ()  # Sessions cannot be copied, so a copy of the Estimator has none.


Shelf = GraphCache  # Estimators that were pickled in format version 1 hold this name.


class GraphReuse:
    """One call's use of a `GraphCache`. On exit, this context manager puts its graph back.

    Args:
        cache: The Estimator's cache. With None, nothing is reused or kept.
        mode: The mode of the call.
        hooks: The user's hooks. They hold tensors of a graph, so others need another graph.
    """

    def __init__(
        self, cache: GraphCache | None = None, mode: str = "", hooks: Sequence[Hook] = ()
    ) -> None:
        self._cache, self._mode, self._hooks = cache, mode, hooks
        self._cached: _CachedGraph | None = None
        self._dataset: tf.data.Dataset = None
        self._serialized_dataset = b""

    @staticmethod
    def current() -> "GraphReuse":
        """The one that is attached to the default graph, or else one that reuses nothing."""
        return graphs.attached(GraphReuse) or GraphReuse()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._cache and (cached := self._cached):
            if cached.session.hooks_add_ops:
                self._warn("a hook adds ops to the graph")
            if cached.session.hooks_add_ops or error_type not in (None, GeneratorExit):
                cached.session.close()
            else:
                cached.session.release_input()
                self._cache.by_mode[self._mode] = cached
        # A cached graph may have this object attached, and must not keep the call's data alive.
        self._cache, self._cached, self._dataset, self._serialized_dataset = None, None, None, b""

    def find(self, input_hooks: Sequence[Hook]) -> Any:
        """What an earlier call built for input like that which `input_hooks` start, or None."""
        if not self._cache:
            return None
        dataset = dataset_of(input_hooks)
        if reason := _why_not_portable(dataset):
            self._warn(reason)
            return None
        # The dataset also keeps its graph alive, and with it any Python functions that it calls.
        self._dataset = dataset
        self._serialized_dataset = serialize_dataset(dataset)
        if cached := self._cache.by_mode.pop(self._mode, None):
            same_hooks = [*map(id, cached.hooks)] == [*map(id, self._hooks)]
            if same_hooks and cached.element_spec == self._dataset.element_spec:
                self._cached = cached
                return cached.built
            cached.session.close()
        return None

    def keep(
        self, built: object, model_hooks: Sequence[Hook], target: SessionTarget
    ) -> SessionTarget:
        """Arranges for the default graph to be cached, if it can be, and returns where to run it.

        Args:
            built: What `find` is to return to a later call.
            model_hooks: The hooks that the `model_fn` returned.
            target: Where the graph would run if it were not cached.
        """
        if self._dataset is not None and not self._cached:
            if reason := _why_not_reusable(v1.get_default_graph(), model_hooks, target):
                self._warn(reason)
            else:
                session = ReusableSession(self._dataset, target.session_config)
                self._cached = _CachedGraph(built, session, self._dataset.element_spec, self._hooks)
        if not self._cached:
            return target
        self._cached.session.next_dataset = self._serialized_dataset
        return dataclasses.replace(target, reusable=self._cached.session)

    def decline(self, reason: str) -> None:
        """Has this call build a new graph and keep nothing, with a warning that gives `reason`."""
        self._warn(reason)
        self._cache = None

    def _warn(self, reason: str) -> None:
        if self._cache and reason not in self._cache.warnings_given:
            self._cache.warnings_given.add(reason)
            tf.get_logger().warning("`reuse_graphs` has no effect on this call: %s.", reason)


def _why_not_portable(dataset: tf.data.Dataset | None) -> str | None:
    """Says what keeps a dataset from being read outside the default graph, if anything does."""
    if dataset is None:
        return "input_fn returns tensors, and not a tf.data.Dataset"
    for op in graphs.reachable([tf.data.experimental.to_variant(dataset).op]):
        shared = graphs.is_handle(op) and not op.type.startswith(("Dummy", "Anonymous"))
        if shared or op.type.startswith(("Placeholder", "Variable")):
            return f"the dataset depends on the {op.type} op {op.name!r}"
    return None


def _why_not_reusable(
    graph: tf.Graph, model_hooks: Sequence[Hook], target: SessionTarget
) -> str | None:
    """Says why a second call could get another result from this session than from a new one."""
    if target.master:
        return "the session is remote"
    if model_hooks or graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
        return "model_fn makes hooks or queue runners, which are good for one call"
    for op_type in sorted(graphs.op_types(graph)):
        if op_type.startswith(_STATEFUL_OPS):
            return f"the model's {op_type} op would carry state over to the next call"
    initializers = graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)
    for op in graphs.reachable(getattr(element, "op", element) for element in initializers):
        if op.type.startswith(("VarHandleOp", "Variable")):
            return f"a lookup table is filled only once, but from the variable {op.name!r}"
    return None
