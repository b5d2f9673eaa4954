"""Warns about `RunConfig` settings that have no effect, because the program overrides them."""

from collections.abc import Sequence

import tensorflow as tf

from .._tf.saving import retention
from ..config import RunConfig

_DEFAULTS = {
    "save_checkpoints_secs": 600,
    "keep_checkpoint_max": 5,
    "keep_checkpoint_every_n_hours": 10000,
    "checkpoint_save_graph_def": True,
}


def warn_ignored(config: RunConfig, name: str, reason: str) -> None:
    """Warns, unless the setting is at its default and so was probably never given."""
    if (value := getattr(config, name)) not in (None, _DEFAULTS.get(name)):
        tf.get_logger().warning("RunConfig's `%s=%r` has no effect: %s.", name, value, reason)


def warn_about_own_savers(
    config: RunConfig,
    saver: tf.compat.v1.train.Saver | None,
    own_hooks: Sequence[tf.compat.v1.train.CheckpointSaverHook],
) -> None:
    """Warns about the settings that the program's own saver or saver hooks override."""
    if own_hooks:
        for name in (
            "save_checkpoints_steps",
            "save_checkpoints_secs",
            "checkpoint_save_graph_def",
        ):
            warn_ignored(config, name, "the program's own CheckpointSaverHook decides")
    if isinstance(saver, tf.compat.v1.train.Saver):
        names = ("keep_checkpoint_max", "keep_checkpoint_every_n_hours")
        for name, actual in zip(names, retention(saver), strict=True):
            if actual != getattr(config, name):
                warn_ignored(config, name, f"the program's own Saver has {actual!r}")
