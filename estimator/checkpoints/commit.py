"""Saves a checkpoint so that a failure at any moment leaves the last good one intact.

A save has five steps:

1. Name the new checkpoint, and the old one that it displaces, in `checkpoint.pending`.
2. Write the new checkpoint.
3. Commit it, by replacing the `checkpoint` file.
4. Delete the old checkpoint.
5. Delete `checkpoint.pending`.

If a save stops in between, `leftovers.py` deletes whichever of the two is not committed.

A background save takes step 1 and copies the state on the training thread, and the rest on another.
"""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from .._tf.saving import is_inherited, prefix_for, saved_at
from ..paths import readable, same_place
from . import files, leftovers, state
from .durable import write_durably
from .snapshot import Snapshot, why_not_copyable

log = tf.get_logger()

# Asynchronous workers take no part in checkpoints, and save their input positions under this name.
WORKER_PREFIX = "worker"

# Checkpoints with the times at which they were saved, oldest first, as a `Saver` keeps them.
History = list[tuple[str, float]]
# Writes files from a session, under a prefix.
Writer = Callable[[v1.Session, str], None]


def adopt(saver: v1.train.Saver, directory: str, restored: str) -> None:
    """Has `saver` count the checkpoints of the run being resumed among those that it keeps."""
    try:
        listed = state.read_state(directory)
    except state.UnreadableState:
        listed = []
    if listed[-1:] != [restored]:
        # The later ones are damaged. They leave the list, so that they are never deleted.
        listed = [prefix for prefix in listed if files.step_of(prefix) <= files.step_of(restored)]
    if not is_inherited(saver, "recover_last_checkpoints"):
        # This is a subclass or a stand-in, which may keep no history at all.
        if hasattr(saver, "recover_last_checkpoints"):
            saver.recover_last_checkpoints(listed)
        return
    # `recover_last_checkpoints` would list the folder once for each checkpoint.
    indexes = ((prefix, storage.stat(f"{prefix}.index")) for prefix in listed)
    history = [(prefix, index.mtime_nsec / 1e9) for prefix, index in indexes if index]
    saver.set_last_checkpoints_with_time(history)


