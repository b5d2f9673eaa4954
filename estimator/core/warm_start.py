"""Starting a new model from the weights of another."""

import collections
import functools
import os
from typing import TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from ..checkpoints import choice, files
from ..checkpoints.rereading import reread_on_failure
from ..paths import PathLike, as_text, readable

VocabInfo: TypeAlias = v1.train.VocabInfo

_Fields = collections.namedtuple(
    "_Fields",
    "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info var_name_to_prev_var_name",
)


class WarmStartSettings(_Fields):
    """Which variables take their initial values from a checkpoint.

        Estimator(model_fn, warm_start_from=WarmStartSettings("old_model", "encoder/.*"))

    They apply while `model_dir` has no checkpoint of its own.

    Args:
        ckpt_to_initialize_from: A checkpoint, or a folder whose newest checkpoint is used.
        vars_to_warm_start: A pattern for names of trainable variables; a list of patterns for
            names of any variables; or None, for those in `var_name_to_vocab_info` alone.
        var_name_to_vocab_info: A `VocabInfo` for each variable whose vocabulary has changed.
        var_name_to_prev_var_name: The checkpoint's name for each variable that was renamed.

    Raises:
        ValueError: If `ckpt_to_initialize_from` is empty.
    """

    def __new__(
        cls,
        ckpt_to_initialize_from: PathLike,
        vars_to_warm_start: str | list[str] | list[tf.Variable] | None = ".*",
        var_name_to_vocab_info: dict[str, VocabInfo] | None = None,
        var_name_to_prev_var_name: dict[str, str] | None = None,
    ) -> "WarmStartSettings":
        source = ckpt_to_initialize_from
        if not source:
            raise ValueError(
                f"`ckpt_to_initialize_from` must be a checkpoint or folder. Received: {source!r}"
            )
        return super().__new__(
            cls,
            os.fspath(source),
            vars_to_warm_start,
            var_name_to_vocab_info or {},
            var_name_to_prev_var_name or {},
        )


def as_settings(warm_start_from: PathLike | WarmStartSettings | None) -> WarmStartSettings | None:
    """Turns an Estimator's `warm_start_from` into settings, if it is a path."""
    if warm_start_from is None or isinstance(warm_start_from, WarmStartSettings):
        return warm_start_from
    if not isinstance(warm_start_from, (str, bytes, os.PathLike)):
        raise ValueError(
            "`warm_start_from` must be the path of a checkpoint or of a SavedModel, or a "
            f"WarmStartSettings. Received: {warm_start_from!r}"
        )
    path = as_text(warm_start_from)
    exported = os.path.join(path, "variables", "variables")
    return WarmStartSettings(exported if files.exists(exported) else path)


def source_checkpoint(settings: WarmStartSettings) -> str:
    """The checkpoint that the settings name, or the newest one in the folder that they name."""
    path = as_text(settings.ckpt_to_initialize_from)
    if storage.is_folder(path) and not files.exists(path):
        return choice.latest(path) or path
    return path


def warm_start(settings: WarmStartSettings) -> None:
    """Changes the initializers of the default graph's variables."""
    tf.get_logger().info("Warm-starting with %s", settings)
    vocabularies = {
        name: info._replace(new_vocab=as_text(info.new_vocab), old_vocab=as_text(info.old_vocab))
        for name, info in settings.var_name_to_vocab_info.items()
    }
    prefix = source_checkpoint(settings)
    change_initializers = functools.partial(
        v1.train.warm_start,
        readable(prefix),
        settings.vars_to_warm_start,
        vocabularies,
        settings.var_name_to_prev_var_name,
    )
    reread_on_failure(change_initializers, prefix)
