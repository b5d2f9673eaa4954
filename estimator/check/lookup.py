"""Looks names up as a program would find them under one switch.

A switch changes a whole process, so `failures` starts one, in which this file is the main module.
"""

import contextlib
import difflib
import importlib
import importlib.util
import inspect
import json
import operator
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ..dropin import SWITCH, install, removed_from_python

# A full name, and the keywords that it is called with. The latter is None if it is not called.
Query = tuple[str, tuple[str, ...] | None]

# Only these packages are imported. Any other might run the program's code, or reach the network.
ROOTS = {"tensorflow", "tensorflow_core", "tensorflow_estimator", "keras", "tf_keras", "numpy"}
ROOTS |= {place.partition(":")[0] for place in removed_from_python.REMOVED}

_MODULE_REMEDIES = {
    "tensorflow.examples": "Copy the tutorial code that the program needs into the program.",
    "keras.wrappers": "Use the scikeras package.",
    "data.experimental": "The statistics and tuning options of tf.data are gone. Remove the use.",
    "tpu.experimental": "TPU embeddings are out of scope. Use tf.feature_column.embedding_column.",
    "mixed_precision.experimental": "Use the same name under tf.keras.mixed_precision.",
}


def failures(queries: Sequence[Query], switch: str | None) -> dict[Query, str]:
    """Maps each query that fails under `switch` to a message with the cause and a remedy."""
    if not queries:
        return {}
    with tempfile.TemporaryDirectory() as folder:  # An empty folder, so that it shadows nothing.
        done = subprocess.run(
            [sys.executable, "-m", "tf_estimator_next.check.lookup", switch or "", "answers.json"],
            input=json.dumps(queries),
            cwd=folder,
            env={**os.environ, SWITCH: "0", "TF_USE_LEGACY_KERAS": "0"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"Could not load TensorFlow to look names up:\n{done.stderr}")
        answers = json.loads(Path(folder, "answers.json").read_bytes())
    return {query: answer for query, answer in zip(queries, answers, strict=True) if answer}


def _turn_on(switch: str) -> None:
    if not switch or importlib.util.find_spec("tf_keras"):
        install(legacy=switch == "--legacy", tf1=switch == "--tf1")
        return
    # Without Keras 2 the switch would refuse to start, but all other names can still be looked up.
    from ..dropin import legacy
    from ..tf1 import imports

    install()
    legacy.restore_names()
    if switch == "--tf1":
        imports.enable()


def _remedy(path: str, owner: object, name: str) -> str:
    """What to do about `path`, which is missing because `owner` has no `name`."""
    for part, remedy in _MODULE_REMEDIES.items():
        if part in path:
            return remedy
    in_api = re.fullmatch(r"tensorflow(?:\.compat\.v[12])?\.(?!python\.)(.+)", path)
    for version in ("v1", "v2") if in_api else ():
        with contextlib.suppress(AttributeError, ImportError):
            other = f"compat.{version}.{in_api[1]}"  # type: ignore[index]
            operator.attrgetter(other)(sys.modules["tensorflow"])
            return f"Use tf.{other}."
    if similar := difflib.get_close_matches(name, dir(owner), 1, cutoff=0.85):
        return f"The nearest name there is {similar[0]}."
    if path.startswith("tensorflow.python."):
        return "It was internal to TensorFlow. Use the public API instead."
    return "No replacement is known. Rewrite or remove the use."


def _unknown_keywords(path: str, function: object, keywords: Sequence[str]) -> str | None:
    if not keywords or not callable(function):
        return None
    try:
        # A decorator may take more keywords than the function inside it, so the outer one counts.
        parameters = inspect.signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):
        return None  # A function written in C may have no signature.
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    if unknown := [keyword for keyword in keywords if keyword not in parameters]:
        return f"{path} has no argument {', '.join(unknown)}. It takes: {', '.join(parameters)}."
    return None


def _failure(path: str, keywords: Sequence[str] | None) -> str | None:
    """Why using `path` fails in this process, or None if it does not."""
    so_far, *names = path.split(".")
    value: object = importlib.import_module(so_far)
    for name in names:
        if not isinstance(value, ModuleType) and not inspect.isclass(value):
            return None  # The attributes of an object, such as FLAGS, are known only in a run.
        so_far = f"{so_far}.{name}"
        try:
            value = (
                getattr(value, name) if hasattr(value, name) else importlib.import_module(so_far)
            )
        except ImportError:
            return f"{so_far} does not exist. {_remedy(so_far, value, name)}"
    if keywords is not None and path.endswith(".multi_gpu_model"):
        return f"{path} raises when it is called. Use a tf.distribute.MirroredStrategy."
    return _unknown_keywords(path, value, keywords or ())


if __name__ == "__main__":
    _turn_on(sys.argv[1])
    Path(sys.argv[2]).write_text(json.dumps([_failure(*query) for query in json.load(sys.stdin)]))
