"""Writes `estimator/_tf/moved_names.json` by comparing TensorFlow 1.15 and 2.15 with this one.

Usage: python generate.py SURVEY_1.15.json SURVEY_2.15.json SURVEY_NEWEST.json

`make moved-names` takes the surveys and runs this. The result has these tables:

- `moved`: names that a module had in 1.15 or 2.15 and has no longer, and where each is today.
- `superseded`: names that TensorFlow still has, but only as stale copies. In 1.15 each was the
  same object as a public Keras name, and TensorFlow 1 programs rely on that.
- `only_in_1` and `only_in_2`: names under a plain `tf` that only that major version has.

The first two map a module to sources, and a source to names. `A=B` is the source's `B`
under the name `A`, and `*` stands for all the names of a module that has moved whole.
"""

import collections
import difflib
import json
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tests.reference.suite import readable_json  # noqa: E402

Description = dict
Survey = dict[str, dict[str, Description]]
Place = tuple[str, str]  # A module, and a name in it.
Table = dict[str, dict[str, Place]]

OLD_KERAS, NEW_KERAS = "tensorflow.python.keras", "tf_keras.src"
# Modules that mostly hold Keras's classes in 1.15.
KERAS_BASED = (OLD_KERAS, "tensorflow.python.layers", "tensorflow.python.ops.rnn_cell")
# The drop-in serves these itself.
SERVED = ("estimator_training", "tpu.async_checkpoint", "tpu.tpu_config", "tpu.tpu_estimator")
NO_EVIDENCE = {"compat.v1", "compat.v2", "python", "core", "compiler", "tools", "tsl"}


def is_public(module: str) -> bool:
    return not module.startswith(("tensorflow.python", "tf_keras"))


def is_part_of(module: str, name: str, old: Description, names: dict[str, Description]) -> bool:
    """Whether programs would take `name` from `module`, which may only have imported it."""
    if old["kind"] == "module" or name.endswith(("_eager_fallback", "_swigregister")):
        return False
    if is_public(module):
        return not name.startswith("_")
    if old["kind"] == "value":
        return name.lstrip("_").isupper()
    if old["home"] == module:
        return True
    defines_nothing = not any(other.get("home") == module for other in names.values())
    is_reexported = old["public"] or (defines_nothing and old["home"].startswith("tensorflow"))
    return bool(is_reexported) and not name.startswith("_")


def similarity(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first, second).ratio()


