"""`RunConfig(reuse_graphs=True)`: keeps the model of an evaluation or a prediction for the next.

Every call still runs its `input_fn`, in a new graph. If a kept model takes such batches, that
dataset is sent to it, and the new graph goes no further. So no call sees another's data.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..graphs import is_handle, op_types, reachable
from ..loop.keeping import KeptSession, serialized
from ..loop.runner import Hook, Placement

# Ops whose progress neither a restore nor `local_init_op` is sure to undo.
_LEAVES_STATE = ("OneShotIterator", "LookupTableInsert", "LookupTableRemove", "QueueEnqueue")


@dataclasses.dataclass
class _Kept:
    built: Any
    element_spec: Any
    hooks: Sequence[Hook]
    session: KeptSession


class Shelf:
    """An Estimator's kept graphs, one a mode. A graph that is in use is off the shelf."""

    def __init__(self) -> None:
        self.kept: dict[str, _Kept] = {}
        self.warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, ()  # A copy of the Estimator starts with none.


class Reuse:
    """One call's use of a shelf, as a context manager. With no shelf, it does nothing."""

    def __init__(
        self, shelf: Shelf | None = None, mode: str = "", hooks: Sequence[Hook] = ()
    ) -> None:
        self._shelf, self._mode, self._hooks = shelf, mode, hooks
        self._kept: _Kept | None = None
        self._dataset: tf.data.Dataset | None = None

    def __enter__(self) -> "Reuse":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not (self._shelf and (kept := self._kept)):
            return
        if kept.session.spoiled:
            self._refuse("a hook adds ops to the graph")
        if kept.session.spoiled or kind not in (None, GeneratorExit):
            kept.session.close()
        else:
            kept.session.rest()
            self._shelf.kept[self._mode] = kept

    def recall(self, dataset: Any) -> Any:
        """Given what `input_fn` returned, returns what was built for the like of it, if any."""
        if not self._shelf:
            return None
        if fault := _why_not_portable(dataset):
            return self._refuse(fault)
        # The dataset also keeps its graph alive, and with it any Python functions that it calls.
        self._dataset, self._source = dataset, serialized(dataset)
        if kept := self._shelf.kept.pop(self._mode, None):
            same_hooks = [*map(id, kept.hooks)] == [*map(id, self._hooks)]
            if same_hooks and kept.element_spec == dataset.element_spec:
                self._kept = kept
                return kept.built
            kept.session.close()
        return None

    def keep(self, built: Any, model_hooks: Sequence[Hook], where: Placement) -> Placement:
        """Takes what is in the default graph, recalled or new, and returns where to run it."""
        if self._dataset is not None and not self._kept:
            if where.master:
                self._refuse("the session is remote")
            elif model_hooks or v1.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
                self._refuse("model_fn makes hooks or queue runners, which are good for one call")
            elif fault := _why_stale(v1.get_default_graph()):
                self._refuse(fault)
            else:
                session = KeptSession(self._dataset, where.session_config)
                self._kept = _Kept(built, self._dataset.element_spec, self._hooks, session)
        if not self._kept:
            return where
        self._kept.session.source = self._source
        return dataclasses.replace(where, kept=self._kept.session)

    def _refuse(self, reason: str) -> None:
        if self._shelf and reason not in self._shelf.warned:
            self._shelf.warned.add(reason)
            tf.get_logger().warning("`reuse_graphs` has no effect on this call: %s.", reason)


def _why_not_portable(dataset: Any) -> str | None:
    """What keeps a dataset from being read outside the default graph."""
    if not isinstance(dataset, tf.data.Dataset):
        return "input_fn returns tensors, and not a tf.data.Dataset"
    for op in reachable([tf.data.experimental.to_variant(dataset).op]):
        shared = is_handle(op) and not op.type.startswith(("Dummy", "Anonymous"))
        if shared or op.type.startswith(("Placeholder", "Variable")):
            return f"the dataset depends on the {op.type} op {op.name!r}"
    return None


def _why_stale(graph: tf.Graph) -> str | None:
    """What a second call would find in the session that a new session would not have."""
    for kind in sorted(op_types(graph)):
        if kind.startswith(_LEAVES_STATE):
            return f"the model's {kind} op would carry state over to the next call"
    fillers = graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)
    for op in reachable(getattr(filler, "op", filler) for filler in fillers):
        if op.type.startswith(("VarHandleOp", "Variable")):
            return f"a lookup table is filled only once, but from the variable {op.name!r}"
    return None
