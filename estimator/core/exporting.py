"""Builds the graphs of a SavedModel."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..checkpoints.start import Start
from ..export.saved_model import SavedModelWriter, new_version
from ..paths import PathLike
from ..paths import as_text as path_text
from ..spec import ModeKeys
from .model import Model
from .warm_start import source_checkpoint

ReceiverFn = Callable[[], Any]
Assets = Mapping[Any, PathLike] | None

# Training comes first: it has the most variables, and the first graph supplies them.
_MODES = (ModeKeys.TRAIN, ModeKeys.EVAL, ModeKeys.PREDICT)


class Exporting(Model):
    def export_saved_model(
        self,
        export_dir_base: PathLike,
        serving_input_receiver_fn: ReceiverFn,
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel into a new, timestamped folder, and returns that folder's path.

            path = model.export_saved_model("exports", serving_input_receiver_fn)
            serve = tf.saved_model.load(path).signatures["serving_default"]

        Args:
            export_dir_base: The folder that holds the exports.
            serving_input_receiver_fn: Returns a `ServingInputReceiver`.
            assets_extra: Paths inside `assets.extra`, mapped to the files to copy there.
            as_text: Whether the graph is written as text.
            checkpoint_path: The checkpoint to use instead of the newest.
            experimental_mode: The mode whose graph is exported.
        """
        receiver_fns = {experimental_mode: serving_input_receiver_fn}
        return self._export_all_saved_models(
            export_dir_base,
            receiver_fns,
            assets_extra=assets_extra,
            as_text=as_text,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=True,
        )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: PathLike,
        input_receiver_fn_map: Mapping[str, ReceiverFn],
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
    ) -> bytes:
        """`export_saved_model` with one graph for each mode in `input_receiver_fn_map`."""
        return self._export_all_saved_models(
            export_dir_base,
            input_receiver_fn_map,
            assets_extra=assets_extra,
            as_text=as_text,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=True,
        )

    def _export_all_saved_models(
        self,
        export_dir_base: PathLike,
        input_receiver_fn_map: Mapping[str, ReceiverFn],
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool = True,
    ) -> bytes:
        """Every export goes through this, and subclasses override it."""
        receiver_fns = input_receiver_fn_map
        modes = [mode for mode in _MODES if receiver_fns.get(mode)]
        if not modes:
            raise ValueError(
                f"An export needs an input receiver function for one of the modes {_MODES}. "
                f"Received: {dict(receiver_fns)}"
            )
        start = self._start_for_export(checkpoint_path)
        with new_version(path_text(export_dir_base, "export_dir_base")) as (draft, final):
            writer = SavedModelWriter(draft, self._session_config, strip_default_attrs)
            for mode in modes:
                with tf.Graph().as_default() as graph:
                    with self._building():
                        self._create_and_assert_global_step(graph)
                        receiver = receiver_fns[mode]()
                        labels = getattr(receiver, "labels", None)
                        spec = self._call_model_fn(features_of(receiver), labels, mode, self.config)
                    writer.add_graph(mode, receiver, spec, start)
                start = Start(self._model_dir, start.restored)
            writer.finish(assets_extra, as_text)
        return tf.compat.as_bytes(final)

    def _start_for_export(self, checkpoint_path: PathLike | None) -> Start:
        start = self._start_from(checkpoint_path)
        if start.has_checkpoint():
            return start
        if self._warm_start_settings:
            return self._start_from(source_checkpoint(self._warm_start_settings))
        raise ValueError(
            f"There is no checkpoint to export in {self._model_dir}. Train first, or give "
            "`checkpoint_path`."
        )


def features_of(receiver: Any) -> Any:
    if not (hasattr(receiver, "features") and hasattr(receiver, "receiver_tensors")):
        raise ValueError(
            f"An input receiver function must return a ServingInputReceiver. Received: {receiver!r}"
        )
    return receiver.features