class Newest:
    """Finds out where the newest TensorFlow and Keras 2 keep an old function or class."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.definitions = collections.defaultdict(list)
        for module, names in survey.items():
            for name, new in names.items():
                if new.get("home") == module:
                    self.definitions[name].append(module)

    def has(self, module: str, name: str) -> bool:
        return name in self.survey.get(module, {})

    def by_public_name(self, old: Description) -> Place | None:
        paths = sorted(old.get("public", []), key=lambda path: ("compat.v1" not in path, len(path)))
        places = [(module, name) for module, _, name in (path.rpartition(".") for path in paths)]
        return next((place for place in places if self.has(*place)), None)

    def by_definition(self, old: Description) -> Place | None:
        """A definition with the same name and kind, and nearly the same parameters."""
        name, old_home = old.get("name", ""), old.get("home", "")
        is_keras = old_home.startswith((*KERAS_BASED, "keras"))
        homes = [
            home
            for home in self.definitions[name]
            if self._resembles(self.survey[home][name], old)
            and (is_keras or "keras" not in home)
            and ("numpy" in old_home or "numpy" not in home)
        ]
        if not homes or not old_home.startswith(("tensorflow", "keras")):
            return None
        # The maintained Keras is preferred to TensorFlow's stale copy of it.
        return max(homes, key=lambda h: (h.startswith(NEW_KERAS), similarity(h, old_home))), name

    @staticmethod
    def _resembles(new: Description, old: Description) -> bool:
        kept = set(old["parameters"]) & set(new["parameters"])
        return new["kind"] == old["kind"] and 2 * len(kept) >= len(old["parameters"])

    def find(self, old: Description) -> Place | None:
        return self.by_public_name(old) or self.by_definition(old)


def old_names(survey: Survey) -> Iterator[tuple[str, str, Description]]:
    for module, names in survey.items():
        if not module.endswith(SERVED):
            for name, old in names.items():
                if is_part_of(module, name, old, names):
                    yield module, name, old


def moved_names(surveys: list[Survey], newest: Newest) -> Table:
    table: Table = collections.defaultdict(dict)
    constants = []
    for survey in surveys:
        for module, name, old in old_names(survey):
            if newest.has(module, name) or name in table[module]:
                continue
            if old["kind"] == "value":
                constants.append((module, name))
            elif place := newest.find(old):
                table[module][name] = place
    # A constant has no identity to search by, so it is looked for where its neighbours went.
    for module, name in constants:
        neighbours = sorted({source for source, _ in table[module].values()})
        for source in filter(lambda source: not is_public(source), neighbours):
            if newest.has(source, name):
                table[module].setdefault(name, (source, name))
    return table


def superseded_names(survey_1_15: Survey, newest: Newest) -> Table:
    table: Table = collections.defaultdict(dict)
    for module, name, old in old_names(survey_1_15):
        if not (module.startswith(KERAS_BASED) and newest.has(module, name) and "home" in old):
            continue
        place = newest.find(old) if old["home"].startswith(KERAS_BASED) else None
        if place and newest.survey[place[0]][place[1]].get("home", "").startswith(NEW_KERAS):
            table[module][name] = place
    return table


def whole_move(module: str, places: dict[str, Place], newest: Newest) -> str | None:
    """The internal module that now defines most of what a module that is gone had, if any."""
    if module in newest.survey or is_public(module):
        return None
    homes = collections.Counter(
        newest.survey[source][name].get("home", source) for source, name in places.values()
    )
    home, count = homes.most_common(1)[0]
    return home if 2 * count > len(places) and home in newest.survey else None


def as_rows(table: Table, newest: Newest) -> dict[str, dict[str, list[str]]]:
    rows: dict[str, dict[str, list[str]]] = {}
    for module, places in table.items():
        if not places:
            continue
        successor = whole_move(module, places, newest)
        row = rows[module] = {successor: ["*"]} if successor else {}
        for name, (source, new_name) in sorted(places.items()):
            new = newest.survey[source][new_name]
            if newest.survey.get(successor, {}).get(name) != new:
                entry = name if name == new_name else f"{name}={new_name}"
                row.setdefault(source, []).append(entry)
    return rows


def api_names(survey: Survey, root: str) -> set[str]:
    """The paths under `root` with one or two parts, such as `add` and `nn.relu`."""
    top = {name for name in survey[root] if not name.startswith("_")}
    below = {f"{module}.{name}" for module in top for name in survey.get(f"{root}.{module}", ())}
    return top | {path for path in below if "._" not in path}


def only_in(first: set[str], second: set[str]) -> list[str]:
    """The paths that `second` lacks, as lines of names. A missing module stands for its members."""
    missing = first - second - NO_EVIDENCE
    shortest = [path for path in missing if "." not in path or path.split(".")[0] in second]
    return textwrap.wrap(" ".join(sorted(shortest)), 90)


def main(*paths: str) -> None:
    survey_1_15, survey_2_15, survey = (json.loads(Path(path).read_text()) for path in paths)
    newest = Newest(survey)
    api_1 = api_names(survey_1_15, "tensorflow.compat.v1")
    api_2 = api_names(survey, "tensorflow") | api_names(survey_2_15, "tensorflow")
    tables = {
        "only_in_1": only_in(api_1, api_2),
        "only_in_2": only_in(api_2, api_1),
        "moved": as_rows(moved_names([survey_1_15, survey_2_15], newest), newest),
        "superseded": as_rows(superseded_names(survey_1_15, newest), newest),
    }
    (ROOT / "estimator/_tf/moved_names.json").write_text(readable_json(tables) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
