"""Finds the export that a path means. As in TensorFlow Serving, a version is any number."""

import os

from .. import storage

_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")


def graph_file(folder: str) -> str | None:
    """The file that holds an export's graph, or None if the folder is not an export."""
    paths = (os.path.join(folder, name) for name in _GRAPH_FILES)
    return next(filter(storage.exists, paths), None) if storage.is_folder(folder) else None


def newest_version(base: str) -> str | None:
    """The export with the highest number in `base`. Drafts, named `temp-NUMBER`, do not count."""
    names = storage.list_names(base) if storage.is_folder(base or ".") else []
    numbered = sorted(filter(str.isdecimal, names), key=int, reverse=True)
    return next(filter(graph_file, (os.path.join(base, name) for name in numbered)), None)


def find_export(folder: str) -> str:
    """Returns `folder` if it is an export, and otherwise the newest version in it."""
    if found := (folder if graph_file(folder) else newest_version(folder)):
        return found
    if not storage.is_folder(folder):
        hint = "There is no such folder."
    elif bases := _bases_below(folder):
        hint = f"There are exports in {', '.join(bases)}."
    else:
        hint = "`export_saved_model` makes one from a checkpoint."
    raise ValueError(
        "Expected `export_dir` to hold a saved_model.pb, or numbered versions that do. Received: "
        f"{folder!r}. {hint}"
    )


def _bases_below(folder: str, depth: int = 2) -> list[str]:
    bases = []
    for name in sorted(storage.list_names(folder)):
        path = os.path.join(folder, name)
        if newest_version(path):
            bases.append(path)
        elif depth > 1 and storage.is_folder(path):
            bases += _bases_below(path, depth - 1)
    return bases
