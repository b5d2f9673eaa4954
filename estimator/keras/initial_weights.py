"""The checkpoint in `model_dir/keras`, from which a converted model starts.

As in any model folder, a checkpoint there counts only once the `checkpoint` file names it. That
file is written last, so a reader never sees part of a checkpoint, even on a store that cannot
rename a folder in one step. No checkpoint there is overwritten or deleted, because another
Estimator may be about to start from it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from .._tf.keras import stored
from .._tf.keras_models import object_saveables
from ..checkpoints import choice, durable, files, state
from ..checkpoints.rereading import reread_on_failure
from ..config import RunConfig
from ..core import WarmStartSettings
from ..keras_state import graph_scope
from .object_graph import SavedVariables
from .savers import object_saver
from .source import SourceModel

if TYPE_CHECKING:
    import keras

log = tf.get_logger()

_USUAL_NAME = "keras_model.ckpt"

# The `_fingerprint` of each checkpoint that a conversion in this process has written.
_written_here: set[tuple[str, bytes | None]] = set()


def warm_start_settings(
    source: SourceModel, checkpoint_format: str, config: RunConfig
) -> WarmStartSettings | None:
    """Chooses or saves the weights to start from. Returns None if there is no need for any."""
    if not source.model.built or choice.has_checkpoint(config.model_dir):
        return None
    values = [np.asarray(value) for value in source.model.get_weights()]
    if not values:
        return None
    folder = os.path.join(config.model_dir, "keras")
    existing = _existing_checkpoint(folder)
    # Converting a second model is no request for the weights of the first. The tasks of a cluster,
    # however, each have a model of their own and must all start from the same weights.
    may_adopt = existing and (config.cluster_spec or _fingerprint(existing) not in _written_here)

    with tf.Graph().as_default(), graph_scope():
        v1.train.create_global_step()
        copy = source.unconnected_copy()
        _check_shapes(source.model, copy, values)
        if existing and may_adopt:
            adopt = functools.partial(_adopt, existing, copy, values)
            if settings := reread_on_failure(adopt, existing):
                return settings
        saver = (
            object_saver(copy, config) if checkpoint_format == "checkpoint" else v1.train.Saver()
        )
        draft = _save_draft(folder, saver, copy, values, config)

    prefix = _publish(draft, folder, config, replacing=existing)
    # If tasks raced to write the `checkpoint` file, all read the winner when they start to train.
    start = folder if config.cluster_spec else prefix
    return WarmStartSettings(start, _patterns([_name(weight) for weight in copy.weights]))


def _name(weight: keras.Variable) -> str:
    return stored(weight).name.rpartition(":")[0]


def _patterns(names: Sequence[str]) -> list[str]:
    """A `vars_to_warm_start` for exactly these variables. A list also selects untrainable ones."""
    return [f"({'|'.join(map(re.escape, names))}):0$"]


def _check_shapes(model: keras.Model, copy: keras.Model, values: list[np.ndarray]) -> None:
    expected = [value.shape for value in values]
    actual = [tuple(weight.shape) for weight in copy.weights]
    if actual != expected:
        raise ValueError(
            f"A copy of the Keras model {model.name!r} has weights of the shapes {actual}, and the "
            f"model itself of {expected}. Have get_config and build make them all."
        )


# Starting from a checkpoint that is there already


def _existing_checkpoint(folder: str) -> str | None:
    """The checkpoint that the folder's `checkpoint` file names, unless it was never completed."""
    try:
        return choice.latest(folder)
    except tf.errors.DataLossError:
        # A copy of the folder may have stopped halfway. What a conversion wrote can be written
        # again, but the loss of a user's own checkpoint must not go unnoticed.
        names = storage.list_names(folder)
        with contextlib.suppress(state.UnreadableState):
            names += state.read_state(folder)
        if not all(map(_is_from_a_conversion, names)):
            raise
        return None


def _is_from_a_conversion(path: str) -> bool:
    return os.path.basename(path).startswith((_USUAL_NAME, files.STATE_FILE))


def _fingerprint(prefix: str) -> tuple[str, bytes | None]:
    """Identifies a checkpoint by its place and its index, which holds its tensors' checksums."""
    return os.path.realpath(prefix), storage.read(f"{prefix}.index")


