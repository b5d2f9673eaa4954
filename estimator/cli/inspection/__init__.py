"""What `estimator inspect` shows. Nothing here changes a file.

Each module gathers one part of the report as data that JSON can hold, and prints it as text.
"""

import dataclasses
import os
from typing import Any

from ... import storage
from ...export.finding import graph_file
from ...migration.variables import named_checkpoint
from ..output import print_json, write_csv
from . import history, report, runs, signatures, variables


@dataclasses.dataclass
class Request:
    """The options of the command. `form` is "text", "json" or "csv"."""

    variables: bool
    history: bool
    signatures: bool
    metrics: list[str]
    sort: str | None
    goal: str | None
    quick: bool
    form: str


def inspect(path: str, request: Request) -> bool:
    """Prints the report on whatever is at `path`, and returns whether any of it is damaged."""
    checker = report.Checker(quick=request.quick)
    if prefix := named_checkpoint(path):
        folder = os.path.dirname(prefix) or "."
        wants_history = request.history or bool(request.metrics)
        request = dataclasses.replace(request, variables=request.variables or not wants_history)
        return _inspect_run(checker.describe(folder, only=prefix), request)
    if not storage.is_folder(path):
        raise ValueError(
            f"Expected a model directory, a checkpoint or an export, received {path!r}."
        )
    if folders := runs.find(path):
        return _inspect_runs(checker.describe(path), list(map(checker.describe, folders)), request)
    found = checker.describe(path)
    parents = {os.path.dirname(export["path"]) for export in found["exports"]}
    if graph_file(path) or (parents == {path.rstrip("/")} and not found["checkpoints"]):
        request = dataclasses.replace(request, signatures=True)
    return _inspect_run(found, request)


def _inspect_run(found: dict[str, Any], request: Request) -> bool:
    folder = found["model_dir"]
    if request.sort:
        raise ValueError(f"--sort orders the runs in a folder of runs, but {folder} holds none.")
    if request.variables:
        found["variables"] = variables.describe(_weights_of(found))
    if request.history or request.metrics or (request.form == "csv" and not request.variables):
        metrics = history.read(folder)
        found["history"] = {
            name: metrics[name] for name in history.select(metrics, request.metrics)
        }
    if request.signatures:
        found["signatures"] = signatures.describe(found["exports"])
    if request.form == "json":
        print_json(found)
    elif request.form == "csv" and request.variables:
        write_csv(variables.csv_rows(found["variables"]))
    elif request.form == "csv":
        write_csv([history.CSV_HEADER, *history.csv_rows(found["history"])])
    else:
        report.show(found)
        parts = {"variables": variables, "history": history, "signatures": signatures}
        for name in filter(found.__contains__, parts):
            parts[name].show(found[name])
        if found["current"] and not parts.keys() & found.keys():
            print("\nFor more, add --variables, --history or --signatures.")
    return found["damaged"]


def _weights_of(found: dict[str, Any]) -> str | None:
    """The checkpoint in use or, where there is none, the last sound one or the last export."""
    sound = [i["path"] for i in (*found["exports"], *found["checkpoints"]) if not i["fault"]]
    return found["current"] or (sound[-1] if sound else None)


def _inspect_runs(top: dict[str, Any], reports: list[dict[str, Any]], request: Request) -> bool:
    if request.variables or request.signatures:
        raise ValueError(
            f"--variables and --signatures describe one run, but {top['model_dir']} is a folder "
            f"of runs. Name one, such as {reports[0]['model_dir']}."
        )
    table = runs.Runs(top["model_dir"], reports, request.metrics, request.sort, request.goal)
    damaged = any(found["damaged"] for found in (top, *reports))
    if request.form == "json":
        print_json({**top, "damaged": damaged, "runs": table.describe(request.history)})
    elif request.form == "csv":
        write_csv(table.history_rows() if request.history else table.csv_rows())
    else:
        table.show()
        report.show_faults([top, *reports])
        if request.history:
            table.show_history()
    return damaged
