"""The savers of a converted model: for object-based checkpoints, and for averaged weights."""

from __future__ import annotations

import collections
import re
from typing import TYPE_CHECKING

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.keras import copies, stored
from .._tf.keras_models import object_saveables
from ..checkpoints.restore import restore
from ..config import RunConfig
from ..keras_state import across_replicas
from ..paths import as_text
from .object_graph import SavedVariables

if TYPE_CHECKING:
    import keras

FORMATS = ("checkpoint", "saver")

_STEP_ATTRIBUTE = "estimator_global_step"


def object_saver(model: keras.Model, config: RunConfig) -> v1.train.Saver:
    """Saves the graph's global variables under the keys that `tf.train.Checkpoint(model)` uses."""

    def build(strategy: tf.distribute.Strategy) -> v1.train.Saver:
        step = v1.train.get_or_create_global_step()
        return v1.train.Saver(
            object_saveables(model, {_STEP_ATTRIBUTE: step}, v1.global_variables()),
            sharded=True,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
        )

    return across_replicas(build)


def averages_saver(model: keras.Model, saver: v1.train.Saver | None) -> v1.train.Saver:
    """Restores as `saver` or the default one does, but with averages in place of the weights.

    With `use_ema=True`, Keras 3's `fit` ends by overwriting the weights with their averages.
    Training must be able to continue from any checkpoint, so here that happens on restoring.
    """
    return across_replicas(
        lambda strategy: _AveragesSaver(saver or v1.train.Saver(sharded=True), model)
    )


class _AveragesSaver(v1.train.Saver):
    def __init__(self, plain: v1.train.Saver, model: keras.Model) -> None:
        super().__init__(saver_def=plain.saver_def)
        self._plain = plain
        self._step = copies(v1.train.get_or_create_global_step())[0]
        # Keras keeps no average of a weight that is overwritten with its gradient.
        self._weights = [w for w in model.trainable_weights if not w.overwrite_with_gradient]

    def restore(self, sess: v1.Session, save_path: str) -> None:
        prefix = as_text(save_path, "save_path")
        restore(sess, self._plain, prefix)
        if sess.run(self._step) == 0:  # The averages are zeros until the first step sets them.
            return
        saved = SavedVariables(prefix)
        keys = self._keys_of_averages(saved)
        if len(keys) != len(self._weights) or not all(
            saved.has(key, weight.shape) for key, weight in zip(keys, self._weights, strict=True)
        ):
            tf.get_logger().warning(
                "The optimizer has use_ema=True, but %s has no averages of the model's trainable "
                "weights, so the plain weights are used.",
                prefix,
            )
            return
        for key, weight in zip(keys, self._weights, strict=True):
            initializers = [copy.initializer for copy in copies(stored(weight))]
            average = saved.reader.get_tensor(key)
            sess.run(initializers, {op.inputs[1]: average for op in initializers})

    def _keys_of_averages(self, saved: SavedVariables) -> list[str]:
        averages = {
            name: key
            for name, key in saved.keys_by_name.items()
            if re.search(r"_average(_\d+)?$", name)
        }
        if saved.is_object_based:  # Layers may have other names now, but the order holds.
            return [key for key in averages.values() if key.startswith("optimizer/")]
        # Keras names an average after the weight's path, and TensorFlow numbers a repeated name.
        by_last_part = {name.rpartition("/")[2]: key for name, key in averages.items()}
        seen: collections.Counter[str] = collections.Counter()
        names = []
        for weight in self._weights:
            name = f"{weight.path.replace('/', '_')}_average"
            names.append(f"{name}_{seen[name]}" if seen[name] else name)
            seen[name] += 1
        return [by_last_part[name] for name in names if name in by_last_part]
