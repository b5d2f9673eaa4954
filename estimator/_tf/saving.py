"""Private names behind savers, saver hooks and saved iterators."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.core.protobuf import tensor_bundle_pb2
from tensorflow.python.checkpoint import graph_view
from tensorflow.python.data.ops import iterator_ops, options
from tensorflow.python.framework.meta_graph import create_meta_graph_def
from tensorflow.python.training import checkpoint_state_pb2
from tensorflow.python.training.saving import saveable_object_util

Saver: TypeAlias = tf.compat.v1.train.Saver

# The format of the `checkpoint` file. The public reader takes a damaged file for a missing one.
CheckpointState = checkpoint_state_pb2.CheckpointState

# The format of one entry in a checkpoint's index.
BundleEntry = tensor_bundle_pb2.BundleEntryProto

# The collection that holds the resource of every dataset iterator in a graph.
ITERATORS = iterator_ops.GLOBAL_ITERATORS


def iterator_saveable(resource: tf.Tensor, key: str, external_state_policy: str) -> Any:
    """Saves an iterator known only by its resource. The public function needs the object."""
    policy = options.ExternalStatePolicy[external_state_policy.upper()]
    return iterator_ops._IteratorSaveable(resource, key, external_state_policy=policy)


def as_saver(saver: Any) -> Saver:
    """Builds a scaffold's saver, which may be a `tf.train.Checkpoint`, as `finalize` would."""
    if isinstance(saver, tf.train.Checkpoint):
        return Saver(graph_view.ObjectGraphView(saver).frozen_saveable_objects(), sharded=True)
    saver.build()
    return saver


def saver_without(saver: Saver, keys: set[str]) -> Saver:
    """A saver of the same variables, less those stored under `keys`."""
    saved = saver._var_list
    if not isinstance(saved, dict):
        saved = saveable_object_util.op_list_to_dict(saved)
    kept = {key: value for key, value in saved.items() if key not in keys}
    return Saver(kept, reshape=saver._reshape, sharded=saver._sharded, allow_empty=True)


def retention(saver: Saver) -> tuple[int, float]:
    """`max_to_keep` and `keep_checkpoint_every_n_hours`, also of a saver not yet built."""
    return saver._max_to_keep or 0, saver._keep_checkpoint_every_n_hours


def prefix_for(saver: Saver, save_path: str, step: int) -> str:
    """The name under which `saver` would save at a step."""
    return f"{save_path}-{step:08d}" if saver._pad_step_number else f"{save_path}-{step}"


def saved_at(saver: Saver) -> list[tuple[str, float]]:
    """The checkpoints that a saver will rotate, with the times that `last_checkpoints` omits."""
    return list(saver._last_checkpoints)


class SaverHookView:
    """The parts of a `CheckpointSaverHook` that the loop needs in order to schedule it."""

    def __init__(self, hook: tf.compat.v1.train.CheckpointSaverHook) -> None:
        self._hook = hook
        self.timer = hook._timer
        self.save = hook._save

    def describe(self, graph: tf.Graph, write: Callable[[str, bytes], None]) -> None:
        """Records the graph as the hook's `after_create_session` would, but with a native printer.

        The hook's own is Python. It takes a fifth of start-up, and 12 bytes a byte of constants.
        """
        hook, definition = self._hook, graph.as_graph_def(add_shapes=True)
        if hook._save_graph_def:
            write(os.path.join(hook._checkpoint_dir, "graph.pbtxt"), str(definition).encode())
        saver_def = getattr(hook._get_saver(), "saver_def", None)
        hook._summary_writer.add_graph(graph)
        hook._summary_writer.add_meta_graph(
            create_meta_graph_def(graph_def=definition, saver_def=saver_def)
        )

    @contextlib.contextmanager
    def borrowed(self, wrap: Callable[[Any], Any], listeners: Sequence[Any]) -> Iterator[None]:
        """For a while, has the hook save through `wrap(saver)` and call more listeners."""
        hook = self._hook
        get_saver, own = hook._get_saver, hook._listeners
        hook._get_saver = lambda: wrap(get_saver())
        hook._listeners = [*own, *(listener for listener in listeners if listener not in own)]
        try:
            yield
        finally:
            del hook._get_saver
            hook._listeners = own
