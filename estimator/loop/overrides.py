"""Warns about `RunConfig` settings that something else in the program makes void."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._tf.saving import retention
from ..config import RunConfig

_DEFAULTS = {
    "save_checkpoints_secs": 600,
    "keep_checkpoint_max": 5,
    "keep_checkpoint_every_n_hours": 10000,
    "checkpoint_save_graph_def": True,
}


def warn_overridden(config: RunConfig, name: str, culprit: str) -> None:
    """Warns, unless the setting is at its default and so was probably never given."""
    if (value := getattr(config, name)) not in (None, _DEFAULTS.get(name)):
        tf.get_logger().warning("RunConfig's `%s=%r` has no effect: %s.", name, value, culprit)


def warn_about_saving(config: RunConfig, saver: Any, own_hooks: Sequence[Any]) -> None:
    if own_hooks:
        for name in (
            "save_checkpoints_steps",
            "save_checkpoints_secs",
            "checkpoint_save_graph_def",
        ):
            warn_overridden(config, name, "the program's own CheckpointSaverHook decides")
    if isinstance(saver, tf.compat.v1.train.Saver):
        names = ("keep_checkpoint_max", "keep_checkpoint_every_n_hours")
        for name, actual in zip(names, retention(saver), strict=True):
            if actual != getattr(config, name):
                warn_overridden(config, name, f"the program's own Saver has {actual!r}")