class SafeSaver:
    """Stands in for a `Saver` inside a saver hook. It keeps as many checkpoints as that would.

    Args:
        saver: The saver whose variables and limits apply.
        side_savers: Savers of more files for each checkpoint, by the suffix of their prefix.
        extra_writers: Functions `(session, prefix)` that add files to a checkpoint before it is
            committed.
        weights_went_bad: Returns whether the session's weights have gained a NaN or an infinity
            since the last save. If so, the last checkpoint is never deleted.

    Attributes:
        current: The checkpoint that the session was restored from, or last saved to. It is never
            written again, since that would put the one good copy at risk.
    """

    def __init__(
        self,
        saver: v1.train.Saver,
        side_savers: Mapping[str, v1.train.Saver],
        extra_writers: Sequence[Writer],
        weights_went_bad: Callable[[v1.Session], bool],
    ) -> None:
        self.current: str | None = None
        self._saver = saver
        self._side_savers = side_savers
        self._snapshots: dict[str, Snapshot] = {}
        self._extra_writers = extra_writers
        self._weights_went_bad = weights_went_bad
        self._cleared_save_paths: set[str] = set()
        self._keep_period_start = time.time()
        self._meta_graph = b""
        self._meta_graph_version: int | None = None
        self._listed_parts: dict[str, list[str]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._saver, name)

    def save(
        self,
        sess: v1.Session,
        save_path: str,
        global_step: int | tf.Tensor | None = None,
        *args: Any,
        write_meta_graph: bool = True,
        **kwargs: Any,
    ) -> str | None:
        """Takes the arguments of `Saver.save`, and returns the prefix of the checkpoint."""
        save_path = os.fsdecode(save_path)
        is_standard = not (args or kwargs or self._why_it_saves_by_itself())
        if not (is_standard and isinstance(global_step, (int, np.integer))):
            if not write_meta_graph:
                kwargs["write_meta_graph"] = False
            return self._delegate(sess, save_path, global_step, *args, **kwargs)
        step = int(global_step)
        self.begin_save(sess, save_path, step, with_graph=write_meta_graph, from_copy=False)()
        return prefix_for(self._saver, save_path, step)

    def reuse_meta_graph(self, meta_graph: v1.MetaGraphDef, graph: tf.Graph) -> None:
        """Takes the meta graph of `graph` as it now is, which spares the first save an export."""
        if is_inherited(self._saver, "export_meta_graph"):
            self._meta_graph = meta_graph.SerializeToString()
            self._meta_graph_version = graph.version

    def why_saves_must_block(self, graph: tf.Graph) -> str | None:
        """The reason that `begin_save` cannot be used with a copy, if there is one."""
        return self._why_it_saves_by_itself() or why_not_copyable(self._saver, graph)

    def begin_save(
        self, session: v1.Session, save_path: str, step: int, *, with_graph: bool, from_copy: bool
    ) -> Callable[[], None]:
        """Begins a save, and returns a function that writes and commits it.

        Args:
            session: It has the values to save.
            save_path: The prefix of the checkpoint, without the step.
            step: The global step.
            with_graph: Whether to write a `.meta` file.
            from_copy: Whether to copy the values now. The function may then be called on another
                thread while training goes on, but it must return before the next save begins.
        """
        self._clear_leftovers_once(save_path)
        prefix = prefix_for(self._saver, save_path, step)
        directory = os.path.dirname(prefix)
        history, elsewhere = self._history_with(prefix)
        if self.current and same_place(self.current, prefix):
            return functools.partial(self._commit, history, elsewhere)

        with self._cleaning_up_on_failure(save_path):
            if self._weights_went_bad(session):
                del history[-2:-1]  # What the history does not list is never deleted.
            displaced = self._displace_oldest(history)
            leftovers.mark_pending(directory, [prefix, *displaced])
            self._listed_parts.pop(prefix, None)  # After a rollback, a name is written again.
            meta_graph = self._meta_graph_of(session.graph) if with_graph else None
            writers = self._copy_tensors(session) if from_copy else self._direct_writers()
            for write in self._extra_writers:
                write(session, prefix)

        def finish() -> None:
            with self._cleaning_up_on_failure(save_path):
                for suffix, write in writers.items():
                    write(session, prefix + suffix)
                if meta_graph is not None:
                    storage.write_atomically(f"{prefix}.meta", meta_graph, durable=False)
                self._commit(history, elsewhere)
                self.current = prefix
                for old in displaced:
                    self._remove(old, newest=prefix)
                leftovers.unmark_pending(directory)

        return finish

    def _why_it_saves_by_itself(self) -> str | None:
        if not is_inherited(self._saver, "save"):
            return f"the program's saver, a {type(self._saver).__name__}, has its own `save`"
        if not self._saver.saver_def:
            return "the program's Saver has no variables"
        if self._saver.saver_def.version != v1.train.SaverDef.V2:
            return "the program's Saver writes the V1 format"
        return None

    @contextlib.contextmanager
    def _cleaning_up_on_failure(self, save_path: str) -> Iterator[None]:
        try:
            yield
        except storage.StorageOutageError:
            raise  # Cleaning up would only wait out the same outage. The next run does it.
        except BaseException:
            with contextlib.suppress(tf.errors.OpError):  # The first error is the one to report.
                leftovers.clear_leftovers(save_path, self.current)
            raise

    def _delegate(
        self, session: v1.Session, save_path: str, *args: Any, **kwargs: Any
    ) -> str | None:
        """Lets the saver write, list and delete by itself, as the caller or its class demands."""
        self._clear_leftovers_once(save_path)
        prefix = storage.retry(
            lambda: self._saver.save(session, readable(save_path), *args, **kwargs), save_path
        )
        if prefix:
            for suffix, saver in self._side_savers.items():
                write_durably(saver, session, prefix + suffix)
            for write in self._extra_writers:
                write(session, prefix)
        return prefix

    def _clear_leftovers_once(self, save_path: str) -> None:
        if save_path not in self._cleared_save_paths:
            self._cleared_save_paths.add(save_path)
            leftovers.clear_leftovers(save_path, self.current)

    def _history_with(self, newest: str) -> tuple[History, History]:
        """Returns the saver's checkpoints in the folder of `newest`, with that one, and the rest.

        The rest are those that another hook has saved in another folder, with the same saver.
        """
        directory, newest_name = os.path.split(newest)
        is_here = functools.cache(lambda folder: same_place(folder, directory))
        here, elsewhere = [], []
        for entry in saved_at(self._saver):
            folder, name = state.split(entry[0])
            if not is_here(folder):
                elsewhere.append(entry)
            elif name != newest_name:
                here.append(entry)
        return [*here, (newest, time.time())], elsewhere

    def _displace_oldest(self, history: History) -> list[str]:
        """Takes the oldest checkpoint out of a full `history`, and returns it unless it stays."""
        limits = self._saver.saver_def
        if not limits.max_to_keep or len(history) <= limits.max_to_keep:
            return []
        oldest, written_at = history.pop(0)
        period_secs = limits.keep_checkpoint_every_n_hours * 3600
        if written_at > self._keep_period_start + period_secs:
            self._keep_period_start += period_secs
            return []
        return [oldest]

    def _meta_graph_of(self, graph: tf.Graph) -> bytes:
        if self._meta_graph_version != graph.version:
            with graph.as_default():
                self._meta_graph = self._saver.export_meta_graph().SerializeToString()
            self._meta_graph_version = graph.version
        return self._meta_graph

    def _savers(self) -> dict[str, v1.train.Saver]:
        return {"": self._saver, **self._side_savers}

    def _direct_writers(self) -> dict[str, Writer]:
        """A writer of the session's values for each suffix of a checkpoint's prefix."""
        savers = self._savers().items()
        return {suffix: functools.partial(write_durably, saver) for suffix, saver in savers}

    def _copy_tensors(self, session: v1.Session) -> dict[str, Writer]:
        """Copies the session's values, and returns a writer of the copy for each suffix."""
        graph = session.graph
        if not self._snapshots:
            meta_graph_is_current = self._meta_graph_version == graph.version
            self._snapshots = {key: Snapshot(saver, graph) for key, saver in self._savers().items()}
            if meta_graph_is_current:  # The new ops are no reason to export the graph again.
                self._meta_graph_version = graph.version
        for snapshot in self._snapshots.values():
            snapshot.take(session)
        return {suffix: snapshot.write for suffix, snapshot in self._snapshots.items()}

    def _commit(self, history: History, elsewhere: History) -> None:
        directory = os.path.dirname(history[-1][0])
        state.write_state(directory, [prefix for prefix, _ in history])
        # A saver that keeps every checkpoint has no history, and lists only the newest.
        if self._saver.saver_def.max_to_keep:
            self._saver.set_last_checkpoints_with_time([*elsewhere, *history])

    def _remove(self, prefix: str, newest: str) -> None:
        """Deletes a displaced checkpoint.

        One listing of the folder serves for all the checkpoints that are in it. A run that keeps
        many of them has a long listing, but needs one that much less often.
        """
        if prefix not in self._listed_parts:
            self._listed_parts = files.parts_by_prefix(os.path.dirname(prefix))
            # Other workers may still be adding their input positions to the newest checkpoint.
            self._listed_parts.pop(newest, None)
        try:
            files.remove_parts(self._listed_parts.pop(prefix, []) or files.parts(prefix))
        except tf.errors.PermissionDeniedError as error:
            log.warning("Keeping %s, which cannot be deleted: %s", prefix, error.message)
