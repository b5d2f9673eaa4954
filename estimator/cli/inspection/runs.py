"""Finds the runs in a folder, and sets them side by side."""

import dataclasses
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from ... import storage
from ...checkpoints import choice, files
from ...export.finding import graph_file
from ..output import print_table, short
from . import history
from .report import evaluation_folders

_DEPTH = 4
_COLUMNS_BY_DEFAULT = 2
_GOALS = {
    "min": "loss|cost|error|err|mse|mae|rmse|mape|perplexity|ppl|wer|cer|nll|entropy|crossentropy",
    "max": "accuracy|acc|auc|precision|recall|f1|bleu|rouge|iou|miou|ndcg|mrr|map|r2|reward",
}


def find(folder: str) -> list[str]:
    """The runs below `folder`, or none if it is a run or an export itself."""
    return [] if _has_checkpoints(folder) or graph_file(folder) else list(_below(folder, _DEPTH))


def _below(folder: str, depth: int) -> Iterator[str]:
    for name in sorted(storage.list_names(folder), key=_natural_order):
        path = os.path.join(folder, name)
        if name.startswith((".", "temp-")) or not storage.is_folder(path) or graph_file(path):
            continue
        if _has_checkpoints(path) or _has_evaluations(path):
            yield path
        elif depth > 1:
            yield from _below(path, depth - 1)


def _has_checkpoints(folder: str) -> bool:
    return choice.has_checkpoint(folder) or bool(files.on_disk(folder))


def _has_evaluations(folder: str) -> bool:
    """A run whose checkpoints were deleted still has its results."""
    paths = (os.path.join(folder, name) for name in evaluation_folders(folder))
    return any(
        not _has_checkpoints(path) and any("tfevents" in name for name in storage.list_names(path))
        for path in paths
    )


