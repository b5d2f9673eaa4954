"""The modules and names that `tf.contrib` had in TensorFlow 1.15, whether provided here or not.

`tools/record_contrib_names.py` writes them to `names_1_15.json`, in three parts. Paths leave out
`tensorflow.contrib`.

- `names`: for each module, its own names.
- `exported`: for each inner module, the names that are the same object in its top-level package.
- `links`: attributes that lead to a module somewhere else, as `slim.losses` does to `losses`.
"""

import collections
import functools
import json
from pathlib import Path


@functools.cache
def _part(name: str) -> dict[str, str]:
    return json.loads(Path(__file__).with_name("names_1_15.json").read_bytes())[name]


@functools.cache
def _children() -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for path, target in ({path: path for path in _part("names") if path} | _part("links")).items():
        parent, _, name = path.rpartition(".")
        found[parent][name] = target
    return found


def submodules(path: str) -> dict[str, str]:
    """Maps each attribute of a module that is itself a module of contrib to that module's path."""
    return _children().get(path, {})


def exported_names(path: str) -> list[str]:
    """The names of an inner module that its top-level package shows too."""
    return _part("exported").get(path, "").split()


def names(path: str) -> list[str]:
    """All the names of a module, apart from its submodules."""
    return _part("names").get(path, "").split() + exported_names(path)


def real_path(path: str) -> str | None:
    """The path of a module after following links, or None if 1.15 has no such module."""
    found: str | None = ""
    for name in filter(None, path.split(".")):
        found = None if found is None else submodules(found).get(name)
    return found
