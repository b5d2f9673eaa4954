"""Private names behind savers, saver hooks and saved iterators."""

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import tensorflow as tf
from tensorflow.core.protobuf import tensor_bundle_pb2
from tensorflow.python.checkpoint import graph_view
from tensorflow.python.data.ops import iterator_ops, options
from tensorflow.python.distribute import distribute_lib
from tensorflow.python.distribute.values import DistributedVariable
from tensorflow.python.framework.meta_graph import create_meta_graph_def
from tensorflow.python.training import checkpoint_state_pb2
from tensorflow.python.training.saving import saveable_object, saveable_object_util
from tensorflow.python.util import _pywrap_checkpoint_reader

Listener: TypeAlias = tf.compat.v1.train.CheckpointSaverListener
MetaGraphDef: TypeAlias = tf.compat.v1.MetaGraphDef
Saver: TypeAlias = tf.compat.v1.train.Saver

# The format of the `checkpoint` file. The public reader takes a damaged file for a missing one.
CheckpointState = checkpoint_state_pb2.CheckpointState

# The formats of the entries in a checkpoint's index: the first, and that of each tensor.
BundleHeader: TypeAlias = tensor_bundle_pb2.BundleHeaderProto
BundleEntry: TypeAlias = tensor_bundle_pb2.BundleEntryProto

# The types of what `tf.train.load_checkpoint` returns, of what a `Saver` saves, and of each
# tensor that such an object has.
CheckpointReader: TypeAlias = _pywrap_checkpoint_reader.CheckpointReader
Saveable: TypeAlias = saveable_object.SaveableObject
SaveSpec: TypeAlias = saveable_object.SaveSpec

# The collection that holds the resource of every dataset iterator in a graph.
ITERATORS = iterator_ops.GLOBAL_ITERATORS


def iterator_saveable(resource: tf.Tensor, key: str, external_state_policy: str) -> Saveable:
    """Saves an iterator known only by its resource. The public function needs the object."""
    policy = options.ExternalStatePolicy[external_state_policy.upper()]
    return iterator_ops._IteratorSaveable(resource, key, external_state_policy=policy)


def as_saver(saver: Saver | tf.train.Checkpoint) -> Saver:
    """Builds a scaffold's saver, which may be a `tf.train.Checkpoint`, as `finalize` would."""
    if isinstance(saver, tf.train.Checkpoint):
        return Saver(graph_view.ObjectGraphView(saver).frozen_saveable_objects(), sharded=True)
    if isinstance(saver, tf.compat.v1.train.Saver):
        saver.build()
    return saver


def is_inherited(saver: object, method: str) -> bool:
    """Whether `saver` is a `Saver` whose class leaves a method as it is. A stand-in is not."""
    return getattr(type(saver), method, None) is getattr(Saver, method) and method not in vars(
        saver
    )


def write_tensors(
    saver: Saver,
    session: tf.compat.v1.Session,
    prefix: str,
    options: tf.compat.v1.RunOptions | None,
) -> None:
    """Writes the index and the data files of a checkpoint, and nothing else.

    `Saver.save` also lists the folder, to record a statistic, which gets slower with every file.
    It is called only if a tool has wrapped it, as experiment trackers do to see each save.
    """
    source_file = getattr(getattr(Saver.save, "__code__", None), "co_filename", None)
    if source_file != Saver.as_saver_def.__code__.co_filename:
        saver.save(session, prefix, write_meta_graph=False, write_state=False)
    elif not saver._is_empty:
        definition = saver.saver_def
        session.run(definition.save_tensor_name, {definition.filename_tensor_name: prefix}, options)


def saver_that_runs(saver: Saver, save_tensor: tf.Tensor) -> Saver:
    """A twin of `saver` that saves by running another tensor, with the same one for the prefix."""
    twin = copy.copy(saver)
    twin.saver_def = copy.deepcopy(saver.saver_def)
    twin.saver_def.save_tensor_name = save_tensor.name
    return twin


def call_before_session_closes(coord: tf.train.Coordinator, callback: Callable[[], None]) -> None:
    """Has a `MonitoredSession` call `callback` before it closes the session that `coord` is for.

    No hook is called when training fails, but the coordinator's threads are always waited for. A
    real thread would be given only two minutes, so this registers a stand-in that is never alive.
    """

    class StandIn:
        name = "estimator"

        def is_alive(self) -> bool:
            callback()
            return False

    coord.register_thread(StandIn())


