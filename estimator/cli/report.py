"""What `estimator inspect` shows of a model folder. It changes nothing there."""

import json
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from .._tf.export import parse_saved_model
from ..checkpoints import choice, files, health
from ..loop.events import read_evaluations

gfile = tf.io.gfile


def inspect(model_dir: str, as_json: bool) -> int:
    """Prints the report, and returns the exit code: 1 if anything is damaged, 2 for no folder."""
    if not gfile.isdir(model_dir):
        print(f"estimator: Expected a model directory, received {model_dir!r}.", file=sys.stderr)
        return 2
    report = describe(model_dir)
    print(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))
    return int(report["damaged"])


def describe(model_dir: str) -> dict[str, Any]:
    """Reads every checkpoint and export whole, against its checksums."""
    candidates, state_fault = choice.candidates(model_dir)
    unlisted = [
        p for p in files.on_disk(model_dir) if not any(files.same(p, c) for c in candidates)
    ]
    faults = {prefix: health.verify(prefix) for prefix in (*candidates, *unlisted)}
    # People delete old checkpoints by hand, and the `checkpoint` file goes on listing them.
    shown = [prefix for prefix in faults if prefix in candidates[:1] or files.parts(prefix)]
    checkpoints: list[dict[str, Any]] = [
        {
            "path": prefix,
            "step": files.step_of(prefix),
            "fault": faults[prefix] or _input_fault(prefix),
        }
        for prefix in sorted(shown, key=files.step_of)
    ]
    exports: list[dict[str, Any]] = [
        {"path": path, "fault": _export_fault(path)} for path in _exports(model_dir)
    ]
    return {
        "model_dir": model_dir,
        "damaged": bool(state_fault) or any(item["fault"] for item in (*checkpoints, *exports)),
        "state_fault": state_fault,
        "current": next((prefix for prefix in candidates if not faults[prefix]), None),
        "checkpoints": checkpoints,
        "evaluations": {
            name: latest
            for name in sorted(files.names_in(model_dir))
            if name.partition("_")[0] == "eval"
            and (latest := _evaluation(os.path.join(model_dir, name)))
        },
        "exports": exports,
    }


def _input_fault(prefix: str) -> str | None:
    side_files = (os.path.splitext(path)[0] for path in files.parts(prefix))
    faults = filter(None, map(health.verify, sorted(set(side_files) - {prefix})))
    return next((f"its input position is damaged, as {fault}" for fault in faults), None)


def _evaluation(folder: str) -> dict[str, Any] | None:
    """The step and the scalars of the last evaluation written into a folder."""
    results = read_evaluations(folder) if gfile.isdir(folder) else []
    if not results:
        return None
    # JSON has no NaN or infinity.
    return {key: v if math.isfinite(v) else str(v) for key, v in results[-1].items()}


def _exports(folder: str, depth: int = 3) -> Iterator[str]:
    """The SavedModels below `folder`, down to `export/NAME/VERSION`. Drafts are not exports."""
    for name in sorted(files.names_in(folder)):
        path = os.path.join(folder, name)
        if name.startswith("temp-") or not gfile.isdir(path):
            continue
        if {"saved_model.pb", "saved_model.pbtxt", "variables"} & set(files.names_in(path)):
            yield path
        elif depth > 1:
            yield from _exports(path, depth - 1)


def _export_fault(path: str) -> str | None:
    try:
        graphs = parse_saved_model(path).meta_graphs
    except OSError:
        return "its graph is missing or cannot be parsed"
    has_weights = any(graph.HasField("saver_def") for graph in graphs)
    return health.verify(os.path.join(path, "variables", "variables")) if has_weights else None


def _lines(report: dict[str, Any]) -> Iterator[str]:
    def status(item: dict[str, Any]) -> str:
        verdict = f"DAMAGED: {item['fault']}" if item["fault"] else "sound"
        in_use = ", in use" if item["path"] == report["current"] else ""
        return f"{os.path.relpath(item['path'], report['model_dir'])}  {verdict}{in_use}"

    sections = {
        "Checkpoints": [
            *([f"checkpoint  DAMAGED: {report['state_fault']}"] if report["state_fault"] else []),
            *map(status, report["checkpoints"]),
        ],
        "Latest evaluations": [
            f"{name}  " + ", ".join(f"{key} = {_short(value)}" for key, value in results.items())
            for name, results in report["evaluations"].items()
        ],
        "Exports": list(map(status, report["exports"])),
    }
    for title, rows in sections.items():
        yield f"{title}:"
        yield from (f"  {row}" for row in rows or ["none"])


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