def _natural_order(name: str) -> list[str | int]:
    """Puts `run2` before `run10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _goal_by_name(metric: str) -> str | None:
    words = re.findall(r"[a-z0-9]+", metric.partition(":")[2].lower())
    for goal, pattern in _GOALS.items():
        if "baseline" not in words and any(re.fullmatch(pattern, word) for word in words):
            return goal
    return None


@dataclasses.dataclass
class _Run:
    name: str
    report: dict[str, Any]
    metrics: dict[str, history.Series]

    @property
    def step(self) -> int | None:
        """The step of the checkpoint in use."""
        step = files.step_of(self.report["current"] or "")
        return None if step < 0 else step

    @property
    def health(self) -> str:
        if self.report["damaged"]:
            return "DAMAGED"
        losses = (series[-1][1] for name, series in self.metrics.items() if name.endswith(":loss"))
        if not all(map(math.isfinite, losses)):
            return "diverged"
        return "sound" if self.report["checkpoints"] else "no checkpoint"


class Runs:
    """The table of runs.

    Args:
        folder: The folder that holds the runs.
        reports: The report on each run.
        wanted: The metrics to show. If it is empty, they are chosen here.
        sort: The metric by whose best value to order the runs, or "step".
        goal: "min" or "max" for that metric, if its name does not say.
    """

    def __init__(
        self,
        folder: str,
        reports: Sequence[dict[str, Any]],
        wanted: Sequence[str],
        sort: str | None,
        goal: str | None,
    ) -> None:
        self._runs = [
            _Run(
                os.path.relpath(found["model_dir"], folder), found, history.read(found["model_dir"])
            )
            for found in reports
        ]
        names = sorted({name for run in self._runs for name in run.metrics})
        self._goals = {name: _goal_by_name(name) for name in names}
        self._chosen_by_user = bool(wanted)
        self._metrics = history.select(names, wanted)
        self._sorted_by: str | None = None
        if sort == "step":
            self._runs.sort(key=lambda run: run.step or 0, reverse=goal != "min")
        elif sort:
            self._sort(sort, goal)

    def describe(self, with_history: bool) -> list[dict[str, Any]]:
        return [
            {
                "name": run.name,
                "step": run.step,
                "health": run.health,
                "metrics": {name: self._summary(run, name) for name in self._history(run)},
                **run.report,
                **({"history": self._history(run)} if with_history else {}),
            }
            for run in self._runs
        ]

    def csv_rows(self) -> Iterator[list[Any]]:
        cells = [(name, key) for name in self._metrics for key in self._keys(name)]
        yield ["run", "step", "health", *(f"{name} {key}" for name, key in cells)]
        for run in self._runs:
            values = (self._summary(run, name).get(key) for name, key in cells)
            yield [run.name, run.step, run.health, *values]

    def history_rows(self) -> Iterator[tuple[Any, ...]]:
        yield "run", *history.CSV_HEADER
        for run in self._runs:
            yield from ((run.name, *row) for row in history.csv_rows(self._history(run)))

    def show(self) -> None:
        shown = self._shown()
        cells = [(name, key) for name in shown for key in self._keys(name)[:2]]
        titles = [f"{name.removeprefix('eval:')}\n{key}" for name, key in cells]
        rows: list[list[str | Text]] = [
            [
                run.name,
                short(run.step),
                Text(run.health, style="" if run.health == "sound" else "bold red"),
                *(short(self._summary(run, name).get(key), 4) for name, key in cells),
            ]
            for run in self._runs
        ]
        print_table(["run", "step", "health", *titles], rows, numeric=["step", *titles])
        others = [name for name in self._metrics if name not in shown and name.startswith("eval")]
        if others:
            names = ", ".join(name.removeprefix("eval:") for name in others)
            print(f"\nAlso for --metric and --sort: {names}.")

    def show_history(self) -> None:
        history.show(
            {
                f"{run.name}  {name}": run.metrics[name]
                for name in self._shown()
                for run in self._runs
                if name in run.metrics
            }
        )

    def _sort(self, sort: str, goal: str | None) -> None:
        found = history.select(self._goals, [sort])
        evaluated = [name for name in found if not name.startswith("train:")] or found
        name = f"eval:{sort}" if f"eval:{sort}" in found else evaluated[0]
        if len(evaluated) > 1 and not name.startswith("eval:"):
            raise ValueError(f"Several evaluations have {sort!r}. Give --sort one of {evaluated}.")
        goal = self._goals[name] = goal or self._goals[name]
        if not goal:
            raise ValueError(
                f"The name {sort!r} does not say whether more is better. Add --goal max or "
                "--goal min."
            )

        def rank(run: _Run) -> float:
            best = self._summary(run, name).get("best")
            return math.inf if best is None else best if goal == "min" else -best

        self._runs.sort(key=rank)
        self._sorted_by = name
        self._metrics = list(dict.fromkeys([name, *self._metrics]))

    def _shown(self) -> list[str]:
        """The metrics that were asked for or else, to fit a terminal, the first few that matter."""
        if self._chosen_by_user:
            return self._metrics
        names = [name for name in self._metrics if not name.startswith("train:")]
        if not names or self._sorted_by:
            names += [name for name in self._metrics if name == (self._sorted_by or "train:loss")]
        ranked = sorted(
            dict.fromkeys(names),
            key=lambda name: (
                name != self._sorted_by,
                not name.endswith(":loss"),
                self._goals[name] != "max",
            ),
        )
        return ranked[:_COLUMNS_BY_DEFAULT]

    def _history(self, run: _Run) -> dict[str, history.Series]:
        return {name: run.metrics[name] for name in self._metrics if name in run.metrics}

    def _keys(self, name: str) -> list[str]:
        return ["latest", "best", "best_step"] if self._goals[name] else ["latest"]

    def _summary(self, run: _Run, name: str) -> dict[str, Any]:
        if name not in run.metrics:
            return {}
        series, best = run.metrics[name], (None, None)
        numbers: list[Any] = [point for point in series if not math.isnan(point[1])]
        if numbers and (goal := self._goals[name]):
            best = (min if goal == "min" else max)(numbers, key=lambda point: point[1])
        return {"latest": series[-1][1], "best": best[1], "best_step": best[0]}
