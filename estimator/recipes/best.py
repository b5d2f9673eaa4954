"""Keeping copies of the best checkpoints."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

import numpy as np
import tensorflow as tf

from .. import storage
from ..checkpoints import files, health
from ..core import EstimatorV1
from ..lifecycle import Exporter
from ..paths import PathLike, as_text
from .checks import check_count

_SCORES_FILE = "scores.json"
_COPY = re.compile(r"copy-(\d+)")


class _Entry(TypedDict):
    """One kept checkpoint in the scores file. Its path is relative to the folder."""

    checkpoint: str
    score: float


class _Record(TypedDict):
    """The scores file. `unranked` lists the copies whose scores were lost, which stay for good."""

    higher_is_better: bool
    checkpoints: list[_Entry]
    unranked: list[str]


class BestCheckpoints:
    """A folder with copies of the best checkpoints that were offered, in this run or earlier ones.

        best = BestCheckpoints("model/best", keep=3, higher_is_better=True)
        best.offer(model.latest_checkpoint(), bleu)
        model.predict(input_fn, checkpoint_path=best.ranking()[0][0])

    `tf.train.latest_checkpoint(directory)` also gives the best. One process at a time may offer.

    Args:
        directory: A folder that holds nothing else. It is created when needed.
        keep: How many checkpoints to keep.
        higher_is_better: Whether the highest score is the best, or the lowest.

    Raises:
        TypeError: If `directory` is not a path, or `keep` is not an integer.
        ValueError: If `keep` is less than 1.
    """

    def __init__(self, directory: PathLike, *, keep: int = 5, higher_is_better: bool) -> None:
        check_count("keep", keep)
        self._directory = as_text(directory, "directory")
        self._keep, self._higher = keep, bool(higher_is_better)

    def ranking(self) -> list[tuple[str, float]]:
        """Lists the kept checkpoints.

        Returns:
            `(path, score)` pairs, best first. Of two with equal scores, the earlier comes first.

        Raises:
            ValueError: If the folder has other checkpoints, was ranked in the other direction, or
                has a damaged `scores.json`.
        """
        record = self._read()
        if record is None:
            raise ValueError(
                f"{self._path(_SCORES_FILE)} is damaged. Repair it, or offer a checkpoint to start "
                "a new ranking."
            )
        return [(self._path(each["checkpoint"]), each["score"]) for each in record["checkpoints"]]

    def offer(self, checkpoint: PathLike, score: float) -> str | None:
        """Copies a checkpoint if its score is among the best, and deletes any that it displaces.

        Args:
            checkpoint: The checkpoint's prefix. One that is offered again keeps its better score.
            score: Its score. One that is not finite is ignored, with a warning.

        Returns:
            The prefix of the copy, or None if the checkpoint is not among the best.

        Raises:
            TypeError: If `score` is not a single number.
            ValueError: If the folder has other checkpoints, or was ranked in the other direction.
            tf.errors.NotFoundError: If there is no such checkpoint to copy.
            tf.errors.DataLossError: If the checkpoint is damaged.
        """
        source = as_text(checkpoint, "checkpoint")
        if np.ndim(score) != 0 or np.asarray(score).dtype.kind not in "iuf":
            raise TypeError(f"A checkpoint's score must be one number. Got {score!r}.")
        if not math.isfinite(score):
            tf.get_logger().warning("Not keeping %s, whose score is %s.", source, score)
            return None
        record = self._read() or self._start_anew()
        kept = record["checkpoints"]
        number = 1 + max(self._copy_folders().values(), default=0)
        new = _Entry(checkpoint=f"copy-{number}/{os.path.basename(source)}", score=float(score))
        distinct: dict[tuple[str, bytes], _Entry] = {}
        for entry in sorted([*kept, new], key=lambda entry: entry["score"], reverse=self._higher):
            prefix = source if entry is new else self._path(entry["checkpoint"])
            distinct.setdefault(_fingerprint(prefix), entry)
        best = list(distinct.values())[: self._keep]

        # Copy first, then write the scores, then delete. A crash in between leaves only a folder
        # that the scores do not list, which the next offer deletes.
        copy = self._path(new["checkpoint"]) if new in best else None
        if copy:
            _copy(source, copy)
            tf.get_logger().info("Keeping %s, with the score %s, as %s.", source, score, copy)
        record["checkpoints"] = best
        storage.write_atomically(self._path(_SCORES_FILE), json.dumps(record, indent=1).encode())
        paths = [entry["checkpoint"] for entry in best]
        listing = tf.compat.v1.train.generate_checkpoint_state_proto("", paths[0], paths[::-1])
        storage.write_atomically(self._path(files.STATE_FILE), str(listing).encode())
        in_use = {*map(os.path.dirname, paths), *record["unranked"]}
        for folder in self._copy_folders().keys() - in_use:
            storage.remove_folder(self._path(folder))
        return copy

    def _path(self, name: str) -> str:
        return os.path.join(self._directory, name)

    def _copy_folders(self) -> dict[str, int]:
        found = map(_COPY.fullmatch, storage.list_names(self._directory))
        return {match[0]: int(match[1]) for match in found if match}

    def _read(self) -> _Record | None:
        """The scores file, without the entries whose files are gone, or None if it is damaged."""
        path = self._path(_SCORES_FILE)
        if not storage.exists(path):
            if storage.exists(self._path(files.STATE_FILE)):
                raise ValueError(
                    f"{self._directory} has checkpoints but no {_SCORES_FILE}. The best "
                    "checkpoints need a folder of their own, such as `best` inside model_dir."
                )
            return _Record(higher_is_better=self._higher, checkpoints=[], unranked=[])
        record = _parse(storage.read_json(path))
        if record is None:
            return None
        if record["higher_is_better"] != self._higher:
            raise ValueError(
                f"{self._directory} was ranked with higher_is_better={not self._higher}, not "
                f"{self._higher}. Use another folder for another kind of score."
            )
        entries = record["checkpoints"]
        entries[:] = [entry for entry in entries if files.exists(self._path(entry["checkpoint"]))]
        return record

    def _start_anew(self) -> _Record:
        """A record to replace a damaged one. The copies that it may have listed are kept."""
        unranked = sorted(self._copy_folders())
        tf.get_logger().warning(
            "%s is damaged, so the ranking starts anew. These earlier copies stay, unranked: %s.",
            self._path(_SCORES_FILE),
            ", ".join(unranked),
        )
        return _Record(higher_is_better=self._higher, checkpoints=[], unranked=unranked)


def _parse(content: Any) -> _Record | None:
    """The record in a scores file's JSON, or None if that has another shape."""
    try:
        entries = [
            _Entry(checkpoint=os.fspath(entry["checkpoint"]), score=float(entry["score"]))
            for entry in content["checkpoints"]
        ]
        unranked = list(map(os.fspath, content.get("unranked", [])))
        higher = bool(content["higher_is_better"])
    except (KeyError, TypeError, ValueError):
        return None
    return _Record(higher_is_better=higher, checkpoints=entries, unranked=unranked)


