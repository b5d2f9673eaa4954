"""Object-based checkpoints of a Keras model, and the first checkpoint, which holds its weights."""

import os
import re
import uuid
from typing import Any

import numpy as np
import tensorflow as tf

from .._tf.keras import stored
from .._tf.keras_models import object_saveables
from ..checkpoints.choice import has_checkpoint
from ..config import RunConfig
from ..core import Estimator, WarmStartSettings
from ..keras_state import across_replicas, graph_scope
from ..paths import readable
from .source import Source

v1 = tf.compat.v1
gfile = tf.io.gfile

FORMATS = ("checkpoint", "saver")
_FIRST = "keras_model.ckpt"


def object_saver(model: Any, config: RunConfig) -> tf.compat.v1.train.Saver:
    """Saves the graph's global variables under the keys that `tf.train.Checkpoint(model)` uses."""

    def build(strategy: tf.distribute.Strategy) -> tf.compat.v1.train.Saver:
        step = v1.train.get_or_create_global_step()
        return v1.train.Saver(
            object_saveables(model, {"estimator_global_step": step}, v1.global_variables()),
            sharded=True,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
        )

    return across_replicas(build)


def carry_weights(source: Source, form: str, estimator: Estimator) -> WarmStartSettings | None:
    """Saves the model's weights in `model_dir/keras`, and returns how to start from them."""
    if not source.model.built or has_checkpoint(estimator.model_dir):
        return None
    values = [np.asarray(value) for value in source.model.get_weights()]
    if not values:
        return None
    folder = os.path.join(estimator.model_dir, "keras")
    draft = f"{folder}.{uuid.uuid4().hex}"
    with tf.Graph().as_default(), graph_scope():
        v1.train.create_global_step()
        copy = source.unconnected_copy()
        weights = [stored(weight) for weight in copy.weights]
        if [tuple(weight.shape) for weight in weights] != [value.shape for value in values]:
            raise ValueError(
                f"A copy of the Keras model {source.model.name!r} has weights of the shapes "
                f"{[tuple(weight.shape) for weight in weights]}, and the model itself of "
                f"{[value.shape for value in values]}. Have get_config and build make them all."
            )
        saver = object_saver(copy, estimator.config) if form == "checkpoint" else v1.train.Saver()
        feed = {w.initializer.inputs[1]: value for w, value in zip(weights, values, strict=True)}
        gfile.makedirs(draft)
        with v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
            session.run(v1.global_variables_initializer(), feed)
            prefix = readable(os.path.join(draft, _FIRST))
            saver.save(session, prefix, write_meta_graph=False, write_state=False)
    with gfile.GFile(os.path.join(draft, "checkpoint"), "w") as state:
        state.write(f'model_checkpoint_path: "{_FIRST}"\n')
    _publish(draft, folder, replace=not estimator.config.cluster_spec)
    names = "|".join(re.escape(weight.name) for weight in weights)
    return WarmStartSettings(os.path.join(folder, _FIRST), vars_to_warm_start=[f"({names})$"])


def _publish(draft: str, folder: str, replace: bool) -> None:
    """Each task of a cluster has a model of its own. All start from the first that was saved."""
    if replace and gfile.exists(folder):
        gfile.rmtree(folder)
    try:
        gfile.rename(draft, folder)
    except tf.errors.OpError:
        gfile.rmtree(draft)
        if not gfile.exists(os.path.join(folder, f"{_FIRST}.index")):
            raise
