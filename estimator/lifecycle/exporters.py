"""Exporters: what `train_and_evaluate` writes for serving after an evaluation."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..calling import fn_args
from ..checkpoints.files import write_whole
from ..core.exporting import Assets, ReceiverFn
from ..loop.events import read_evaluations
from ..paths import PathLike, readable_dir
from ..paths import as_text as path_text
from . import gc

gfile = tf.io.gfile

Result = Mapping[str, Any]

# In `model_dir`: {exporter's name: {"version": its best export, "result": that one's metrics}}.
_BEST_FILE = "best_exports.json"
_EVENTS = "eval/*.tfevents.*"


class Exporter:
    """The base of exporters. A subclass defines `name` and `export`."""

    @property
    def name(self) -> str:
        """The folder under `model_dir/export` that this exporter writes in."""
        raise NotImplementedError(f"{type(self).__name__} must define `name`.")

    def export(
        self,
        estimator: Any,
        export_path: PathLike,
        checkpoint_path: PathLike | None,
        eval_result: Result,
        is_the_final_export: bool,
    ) -> Any:
        """Is called after each evaluation. Returns the path of the export, if it made one."""
        raise NotImplementedError(f"{type(self).__name__} must define `export`.")


class _SavedModelExporter(Exporter):
    """Exports every evaluated checkpoint. The arguments are those of `export_saved_model`."""

    _exports_to_keep: int | None = None

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: ReceiverFn | None,
        assets_extra: Assets = None,
        as_text: bool = False,
    ) -> None:
        self._name = name
        self._serving_input_receiver_fn = serving_input_receiver_fn
        self._assets_extra = assets_extra
        self._as_text = as_text

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Any,
        export_path: PathLike,
        checkpoint_path: PathLike | None,
        eval_result: Result,
        is_the_final_export: bool,
    ) -> Any:
        if not self._wants(estimator, export_path, eval_result, is_the_final_export):
            return None
        path = estimator.export_saved_model(
            export_path,
            self._serving_input_receiver_fn,
            assets_extra=self._assets_extra,
            as_text=self._as_text,
            checkpoint_path=checkpoint_path,
        )
        self._exported(estimator, path, eval_result)
        if self._exports_to_keep:
            surplus = gc._negation(gc._largest_export_versions(self._exports_to_keep))
            for old in surplus(versions_in(export_path)):
                with contextlib.suppress(tf.errors.NotFoundError):
                    gfile.rmtree(old.path)
        return path

    def _wants(self, estimator: Any, export_path: PathLike, result: Result, final: bool) -> bool:
        return True

    def _exported(self, estimator: Any, path: PathLike, result: Result) -> None:
        """Is called once the export is whole, and before older ones are deleted."""

    def _keep(self, count: int | None) -> None:
        if count is not None and count <= 0:
            raise ValueError(f"`exports_to_keep` must be above 0, or None. Received: {count}")
        self._exports_to_keep = count


class FinalExporter(_SavedModelExporter):
    """Exports once, when training is over."""

    def _wants(self, estimator: Any, export_path: PathLike, result: Result, final: bool) -> bool:
        return final


class LatestExporter(_SavedModelExporter):
    """Exports after every evaluation, and keeps the newest `exports_to_keep` (None keeps all)."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: ReceiverFn,
        assets_extra: Assets = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text)
        self._keep(exports_to_keep)


def _loss_smaller(best_eval_result: Result, current_eval_result: Result) -> bool:
    for result in (best_eval_result, current_eval_result):
        if "loss" not in (result or ()):
            raise ValueError(
                f'BestExporter goes by "loss" unless it has a `compare_fn`. Received: {result}'
            )
    best, current = best_eval_result["loss"], current_eval_result["loss"]
    return bool(current < best or (np.isnan(best) and not np.isnan(current)))