def saveables_of(state: Sequence[object]) -> list[Saveable]:
    """What a `Saver` would save for some variables, tables or other saveable objects."""
    by_name = saveable_object_util.op_list_to_dict(list(state))
    return saveable_object_util.validate_and_slice_inputs(by_name)


@functools.cache
def support_distributed_variables_in_dicts() -> None:
    """From now on, has `Saver({"name": variable})` save and restore all of a variable's replicas.

    TensorFlow does that for a list of variables. For a dict, it takes the replica at hand, so that
    a restore leaves the others uninitialized. Programs build savers anywhere, which leaves only
    the function that they all call as the place to mend this.
    """
    convert = saveable_object_util.saveable_objects_for_op

    def saveable_objects_for_op(op: object, name: str) -> Iterator[Saveable]:
        if isinstance(op, DistributedVariable):
            op = _saveable_of_all_replicas(op, name)
        return convert(op, name)

    saveable_object_util.saveable_objects_for_op = saveable_objects_for_op


def _saveable_of_all_replicas(variable: DistributedVariable, name: str) -> Saveable:
    (make_saveable,) = variable._gather_saveables_for_checkpoint().values()
    saveable = make_saveable(name)
    # A variable that is synchronized on reading combines its replicas' values to be saved.
    # TensorFlow allows that only in a cross-replica context, and a `model_fn` is not in one.
    cross_replica = distribute_lib._CrossReplicaThreadMode(variable.distribute_strategy)
    distribute_lib._push_per_thread_mode(cross_replica)
    try:
        for spec in saveable.specs:
            spec._tensor = spec.tensor
    finally:
        distribute_lib._pop_per_thread_mode()
    return saveable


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
        self.directory = os.fsdecode(hook._checkpoint_dir)
        self.timer = hook._timer
        self.save = hook._save

    @property
    def save_path(self) -> str:
        """The prefix of the hook's checkpoints, without the step."""
        return os.fsdecode(self._hook._save_path)

    @property
    def saves_graph(self) -> bool:
        """Whether each checkpoint gets a `.meta` file."""
        return bool(self._hook._save_graph_def)

    @property
    def listeners(self) -> Sequence[Listener]:
        return self._hook._listeners

    def saver(self) -> object:
        """What the hook saves with. A program may have given it anything that has a `save`."""
        return self._hook._get_saver()

    def overridden_saving_method(self) -> str | None:
        """The name of a method that takes part in saves, and that the program has replaced."""
        base = tf.compat.v1.train.CheckpointSaverHook
        for name in ("_save", "after_create_session", "before_run", "after_run"):
            if getattr(getattr(self._hook, name), "__func__", None) is not getattr(base, name):
                return f"{type(self._hook).__name__}.{name}"
        return None

    def record_checkpoint(self, step: int) -> None:
        """Adds the event by which TensorBoard knows of a checkpoint."""
        entry = tf.compat.v1.SessionLog(status="CHECKPOINT", checkpoint_path=self.save_path)
        self._hook._summary_writer.add_session_log(entry, step)

    def describe(self, graph: tf.Graph, write: Callable[[str, bytes], None]) -> MetaGraphDef:
        """Writes `graph.pbtxt` and the graph's events, as the hook's `after_create_session` would.

        The hook prints the graph in Python, which takes a fifth of the time to the first step and
        12 bytes of memory for each byte of constants. This uses protobuf's native printer. It also
        builds the graph's definition once for all its uses, and returns the meta graph for more.
        """
        hook, definition = self._hook, graph.as_graph_def(add_shapes=True)
        if hook._save_graph_def:
            write(os.path.join(self.directory, "graph.pbtxt"), str(definition).encode())
        saver_def = getattr(hook._get_saver(), "saver_def", None)
        meta_graph = create_meta_graph_def(graph_def=definition, saver_def=saver_def, graph=graph)
        hook._summary_writer._write_plugin_assets(graph)
        hook._summary_writer._add_graph_def(definition)
        hook._summary_writer.add_meta_graph(meta_graph)
        return meta_graph

    @contextlib.contextmanager
    def borrowed(
        self, wrap: Callable[[Saver], object], listeners: Sequence[Listener]
    ) -> Iterator[None]:
        """Within this, the hook saves through `wrap(its saver)`, and also calls `listeners`."""
        hook = self._hook
        get_saver, own = hook._get_saver, hook._listeners
        hook._get_saver = lambda: wrap(get_saver())
        hook._listeners = [*own, *(listener for listener in listeners if listener not in own)]
        try:
            yield
        finally:
            del hook._get_saver
            hook._listeners = own
