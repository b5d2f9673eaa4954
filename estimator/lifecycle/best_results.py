"""Remembers, from one run to the next, the evaluation behind each `BestExporter`'s last export.

`model_dir/best_exports.json` maps the name of each exporter to
`{"version": the export's folder name, "result": its metrics}`.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import storage

# What `Estimator.evaluate` returns.
EvalResult = Mapping[str, Any]

_FILE = "best_exports.json"


def record(model_dir: str, exporter_name: str, version: str, result: EvalResult) -> None:
    """Stores the numeric metrics of `result`, as those of the export `version`."""
    path = os.path.join(model_dir, _FILE)
    records = storage.read_json(path) or {}
    records[exporter_name] = {"version": version, "result": _to_json(result)}
    storage.write_atomically(path, json.dumps(records).encode())


def recall(model_dir: str, exporter_name: str, version: str) -> EvalResult | None:
    """The metrics that were stored for the export `version`, or None if there are none."""
    records = storage.read_json(os.path.join(model_dir, _FILE)) or {}
    match records.get(exporter_name):
        case {"version": stored_version, "result": dict(result)} if stored_version == version:
            return _from_json(result)
    return None


def _to_json(value: Any) -> Any:
    """Turns numbers, arrays and nests of them into JSON values, and anything else into None."""
    if isinstance(value, Mapping):
        converted = {str(key): _to_json(item) for key, item in value.items()}
        return {key: item for key, item in converted.items() if item is not None}
    if isinstance(value, (list, tuple)):
        return [_to_json(item) for item in value]
    if isinstance(value, (int, float, np.ndarray, np.generic)):
        array = np.asarray(value)
        return array.tolist() if array.dtype.kind in "biuf" else None
    return None


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_json(item) for key, item in value.items()}
    try:
        return np.asarray(value)[()]
    except ValueError:
        # The list holds arrays of different shapes.
        return [_from_json(item) for item in value]
