"""The health of one model directory: its checkpoints, last evaluations and exports."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ... import storage
from ..._tf.deprecation import silence
from ..._tf.export import parse_saved_model
from ...checkpoints import choice, files, health
from ...export.finding import graph_file
from ...loop.events import read_evaluations
from ...paths import is_local
from ..output import short


class Checker:
    """Checks files against their checksums or, if it is `quick`, only for their sizes."""

    def __init__(self, *, quick: bool) -> None:
        self._check = health.quick_check if quick else health.verify
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._export_faults: dict[str, str | None] = {}

    def describe(self, model_dir: str, only: str | None = None) -> dict[str, Any]:
        """The report on a folder, or on the checkpoint `only` in it."""
        candidates, state_fault = ([only], None) if only else choice.candidates(model_dir)
        listed = set(map(_place, candidates))
        on_disk = [] if only else files.on_disk(model_dir)
        prefixes = [*candidates, *(prefix for prefix in on_disk if _place(prefix) not in listed)]
        faults = {prefix: self._check(prefix) for prefix in prefixes}
        # People delete old checkpoints by hand, and the `checkpoint` file goes on listing them.
        shown = [prefix for prefix in faults if prefix in candidates[:1] or self._parts(prefix)]
        checkpoints: list[dict[str, Any]] = [
            {
                "path": prefix,
                "step": files.step_of(prefix),
                "fault": faults[prefix] or self._input_fault(prefix),
            }
            for prefix in sorted(shown, key=files.step_of)
        ]
        paths = [] if only else [model_dir] if graph_file(model_dir) else _exports(model_dir)
        exports = [{"path": path, "fault": self._export_fault(path)} for path in paths]
        return {
            "model_dir": model_dir,
            "damaged": bool(state_fault) or any(i["fault"] for i in (*checkpoints, *exports)),
            "state_fault": state_fault,
            "current": None if only else next((p for p in candidates if not faults[p]), None),
            "checkpoints": checkpoints,
            "evaluations": {
                name: results[-1]
                for name in evaluation_folders(model_dir)
                if (results := _evaluations(os.path.join(model_dir, name), only))
            },
            "exports": exports,
        }

    def _parts(self, prefix: str) -> list[str]:
        """The files of a checkpoint. Each folder is listed once, however many it holds."""
        directory, name = os.path.split(prefix)
        if directory not in self._listings:
            self._listings[directory] = files.parts_by_prefix(directory)
        return self._listings[directory].get(os.path.join(directory, name), [])

    def _input_fault(self, prefix: str) -> str | None:
        parts = self._parts(prefix)
        for position in sorted({os.path.splitext(path)[0] for path in parts} - {prefix}):
            if fault := self._check(position):
                return f"its input position is damaged, as {fault}"
        return None

    def _export_fault(self, path: str) -> str | None:
        """A folder of runs meets an export twice, and it is read once."""
        if path not in self._export_faults:
            try:
                graphs = parse_saved_model(path).meta_graphs
            except OSError:
                return "its graph is missing or cannot be parsed"
            has_weights = any(graph.HasField("saver_def") for graph in graphs)
            weights = os.path.join(path, "variables", "variables")
            self._export_faults[path] = self._check(weights) if has_weights else None
        return self._export_faults[path]


def evaluation_folders(model_dir: str) -> list[str]:
    """The names of the folders that `evaluate` writes into."""
    names = (name for name in storage.list_names(model_dir) if name.partition("_")[0] == "eval")
    return sorted(name for name in names if storage.is_folder(os.path.join(model_dir, name)))


def faults(found: dict[str, Any]) -> dict[str, str]:
    """What is wrong with each damaged thing in a report, by its path."""
    state = {"path": os.path.join(found["model_dir"], "checkpoint"), "fault": found["state_fault"]}
    items = (state, *found["checkpoints"], *found["exports"])
    return {item["path"]: item["fault"] for item in items if item["fault"]}


def show_faults(reports: Iterable[dict[str, Any]]) -> None:
    if damaged := {path: fault for found in reports for path, fault in faults(found).items()}:
        print("\nDamage:", *(f"  {path}: {fault}" for path, fault in damaged.items()), sep="\n")


def show(found: dict[str, Any]) -> None:
    def status(item: dict[str, Any]) -> str:
        verdict = f"DAMAGED: {item['fault']}" if item["fault"] else "sound"
        in_use = ", in use" if item["path"] == found["current"] else ""
        name = os.path.relpath(item["path"], found["model_dir"])
        return f"{item['path'] if name == '.' else name}  {verdict}{in_use}"

    sections = {
        "Checkpoints": [
            *([f"checkpoint  DAMAGED: {found['state_fault']}"] if found["state_fault"] else []),
            *map(status, found["checkpoints"]),
        ],
        "Latest evaluations": [
            line
            for name, results in found["evaluations"].items()
            for line in _evaluation_lines(name, results)
        ],
        "Exports": list(map(status, found["exports"])),
    }
    has_details = "variables" in found or "signatures" in found
    for title, rows in sections.items():
        if rows or not has_details:
            print(f"{title}:", *(f"  {row}" for row in rows or ["none"]), sep="\n")


def _evaluation_lines(name: str, results: dict[str, float]) -> list[str]:
    """One line or, on a terminal, as many as it takes to keep each metric whole."""
    first, *others = (f"{key} = {short(value)}" for key, value in results.items())
    lines = [f"{name}  {first}"]
    for item in others:
        lines[-1] += ","
        if sys.stdout.isatty() and len(lines[-1] + item) + 4 > shutil.get_terminal_size().columns:
            lines.append(" " * (len(name) + 1))
        lines[-1] += f" {item}"
    return lines


def _place(path: str) -> str:
    return os.path.realpath(path) if is_local(path) else path


def _evaluations(folder: str, prefix: str | None) -> Sequence[dict[str, float]]:
    """The evaluations in a folder, or those of one checkpoint."""
    with silence():
        results = read_evaluations(folder)
    return [r for r in results if r["global_step"] == files.step_of(prefix)] if prefix else results


def _exports(folder: str, depth: int = 3) -> Iterator[str]:
    """The SavedModels below `folder`, down to `export/NAME/VERSION`. Drafts are not exports."""
    names = set(storage.list_names(folder))
    for name in sorted(names):
        path = os.path.join(folder, name)
        if name.startswith("temp-") or not storage.is_folder(path):
            continue
        if f"temp-{name}" in names and not graph_file(path):  # Its files are still arriving.
            continue
        if {"saved_model.pb", "saved_model.pbtxt", "variables"} & set(storage.list_names(path)):
            yield path
        elif depth > 1:
            yield from _exports(path, depth - 1)