def _fingerprint(prefix: str) -> tuple[str, bytes]:
    """Identifies a checkpoint by its name and its index, which holds its tensors' checksums."""
    index = storage.read(f"{prefix}.index")
    # `_copy` reports a missing checkpoint, if it is among the best.
    return (prefix, b"") if index is None else (os.path.basename(prefix), index)


def _copy(source: str, target: str) -> None:
    if not files.exists(source):
        raise tf.errors.NotFoundError(
            None,
            None,
            f"There is no checkpoint at {source!r}. Expected a prefix such as "
            "'model/model.ckpt-100', of a checkpoint that has not been deleted yet.",
        )
    storage.make_folder(os.path.dirname(target))
    for part in files.parts(source):
        storage.copy(part, os.path.join(os.path.dirname(target), os.path.basename(part)))
    storage.sync(files.parts(target))
    if fault := health.verify(target):
        raise tf.errors.DataLossError(None, None, f"Cannot keep {source}, as {fault}.")


class BestCheckpointsExporter(Exporter):
    """Keeps `BestCheckpoints` in `<model_dir>/export/<name>`, by the result of each evaluation.

        exporter = BestCheckpointsExporter("best", "accuracy", keep=3, higher_is_better=True)
        EvalSpec(input_fn, exporters=exporter)

    Args:
        name: The name of the folder.
        score: The name of a metric, or a function `(estimator, checkpoint_path, eval_result)` that
            computes a number in Python.
        keep: How many checkpoints to keep.
        higher_is_better: Whether the highest score is the best, or the lowest.

    Raises:
        TypeError: If `score` is neither a name nor a function, or `keep` is not an integer.
        ValueError: If `keep` is less than 1.
    """

    def __init__(
        self,
        name: str,
        score: str | Callable[[EstimatorV1, str, Mapping[str, Any]], float],
        *,
        keep: int = 5,
        higher_is_better: bool,
    ) -> None:
        check_count("keep", keep)
        if not isinstance(score, str) and not callable(score):
            raise TypeError(f"score must be a metric's name or a function. Got {score!r}.")
        self._name, self._score, self._keep, self._higher = name, score, keep, higher_is_better

    @property
    def name(self) -> str:
        """The name of the folder under `<model_dir>/export`."""
        return self._name

    def export(
        self,
        estimator: EstimatorV1,
        export_path: PathLike,
        checkpoint_path: PathLike | None,
        eval_result: Mapping[str, Any],
        is_the_final_export: bool,
    ) -> str | None:
        """Scores the evaluated checkpoint, and copies it if it is among the best.

        Args:
            estimator: The Estimator that was evaluated.
            export_path: The folder for the copies.
            checkpoint_path: The checkpoint that was evaluated, or None for the latest.
            eval_result: What `evaluate` returned.
            is_the_final_export: Not used. Every evaluation is treated alike.

        Returns:
            The prefix of the copy, or None if the checkpoint is not among the best.

        Raises:
            ValueError: If `eval_result` lacks the metric.
        """
        checkpoint_path = checkpoint_path or estimator.latest_checkpoint() or ""
        if callable(self._score):
            score = self._score(estimator, as_text(checkpoint_path), eval_result)
        elif self._score in eval_result:
            score = eval_result[self._score]
        else:
            raise ValueError(
                f"The evaluation has no metric {self._score!r}. Choose from {sorted(eval_result)}."
            )
        best = BestCheckpoints(export_path, keep=self._keep, higher_is_better=self._higher)
        return best.offer(checkpoint_path, score)
