"""Writes a SavedModel that appears whole or not at all."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf import export as tf_export
from .._tf.saving import as_saver
from ..checkpoints import files
from ..checkpoints.start import Start
from ..paths import PathLike, as_text, readable_dir
from ..spec import EstimatorSpec, ModeKeys

gfile = tf.io.gfile

_A_DAY = 24 * 3600


class SavedModelWriter:
    """Collects one graph for each mode in a draft folder, and then publishes it."""

    def __init__(
        self, draft: str, session_config: v1.ConfigProto, strip_default_attrs: bool
    ) -> None:
        base, name = os.path.split(draft)
        gfile.makedirs(base or ".")
        self._builder = v1.saved_model.Builder(os.path.join(readable_dir(base), name))
        self._draft = draft
        self._session_config = session_config
        self._strip_default_attrs = strip_default_attrs
        self._has_variables = False

    def add_graph(self, mode: str, receiver: Any, spec: EstimatorSpec, start: Start) -> None:
        """Adds the default graph. The first one added supplies the variables of all."""
        outputs = tf_export.export_outputs_for_mode(
            mode, spec.export_outputs, spec.predictions, spec.loss, spec.eval_metric_ops
        )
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
        with v1.Session(config=self._session_config) as session:
            try:
                start.load(session, saver)
            except tf.errors.NotFoundError as error:
                raise ValueError(f"Cannot export the mode {mode!r}. {error.message}") from None
            if mode == ModeKeys.TRAIN:
                tf_export.add_train_op(self._builder, session.graph.as_graph_element(spec.train_op))
            graph = {
                "tags": tf_export.TAGS_BY_MODE[mode],
                "signature_def_map": signatures,
                "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
                "main_op": main_op,
                "strip_default_attrs": self._strip_default_attrs,
                "saver": saver,
            }
            if self._has_variables:
                self._builder.add_meta_graph(**graph)
            else:
                self._builder.add_meta_graph_and_variables(session, **graph)
        self._has_variables = True

    def finish(self, assets_extra: Mapping[Any, PathLike] | None, as_text_proto: bool) -> None:
        self._builder.save(as_text_proto)
        for name, source in (assets_extra or {}).items():
            target = os.path.join(self._draft, "assets.extra", as_text(name, "assets_extra"))
            gfile.makedirs(os.path.dirname(target))
            gfile.copy(as_text(source, "assets_extra"), target)


@contextlib.contextmanager
def new_version(base: str) -> Iterator[tuple[str, str]]:
    """Yields a draft folder and its final name, which it gets if the block ends well.

    A version is the time in seconds, raised if need be above those of the exports just made.
    """
    now = int(time.time())
    for name in files.names_in(base):
        if re.fullmatch(r"temp-\d{10}", name) and int(name[-10:]) < now - _A_DAY:
            gfile.rmtree(os.path.join(base, name))  # An export that was killed left it.
    names = (name.removeprefix("temp-") for name in files.names_in(base))
    recent = [int(name) + 1 for name in names if name.isdecimal() and int(name) < now + _A_DAY]
    version = max([now, *recent])
    draft, final = os.path.join(base, f"temp-{version}"), os.path.join(base, str(version))
    try:
        yield draft, final
        files.sync(
            os.path.join(top, name) for top, _, leaves in gfile.walk(draft) for name in leaves
        )
        gfile.rename(draft, final)
    finally:
        if gfile.exists(draft):
            gfile.rmtree(draft)
