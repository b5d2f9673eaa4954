"""Chooses the checkpoint to use: the one asked for by name, or else the newest sound one."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

import tensorflow as tf

from .. import storage
from . import files, health, index
from .restore import is_mismatch
from .state import UnreadableState, read_state

T = TypeVar("T")

log = tf.get_logger()

_GLOBAL_STEP = tf.compat.v1.GraphKeys.GLOBAL_STEP
# How often an action is tried on a checkpoint that proves to be sound.
_ATTEMPTS = 4


class _Damaged(Exception):
    """A check has found damage. The message is the check's phrase."""


def candidates(directory: str) -> tuple[list[str], str | None]:
    """Returns the checkpoints to try, best first, and what is wrong with the `checkpoint` file."""
    prefixes, state_damage = _lazy_candidates(directory)
    return list(prefixes), state_damage


def current(directory: str) -> str | None:
    """The checkpoint that would be tried first, unchecked. This usually takes one request."""
    return next(_lazy_candidates(directory)[0], None)


def has_checkpoint(directory: str) -> bool:
    """Whether a run has committed anything in `directory`, sound or not."""
    try:
        return bool(read_state(directory))
    except UnreadableState:
        return True


def use(directory: str, action: Callable[[str], T], named: str | None = None) -> T | None:
    """Calls `action` with the newest checkpoint, and with older ones if that proves damaged.

    TensorFlow compares checksums as it reads, so an action that succeeds has verified what it read.
    All of a checkpoint is read a second time only after the action has failed, to find out whether
    damage was the cause.

    Args:
        directory: The model's folder.
        action: Takes the prefix of a checkpoint and reads it. It must be safe to repeat.
        named: The only checkpoint to try, instead of those in `directory`.

    Returns:
        What `action` returns, or None if no checkpoint was ever committed.

    Raises:
        ValueError: If there is no checkpoint at `named`.
        tf.errors.DataLossError: If every checkpoint is damaged.
    """
    if named:
        return _use_named(directory, action, named)
    prefixes, state_damage = _lazy_candidates(directory)
    findings = [state_damage] if state_damage else []
    newest = None
    for prefix in prefixes:
        newest = newest or prefix
        try:
            result = _apply(action, prefix)
        except _Damaged as damage:
            if current(directory) != newest:
                # A trainer has committed a newer checkpoint since, and may have deleted this one.
                return use(directory, action)
            findings.append(f"{prefix} is damaged, as {damage}")
        else:
            if findings:
                log.warning(
                    "Using %s, the newest sound checkpoint: %s.", prefix, "; ".join(findings)
                )
            return result
    if findings:
        remedy = "Restore the files from a backup, or use an empty folder to start afresh."
        raise _nothing_sound(directory, findings, remedy)
    return None


def latest(directory: str, *, thorough: bool = False) -> str | None:
    """The newest checkpoint that passes the quick check or, with `thorough`, reads back whole."""

    def accept(prefix: str) -> str:
        if thorough and (damage := health.verify(prefix)):
            raise _Damaged(damage)
        return prefix

    return use(directory, accept)


def saved_step(directory: str, *, thorough: bool = False) -> int:
    """The global step of the checkpoint that `latest` finds, or 0 if there is none.

    Even with `thorough`, weights are read only if their file has changed since it was saved.
    """

    def read(prefix: str) -> int:
        suspect = thorough and health.was_modified_after_saving(prefix)
        if suspect and (damage := health.verify(prefix)):
            raise _Damaged(damage)
        return _read_global_step(prefix)

    return use(directory, read) or 0


def _lazy_candidates(directory: str) -> tuple[Iterator[str], str | None]:
    try:
        return _newest_first(directory, read_state(directory)), None
    except UnreadableState as error:
        return reversed(files.on_disk(directory)), str(error)


def _newest_first(directory: str, listed: list[str]) -> Iterator[str]:
    """Yields the current checkpoint, and then earlier ones. Only for those is the folder listed.

    Each is from an earlier step than the one before it. A user who has edited the `checkpoint` file
    to roll back therefore never gets a checkpoint of the abandoned run.
    """
    if not listed:
        return
    *older, last_yielded = listed
    yield last_yielded
    series = _series_of(last_yielded)
    same_series = [prefix for prefix in files.on_disk(directory) if _series_of(prefix) == series]
    for prefix in reversed([*same_series, *older]):
        if files.step_of(prefix) < files.step_of(last_yielded):
            yield prefix
            last_yielded = prefix


def _series_of(prefix: str) -> str:
    """A checkpoint's name without its folder and its step, such as "model.ckpt"."""
    return os.path.basename(prefix).rpartition("-")[0]


def _use_named(directory: str, action: Callable[[str], T], prefix: str) -> T:
    try:
        return _apply(action, prefix)
    except _Damaged as damage:
        finding = f"{prefix} is damaged, as {damage}"
    if not files.exists(prefix):
        raise ValueError(
            f"There is no checkpoint at {prefix!r}. Expected a prefix such as "
            f"{os.path.join(directory, 'model.ckpt-100')!r}, with no file extension; "
            "`latest_checkpoint()` returns one."
        )
    remedy = "Name another checkpoint, or none to get the newest sound one."
    raise _nothing_sound(directory, [finding], remedy)


def _apply(action: Callable[[str], T], prefix: str) -> T:
    """Returns `action(prefix)`, or raises `_Damaged`.

    The type of an error proves nothing: TensorFlow reports some failed requests as a missing
    file, a missing variable or lost data. So the checkpoint is verified, and if it is sound, the
    action is tried again.
    """
    failures = 0
    while True:
        if damage := health.quick_check(prefix):
            raise _Damaged(damage)
        try:
            return storage.retry(lambda: action(prefix), prefix)
        except (tf.errors.OpError, ValueError, RuntimeError) as error:
            failures += 1
            if failures == _ATTEMPTS or _is_conclusive(error):
                raise
            if failures == 1 and (damage := health.verify(prefix)):
                raise _Damaged(damage) from error


def _is_conclusive(error: Exception) -> bool:
    """Whether an error's cause is known, and is neither damage nor a passing failure."""
    is_outage = isinstance(error, storage.StorageOutageError)
    return is_outage or storage.is_lost_task(error) or is_mismatch(error)


def _read_global_step(prefix: str) -> int:
    # Reading one number from a remote data file fetches many megabytes of weights with it. The
    # index has the number's checksum, which is enough to confirm the step in the name.
    contents, step = files.read_index(prefix), files.step_of(prefix)
    entry = contents.tensors.get(_GLOBAL_STEP) if contents else None
    if entry and 0 <= step < 2**63 and entry.crc32c == index.checksum(step.to_bytes(8, "little")):
        return step
    if contents and not entry:
        return 0
    reader = health.open_reader(prefix)
    return int(reader.get_tensor(_GLOBAL_STEP)) if reader.has_tensor(_GLOBAL_STEP) else 0


def _nothing_sound(directory: str, findings: list[str], remedy: str) -> tf.errors.DataLossError:
    message = f"Found no sound checkpoint to use in {directory}: {'; '.join(findings)}. {remedy}"
    return tf.errors.DataLossError(None, None, message)
