"""Exporters: what `train_and_evaluate` writes for serving after an evaluation."""

import os
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import tensorflow as tf

from .. import paths, storage
from ..calling import fn_args
from ..core import EstimatorV1
from ..core.exporting import Assets, ReceiverFn
from ..export import versions
from ..loop.events import read_evaluations
from ..paths import PathLike
from . import best_results
from .best_results import EvalResult

_DEFAULT_EVENT_FILES = "eval/*.tfevents.*"


class Exporter:
    """The base class of exporters, which `train_and_evaluate` calls after each evaluation.

    A subclass defines `name` and `export`:

        class LossPrinter(tf.estimator.Exporter):
            name = "printer"

            def export(self, estimator, export_path, checkpoint_path, eval_result,
                       is_the_final_export):
                print(checkpoint_path, eval_result["loss"])
    """

    @property
    def name(self) -> str:
        """The name of the folder under `model_dir/export` that this exporter writes in."""
        raise NotImplementedError(f"{type(self).__name__} must define `name`.")

    def export(
        self,
        estimator: EstimatorV1,
        export_path: PathLike,
        checkpoint_path: PathLike | None,
        eval_result: EvalResult,
        is_the_final_export: bool,
    ) -> PathLike | None:
        """Exports a checkpoint that has just been evaluated, or decides not to.

        Args:
            estimator: The Estimator that was evaluated.
            export_path: The folder to write in.
            checkpoint_path: The checkpoint that was evaluated.
            eval_result: What `Estimator.evaluate` returned for it.
            is_the_final_export: Whether training is over.

        Returns:
            The path of the export, or None if none was made.

        Raises:
            NotImplementedError: Unless a subclass defines this method.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `export`.")


class _SavedModelExporter(Exporter):
    """Exports every evaluated checkpoint as a SavedModel. `FinalExporter` has the arguments."""

    _exports_to_keep: int | None = None

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: ReceiverFn | None,
        assets_extra: Assets = None,
        as_text: bool = False,
    ) -> None:
        self._name = name
        # BestExporter's default is None, which `export_saved_model` refuses when the time comes.
        self._serving_input_receiver_fn = cast(ReceiverFn, serving_input_receiver_fn)
        self._assets_extra = assets_extra
        self._as_text = as_text

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An exporter that 2.15 pickled holds the constructor's arguments in an inner exporter.
        if inner := state.get("_saved_model_exporter"):
            vars(self).update(vars(inner))
        vars(self).update(state)

    @property
    def name(self) -> str:
        """The name of the folder under `model_dir/export` that this exporter writes in."""
        return self._name

    def export(
        self,
        estimator: EstimatorV1,
        export_path: PathLike,
        checkpoint_path: PathLike | None,
        eval_result: EvalResult,
        is_the_final_export: bool,
    ) -> bytes | None:
        """Exports a checkpoint if this exporter's rule calls for it, and deletes surplus exports.

        Args:
            estimator: The Estimator that was evaluated.
            export_path: The folder that holds this exporter's timestamped exports.
            checkpoint_path: The checkpoint that was evaluated, or None for the newest.
            eval_result: What `Estimator.evaluate` returned for it.
            is_the_final_export: Whether training is over.

        Returns:
            The path of the new SavedModel, or None if none was made.
        """
        if not self._should_export(estimator, export_path, eval_result, is_the_final_export):
            return None
        path = estimator.export_saved_model(
            export_path,
            self._serving_input_receiver_fn,
            assets_extra=self._assets_extra,
            as_text=self._as_text,
            checkpoint_path=checkpoint_path,
        )
        self._after_export(estimator, path, eval_result)
        if self._exports_to_keep:
            versions.keep_newest(paths.as_text(export_path, "export_path"), self._exports_to_keep)
        return path

    def _should_export(
        self, estimator: EstimatorV1, export_path: PathLike, result: EvalResult, is_final: bool
    ) -> bool:
        return True

    def _after_export(self, estimator: EstimatorV1, path: bytes, result: EvalResult) -> None:
        """Is called once the export is whole, and before older ones are deleted."""


class FinalExporter(_SavedModelExporter):
    """Exports a SavedModel once, when training is over.

        EvalSpec(held_out, exporters=FinalExporter("final", serving_input_receiver_fn))

    Args:
        name: The folder under `model_dir/export` to write in.
        serving_input_receiver_fn: Takes no arguments and returns a `ServingInputReceiver`.
        assets_extra: Paths inside the export's `assets.extra`, mapped to the files to copy there.
        as_text: Whether the graph is written as text.
    """

    def _should_export(
        self, estimator: EstimatorV1, export_path: PathLike, result: EvalResult, is_final: bool
    ) -> bool:
        return is_final


class LatestExporter(_SavedModelExporter):
    """Exports a SavedModel after every evaluation, and deletes the oldest ones.

        EvalSpec(held_out, exporters=LatestExporter("latest", serving_input_receiver_fn))

    Args:
        name: The folder under `model_dir/export` to write in.
        serving_input_receiver_fn: Takes no arguments and returns a `ServingInputReceiver`.
        assets_extra: Paths inside the export's `assets.extra`, mapped to the files to copy there.
        as_text: Whether the graph is written as text.
        exports_to_keep: How many of the newest exports stay. None keeps all.

    Raises:
        ValueError: If `exports_to_keep` is 0 or less.
    """

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: ReceiverFn,
        assets_extra: Assets = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text)
        _check_exports_to_keep(exports_to_keep)
        self._exports_to_keep = exports_to_keep


def _loss_smaller(best_eval_result: EvalResult, current_eval_result: EvalResult) -> bool:
    """Whether the current loss is the lower one. Any number beats a NaN."""
    for result in (best_eval_result, current_eval_result):
        if "loss" not in (result or ()):
            raise ValueError(
                f'BestExporter compares by "loss" unless it has a `compare_fn`. Received: {result}'
            )
    best, current = best_eval_result["loss"], current_eval_result["loss"]
    return bool(current < best or (np.isnan(best) and not np.isnan(current)))


class BestExporter(_SavedModelExporter):
    """Exports each model that beats all earlier ones, including those of earlier runs.

        def more_accurate(best_eval_result, current_eval_result):
            return current_eval_result["accuracy"] > best_eval_result["accuracy"]

        best = BestExporter("best", serving_input_receiver_fn, compare_fn=more_accurate)

    Args:
        name: The folder under `model_dir/export` to write in.
        serving_input_receiver_fn: Takes no arguments and returns a `ServingInputReceiver`.
        event_file_pattern: A glob, relative to `model_dir`, for the event files of earlier
            evaluations. They are read if `best_exports.json` has no record of the last export,
            as in a folder from TensorFlow 2.15.
        compare_fn: Takes `best_eval_result` and `current_eval_result`, and returns whether the
            current one is better. By default, the lower loss wins.
        assets_extra: Paths inside the export's `assets.extra`, mapped to the files to copy there.
        as_text: Whether the graph is written as text.
        exports_to_keep: How many of the newest exports stay. None keeps all.

    Raises:
        ValueError: If `compare_fn` has other parameters, or `exports_to_keep` is 0 or less.
    """

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: ReceiverFn | None = None,
        event_file_pattern: PathLike | None = _DEFAULT_EVENT_FILES,
        compare_fn: Callable[[EvalResult, EvalResult], bool] = _loss_smaller,
        assets_extra: Assets = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text)
        _check_exports_to_keep(exports_to_keep)
        expected = {"best_eval_result", "current_eval_result"}
        if not callable(compare_fn) or set(fn_args(compare_fn)) != expected:
            raise ValueError(
                f"`compare_fn` must be a function of exactly {sorted(expected)}. "
                f"Received: {compare_fn!r}"
            )
        self._exports_to_keep = exports_to_keep
        self._compare_fn: Callable[..., bool] = compare_fn
        self._event_file_pattern = (
            paths.as_text(event_file_pattern, "event_file_pattern") if event_file_pattern else None
        )
        self._model_dir: str | None = None
        self._best_eval_result: EvalResult | None = None

    def _should_export(
        self, estimator: EstimatorV1, export_path: PathLike, result: EvalResult, is_final: bool
    ) -> bool:
        if self._model_dir != estimator.model_dir:
            base = paths.as_text(export_path, "export_path")
            self._best_eval_result = self._best_of_earlier_runs(estimator.model_dir, base, result)
            self._model_dir = estimator.model_dir
        return self._is_better(result, than=self._best_eval_result)

    def _after_export(self, estimator: EstimatorV1, path: bytes, result: EvalResult) -> None:
        self._best_eval_result = result
        # A test's mock of an Estimator may have no real folder, and return no real path.
        has_paths = isinstance(estimator.model_dir, str) and isinstance(path, PathLike)
        if has_paths and storage.exists(paths.as_text(path)):
            version = os.path.basename(paths.as_text(path))
            best_results.record(estimator.model_dir, self.name, version, result)

    def _is_better(self, result: EvalResult, than: EvalResult | None) -> bool:
        return than is None or self._compare_fn(best_eval_result=than, current_eval_result=result)

    def _best_of_earlier_runs(
        self, model_dir: str, export_path: str, current: EvalResult
    ) -> EvalResult | None:
        """The result to beat. There is none if no export is left to show for it."""
        last_export = versions.newest_export(export_path)
        if last_export is None:
            return None
        recorded = best_results.recall(model_dir, self.name, os.path.basename(last_export))
        if recorded is not None and self._can_compare(current, recorded):
            return recorded
        return storage.retry(lambda: self._best_in_event_files(model_dir, current), model_dir)

    def _can_compare(self, current: EvalResult, recorded: EvalResult) -> bool:
        try:
            self._is_better(current, than=recorded)
        except (LookupError, TypeError, ValueError) as error:
            tf.get_logger().warning(
                "The exporter %r cannot use its record in best_exports.json (%r), so it reads the "
                "event files instead.",
                self.name,
                error,
            )
            return False
        return True

    def _best_in_event_files(self, model_dir: str, current: EvalResult) -> EvalResult | None:
        best = None
        for folder in self._event_folders(paths.readable_dir(model_dir)):
            for result in read_evaluations(folder):
                # The event files already hold the current evaluation, which cannot beat itself.
                is_earlier = result["global_step"] != current.get("global_step")
                if is_earlier and self._is_better(result, than=best):
                    best = result
        return best

    def _event_folders(self, model_dir: str) -> list[str]:
        def folders_matching(pattern: str) -> list[str]:
            matches = tf.io.gfile.glob(os.path.join(model_dir, pattern))
            return sorted({os.path.dirname(match) for match in matches})

        found = folders_matching(self._event_file_pattern) if self._event_file_pattern else []
        if found or self._event_file_pattern != _DEFAULT_EVENT_FILES:
            return found
        # An EvalSpec with a name writes to `eval_NAME`, which the default pattern misses.
        named = folders_matching("eval_*/*.tfevents.*")
        return named if len(named) == 1 else []


def _check_exports_to_keep(count: int | None) -> None:
    if count is not None and count <= 0:
        raise ValueError(f"`exports_to_keep` must be above 0, or None. Received: {count}")
