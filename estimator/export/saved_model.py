"""Adds graphs and assets to a SavedModel. `versions.py` decides where it goes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from .._tf import export as tf_export
from .._tf.deprecation import silence
from .._tf.saving import as_saver
from ..checkpoints.weight_source import WeightSource
from ..paths import PathLike, as_text, readable_dir
from ..spec import EstimatorSpec, ModeKeys, Nest

Assets = Mapping[Any, PathLike] | None


class InputReceiver(Protocol):
    """What an input receiver function returns, such as a `ServingInputReceiver`."""

    @property
    def features(self) -> Nest: ...

    @property
    def receiver_tensors(self) -> Nest: ...


def new_builder(directory: str) -> v1.saved_model.Builder:
    """A builder that writes into `directory`, even if its parent's name looks like a glob."""
    parent, name = os.path.split(directory)
    storage.make_folder(parent)
    return v1.saved_model.Builder(os.path.join(readable_dir(parent), name))


def add_graph(
    builder: v1.saved_model.Builder,
    mode: str,
    receiver: InputReceiver,
    spec: EstimatorSpec,
    weights: WeightSource | None,
    session_config: v1.ConfigProto,
    *,
    tags: Sequence[str] | None,
    save_variables: bool,
    strip_default_attrs: bool,
) -> None:
    """Adds the default graph to a SavedModel.

    Args:
        builder: Collects the graphs of the SavedModel.
        mode: The mode that the graph was built in.
        receiver: The inputs of the graph's signatures.
        spec: The model, which has their outputs.
        weights: What to restore into the graph. With None, nothing is restored.
        session_config: The configuration of the session that restores and saves.
        tags: The tags of the graph, or None for those of its mode.
        save_variables: Whether the restored weights are written too.
        strip_default_attrs: Whether to leave out attributes of ops that have their default values.
    """
    outputs = tf_export.export_outputs_for_mode(
        mode, spec.export_outputs, spec.predictions, spec.loss, spec.eval_metric_ops
    )
    # TensorFlow's helpers call deprecated functions, which the user can do nothing about.
    with silence():
        signatures = tf_export.build_all_signature_defs(
            receiver.receiver_tensors,
            outputs,
            getattr(receiver, "receiver_tensors_alternatives", None),
            serving_only=mode == ModeKeys.PREDICT,
        )
    main_op = spec.scaffold.local_init_op
    if main_op is None:
        main_op = v1.train.Scaffold.default_local_init_op()
    saver = as_saver(spec.scaffold.saver or v1.train.Saver(sharded=True))
    with v1.Session(config=session_config) as session:
        try:
            if weights:
                weights.restore(session, saver)
        except tf.errors.NotFoundError as error:
            raise ValueError(f"Cannot export the mode {mode!r}. {error.message}") from None
        if mode == ModeKeys.TRAIN:
            tf_export.add_train_op(builder, session.graph.as_graph_element(spec.train_op))
        meta_graph = {
            "tags": tf_export.TAGS_BY_MODE[mode] if tags is None else tags,
            "signature_def_map": signatures,
            "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            "main_op": main_op,
            "strip_default_attrs": strip_default_attrs,
            "saver": saver,
        }
        with silence():
            if save_variables:
                builder.add_meta_graph_and_variables(session, **meta_graph)
            else:
                builder.add_meta_graph(**meta_graph)


def copy_extra_assets(assets_extra: Assets, directory: str) -> None:
    """Copies files into the folder `assets.extra` of the SavedModel in `directory`."""
    for name, source in (assets_extra or {}).items():
        target = os.path.join(directory, "assets.extra", as_text(name, "assets_extra"))
        storage.make_folder(os.path.dirname(target))
        storage.copy(as_text(source, "assets_extra"), target)
