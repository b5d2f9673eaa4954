"""Saves a checkpoint so that a failure at any moment leaves the last good one intact.

The order is: note which checkpoints are in flux, write the new one, commit it by replacing the
`checkpoint` file, delete the old one, remove the note. Whoever finds the note deletes the
checkpoints in it that the `checkpoint` file does not list.
"""

import contextlib
import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import prefix_for, saved_at
from ..paths import readable
from . import files

gfile = tf.io.gfile

# Asynchronous workers write under this name, at any moment, so their drafts may be in use.
WORKER_PREFIX = "worker"

_NOTE_FILE = "checkpoint.pending"
_DRAFT = re.compile(
    r".*\.(index|data-\d+-of-\d+)\.tempstate\d+"
    r"|(checkpoint(\.pending)?|graph\.pbtxt|.*\.meta)\.tmp[0-9a-f]{32}"
)
_SHARD_FOLDER = re.compile(r".*-\d+_temp(_[0-9a-f]{32})?")
_SHARD = re.compile(r"part-\d+-of-\d+\..*")


def clear_leftovers(directory: str, stems: str | tuple[str, ...] = "") -> None:
    """Deletes what an interrupted save left behind. Only the task that saves may call this.

    `stems` limits it to some names, for while others may be writing in the folder.
    """
    workers = f"{WORKER_PREFIX}.input-"
    remove_drafts(directory, lambda name: name.startswith(stems) and not name.startswith(workers))
    with contextlib.suppress(files.UnreadableState):  # Then any of them may be needed.
        _settle(directory)


def remove_drafts(directory: str, is_mine: Callable[[str], bool]) -> None:
    for name in filter(is_mine, files.names_in(directory)):
        path = os.path.join(directory, name)
        if _DRAFT.fullmatch(name):
            gfile.remove(path)
        elif _SHARD_FOLDER.fullmatch(name) and gfile.isdir(path):
            inside = files.names_in(path)
            if all(map(_SHARD.fullmatch, inside)) and (inside or ".ckpt-" in name):
                gfile.rmtree(path)


def _settle(directory: str) -> None:
    note = os.path.join(directory, _NOTE_FILE)
    if gfile.exists(note):
        listed = {os.path.basename(prefix) for prefix in files.read_state(directory)}
        with gfile.GFile(note) as file:
            in_flux = set(file.read().splitlines())
        for name in in_flux - listed:
            prefix = os.path.join(directory, name)
            if listed or not files.exists(prefix):  # With no list, it may be the only good one.
                files.remove(prefix)
        gfile.remove(note)


def adopt(saver: v1.train.Saver, directory: str, restored: str) -> None:
    """Has `saver` go on rotating the checkpoints of the run that is being resumed."""
    try:
        listed = files.read_state(directory)
    except files.UnreadableState:
        listed = []
    passed_over = listed[-1:] != [restored]
    kept = [
        (prefix, gfile.stat(f"{prefix}.index").mtime_nsec / 1e9)
        for prefix in listed
        if files.exists(prefix)
        and not (passed_over and files.step_of(prefix) > files.step_of(restored))
    ]
    saver.set_last_checkpoints_with_time(kept)


class SafeSaver:
    """Stands in for a `Saver` inside a saver hook, and keeps to that saver's limits.

    Attributes:
        current: The checkpoint that the session was restored from, or last saved to. It is never
            written again, since that would put the one good copy at risk.
        companions: Functions `(session, prefix)` that write more files before the commit.
        spoiled: Whether the session's weights have gone bad since the last save. If so, the last
            checkpoint leaves the rotation and stays for good.
    """

    def __init__(
        self,
        saver: v1.train.Saver,
        companions: Sequence[Callable[[v1.Session, str], None]],
        spoiled: Callable[[v1.Session], bool],
    ) -> None:
        self.saver = saver
        self.companions = companions
        self.spoiled = spoiled
        self.current: str | None = None
        self._period_start = time.time()
        self._meta_graph = (-1, b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.saver, name)

    def save(
        self,
        sess: v1.Session,
        save_path: str,
        global_step: Any = None,
        *args: Any,
        write_meta_graph: bool = True,
        **kwargs: Any,
    ) -> str | None:
        plain = type(self.saver).save is v1.train.Saver.save and self.saver_def.version == 2
        if args or kwargs or not plain or not isinstance(global_step, tf.compat.integral_types):
            # The caller, or a subclass of Saver, decides what is written where.
            if not write_meta_graph:
                kwargs["write_meta_graph"] = False
            written = self.saver.save(sess, readable(save_path), global_step, *args, **kwargs)
            for write in self.companions if written else ():
                write(sess, written)
            return written

        directory = os.path.dirname(save_path)
        prefix = prefix_for(self.saver, os.fspath(save_path), global_step)
        history = self._history(prefix)
        if self.current and files.same(self.current, prefix):
            self._commit(directory, history)
            return prefix
        if self.spoiled(sess):
            del history[-2:-1]
        doomed = self._retire(history)
        in_flux = "\n".join(map(os.path.basename, (prefix, *doomed)))
        files.write_whole(os.path.join(directory, _NOTE_FILE), in_flux.encode(), durable=False)
        try:
            self._write(sess, prefix, write_meta_graph)
            self._commit(directory, history)
        finally:
            clear_leftovers(directory, (os.path.basename(prefix), "checkpoint"))
        self.current = prefix
        return prefix

    def _history(self, newest: str) -> list[tuple[str, float]]:
        """The rotation in the folder of `newest` once that has joined it, oldest first."""
        here = (entry for entry in saved_at(self.saver) if _is_in(entry, os.path.dirname(newest)))
        return [*(e for e in here if not files.same(e[0], newest)), (newest, time.time())]

    def _retire(self, history: list[tuple[str, float]]) -> list[str]:
        """Takes the oldest checkpoint out of a full `history`, and returns it if it is to go."""
        limits = self.saver.saver_def
        if not limits.max_to_keep or len(history) <= limits.max_to_keep:
            return []
        oldest, written_at = history.pop(0)
        period = limits.keep_checkpoint_every_n_hours * 3600
        if written_at > self._period_start + period:
            self._period_start += period
            return []
        return [oldest]

    def _write(self, session: v1.Session, prefix: str, with_graph: bool) -> None:
        self.saver.save(session, readable(prefix), write_meta_graph=False, write_state=False)
        for write in self.companions:
            write(session, prefix)
        files.sync(files.parts(prefix))
        if with_graph:
            if self._meta_graph[0] != session.graph.version:
                with session.graph.as_default():
                    content = self.saver.export_meta_graph().SerializeToString()
                self._meta_graph = (session.graph.version, content)
            files.write_whole(f"{prefix}.meta", self._meta_graph[1], durable=False)

    def _commit(self, directory: str, history: list[tuple[str, float]]) -> None:
        files.write_state(directory, [prefix for prefix, _ in history])
        if self.saver.saver_def.max_to_keep:  # Otherwise none is listed for later deletion.
            elsewhere = [e for e in saved_at(self.saver) if not _is_in(e, directory)]
            self.saver.set_last_checkpoints_with_time([*elsewhere, *history])


def _is_in(entry: tuple[str, float], directory: str) -> bool:
    return files.same(os.path.dirname(entry[0]), directory)
