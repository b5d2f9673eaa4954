"""Chooses the checkpoint to use: the one asked for by name, or else the newest sound one."""

import os
from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from . import files, health

T = TypeVar("T")

log = tf.get_logger()


def candidates(directory: str) -> tuple[list[str], str | None]:
    """Returns the checkpoints to try, best first, and the `checkpoint` file's fault if it has one.

    That file is authoritative: nothing later than the checkpoint it names is ever a candidate.
    Each candidate is earlier than the one before, which leaves out a run that was rolled back.
    """
    try:
        listed = files.read_state(directory)
    except files.UnreadableState as fault:
        return files.on_disk(directory)[::-1], str(fault)
    if not listed:
        return [], None
    current = listed[-1]
    series = current.rpartition("-")[0]
    unlisted = [p for p in files.on_disk(directory) if p.rpartition("-")[0] == series]
    chain = [current]
    for prefix in reversed([*unlisted, *listed[:-1]]):
        if files.step_of(prefix) < files.step_of(chain[-1]):
            chain.append(prefix)
    return chain, None


def has_checkpoint(directory: str) -> bool:
    """Whether a run has committed anything in `directory`, sound or not."""
    return any(candidates(directory))


def use(directory: str, action: Callable[[str], T], named: str | None = None) -> T | None:
    """Returns `action(prefix)` for the chosen checkpoint, or None when there never was one.

    The action is the check: all of a checkpoint is read a second time only after the action has
    failed, to tell damage, which leads to an older checkpoint, from any other error, which is
    raised. A checkpoint that is `named` has no substitute.
    """
    if named and not (files.exists(named) or health.is_single_file(named)):
        raise ValueError(
            f"There is no checkpoint at {named!r}. Expected a prefix such as "
            f"{os.path.join(directory, 'model.ckpt-100')!r}, with no file extension; "
            "`latest_checkpoint()` returns one."
        )
    prefixes, state_fault = ([named], None) if named else candidates(directory)
    faults = [state_fault] if state_fault else []
    for prefix in prefixes:
        if not (fault := health.glance(prefix)):
            try:
                result = action(prefix)
            except (tf.errors.OpError, ValueError, RuntimeError):
                if not (fault := health.verify(prefix)):
                    raise
            else:
                if faults:
                    log.warning("Using %s, the newest sound checkpoint: %s.", prefix, _join(faults))
                return result
        if not named and candidates(directory)[0][:1] != prefixes[:1]:
            return use(directory, action)  # A trainer has moved on, and deleted this one.
        faults.append(f"{prefix} is damaged, as {fault}")
    if not faults:
        return None
    remedy = (
        "Name another checkpoint, or none to get the newest sound one."
        if named
        else "Restore the files from a backup, or use an empty folder to start afresh."
    )
    raise tf.errors.DataLossError(
        None, None, f"Found no sound checkpoint to use in {directory}: {_join(faults)}. {remedy}"
    )


def latest(directory: str, *, thorough: bool = False) -> str | None:
    """The newest checkpoint that looks sound, or with `thorough`, that reads back whole."""

    def accept(prefix: str) -> str:
        if thorough and (fault := health.verify(prefix)):
            raise ValueError(fault)
        return prefix

    return use(directory, accept)


def saved_step(directory: str, *, thorough: bool = False) -> int:
    """The global step of the newest sound checkpoint, or 0 when there is none."""

    def read(prefix: str) -> int:
        reader, key = health.open_reader(prefix), tf.compat.v1.GraphKeys.GLOBAL_STEP
        return int(reader.get_tensor(key)) if reader.has_tensor(key) else 0

    if thorough and (prefix := latest(directory, thorough=True)):
        return read(prefix)
    return use(directory, read) or 0


def _join(faults: list[str]) -> str:
    return "; ".join(faults)