def _adopt(prefix: str, copy: keras.Model, values: list[np.ndarray]) -> WarmStartSettings | None:
    """The settings that start from `prefix`, or None if it was left by another model."""
    saved = SavedVariables(prefix)
    keys = _match_weights(saved, copy)
    if keys is None:
        shapes = {_name(weight): tuple(weight.shape) for weight in copy.trainable_weights}
        problem = (
            f"The checkpoint {prefix} does not have the trainable weights of the Keras model, "
            f"which are {shapes}."
        )
        if not _is_from_a_conversion(prefix):
            raise ValueError(
                f"{problem} Save it from a model of the same structure, or remove its folder to "
                "start from the model's own weights."
            )
        log.warning("%s Starting from the model's own weights.", problem)
        return None
    own_values = dict(zip(map(_name, copy.weights), values, strict=True))
    if not all(np.array_equal(saved.reader.get_tensor(keys[n]), own_values[n]) for n in keys):
        log.warning(
            "Starting from the checkpoint %s, and not from the Keras model's present weights. "
            "To use those, remove its folder.",
            prefix,
        )
    return WarmStartSettings(prefix, _patterns(list(keys)), var_name_to_prev_var_name=keys)


def _match_weights(saved: SavedVariables, copy: keras.Model) -> dict[str, str] | None:
    """The key of each weight that the checkpoint has, or None unless it has all trainable ones.

    Weights are matched by name or, failing that, by their place in the model.
    """
    variables = [stored(weight) for weight in copy.weights]
    own_keys = {
        saveable.op.name.rpartition(":")[0]: key
        for key, saveable in object_saveables(copy, {}, variables).items()
        if isinstance(saveable.op, tf.Variable)
    }
    by_place = (
        {name: saved.key_at(model, key) for name, key in own_keys.items()}
        for model in saved.possible_models()
    )
    for candidates in (saved.keys_by_name, *by_place):
        keys = {
            _name(weight): key
            for weight in copy.weights
            if (key := candidates.get(_name(weight))) and saved.has(key, weight.shape)
        }
        if keys and all(_name(weight) in keys for weight in copy.trainable_weights):
            return keys
    return None


# Saving the model's own weights


def _save_draft(
    folder: str,
    saver: v1.train.Saver,
    copy: keras.Model,
    values: list[np.ndarray],
    config: RunConfig,
) -> str:
    """Saves `values` as the weights of `copy`, in a new folder, which it returns."""
    draft = os.path.join(folder, f"{_USUAL_NAME}.draft-{uuid.uuid4().hex}")
    storage.make_folder(draft)
    initial_values = [stored(weight).initializer.inputs[1] for weight in copy.weights]
    # This may be the process's first session, whose GPU options hold for all later ones.
    options = v1.ConfigProto(
        allow_soft_placement=True, gpu_options=config.session_config.gpu_options
    )
    with v1.Session(config=options) as session:
        feed = dict(zip(initial_values, values, strict=True))
        session.run(v1.global_variables_initializer(), feed)
        durable.write_durably(saver, session, os.path.join(draft, _USUAL_NAME))
    return draft


def _publish(draft: str, folder: str, config: RunConfig, *, replacing: str | None) -> str:
    """Moves a draft's files into `folder` one by one, and returns the checkpoint's prefix."""
    # Only one task of a cluster may use the usual name, or their files could be mixed.
    is_taken = any(name.startswith(f"{_USUAL_NAME}.data") for name in storage.list_names(folder))
    name = _USUAL_NAME if config.is_chief and not is_taken else f"{_USUAL_NAME}_{uuid.uuid4().hex}"
    prefix = os.path.join(folder, name)
    for path in sorted(files.parts(os.path.join(draft, _USUAL_NAME))):  # The index sorts last.
        storage.rename(path, prefix + os.path.basename(path).removeprefix(_USUAL_NAME))
    storage.remove_folder(draft)
    _written_here.add(_fingerprint(prefix))
    # Another task may have published its checkpoint meanwhile, and then that one stays.
    if _existing_checkpoint(folder) in (None, replacing):
        state.write_state(folder, [prefix])
    return prefix