class BestExporter(_SavedModelExporter):
    """Exports each model that beats all earlier ones, those of earlier runs included.

        def more_accurate(best_eval_result, current_eval_result):
            return current_eval_result["accuracy"] > best_eval_result["accuracy"]

        best = BestExporter("best", serving_input_receiver_fn, compare_fn=more_accurate)

    Args:
        event_file_pattern: Where in `model_dir` to look for the evaluations behind exports that
            TensorFlow 2.15 made.
        compare_fn: Whether the current result is the better one. By default, by its lower loss.
        exports_to_keep: How many of the newest exports stay. None keeps all.
    """

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: ReceiverFn | None = None,
        event_file_pattern: PathLike | None = _EVENTS,
        compare_fn: Callable[..., bool] = _loss_smaller,
        assets_extra: Assets = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text)
        self._keep(exports_to_keep)
        expected = {"best_eval_result", "current_eval_result"}
        if not callable(compare_fn) or set(fn_args(compare_fn)) != expected:
            raise ValueError(
                f"`compare_fn` must be a function of exactly {sorted(expected)}. "
                f"Received: {compare_fn!r}"
            )
        self._compare_fn = compare_fn
        self._event_file_pattern = event_file_pattern and path_text(event_file_pattern)
        self._model_dir: str | None = None
        self._best_eval_result: Result | None = None

    def _wants(self, estimator: Any, export_path: PathLike, result: Result, final: bool) -> bool:
        if self._model_dir != estimator.model_dir:
            self._best_eval_result = self._recall(estimator.model_dir, export_path, result)
            self._model_dir = estimator.model_dir
        return self._beats(self._best_eval_result, result)

    def _beats(self, best: Result | None, result: Result) -> bool:
        return best is None or self._compare_fn(best_eval_result=best, current_eval_result=result)

    def _exported(self, estimator: Any, path: PathLike, result: Result) -> None:
        self._best_eval_result = result
        arrays = {key: np.asarray(value) for key, value in result.items()}
        numbers = {key: a.tolist() for key, a in arrays.items() if a.dtype.kind in "biuf"}
        records = _read_records(estimator.model_dir)
        records[self.name] = {"version": os.path.basename(path_text(path)), "result": numbers}
        write_whole(os.path.join(estimator.model_dir, _BEST_FILE), json.dumps(records).encode())

    def _recall(self, model_dir: str, export_path: PathLike, current: Result) -> Result | None:
        """The best result of earlier runs, provided that their exports are still there."""
        versions = versions_in(export_path)
        if not versions:
            return None
        record = _read_records(model_dir).get(self.name, {})
        if record.get("version") == os.path.basename(versions[-1].path):
            return {key: np.asarray(value)[()] for key, value in record["result"].items()}
        best = None
        for folder in self._event_folders(readable_dir(model_dir)):
            for result in read_evaluations(folder):
                if result["global_step"] != current.get("global_step"):
                    best = result if self._beats(best, result) else best
        return best

    def _event_folders(self, model_dir: str) -> list[str]:
        def matching(pattern: str) -> list[str]:
            return sorted(set(map(os.path.dirname, gfile.glob(os.path.join(model_dir, pattern)))))

        found = matching(self._event_file_pattern) if self._event_file_pattern else []
        if found or self._event_file_pattern != _EVENTS:
            return found
        named = matching("eval_*/*.tfevents.*")  # The EvalSpec has a name.
        return named if len(named) == 1 else []


def _read_records(model_dir: str) -> dict[str, Any]:
    path = os.path.join(model_dir, _BEST_FILE)
    try:
        with gfile.GFile(path) as file:
            return dict(json.load(file))
    except tf.errors.NotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        tf.get_logger().warning("Going by the event files, since %s is damaged: %s", path, error)
        return {}


def versions_in(export_path: PathLike) -> list[gc.Path]:
    """The timestamped exports in a folder, oldest first."""

    def parse(entry: gc.Path) -> gc.Path | None:
        name = os.path.basename(entry.path)
        return gc.Path(entry.path, int(name)) if len(name) == 10 and name.isdecimal() else None

    return gc._get_paths(export_path, parse)
