"""What `estimator diff` prints."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..migration.diff import Comparison, Pair
from ..migration.variables import Variable
from .output import counted, print_table, shape_text, short


def as_json(found: Comparison) -> dict[str, Any]:
    def variable(v: Variable) -> dict[str, Any]:
        return {
            "name": v.name,
            "shape": v.shape,
            "dtype": v.dtype.name,
            "optimizer_state": v.is_optimizer_state,
        }

    return {
        "same": found.same,
        "only_in_a": list(map(variable, found.only_in_a)),
        "only_in_b": list(map(variable, found.only_in_b)),
        "pairs": [
            {
                "a": variable(pair.a),
                "b": variable(pair.b),
                "changes": pair.changes,
                "transposed": pair.transposed,
                "distance": dataclasses.asdict(pair.distance) if pair.distance else None,
            }
            for pair in found.pairs
        ],
    }


def show(found: Comparison) -> None:
    def having(*changes: str) -> list[Pair]:
        return [pair for pair in found.pairs if set(changes) & set(pair.changes)]

    for side, variables in ("A", found.only_in_a), ("B", found.only_in_b):
        rows = [[v.name, _form(v)] for v in variables]
        _section(f"Only in {side}", ["variable", "type and shape"], rows)
    rows = [[pair.a.name, pair.b.name, _verdict(pair)] for pair in having("renamed")]
    _section("Renamed", ["in A", "in B", "values"], rows)
    rows = [[p.a.name, _form(p.a), _form(p.b), _verdict(p)] for p in having("reshaped", "retyped")]
    _section("Another shape or type", ["variable", "in A", "in B", "values"], rows)
    header = ["variable", "differing", "largest", "relative"]
    for title, is_state in ("Weights that differ", False), ("Optimizer state that differs", True):
        rows = [
            [
                p.a.name,
                f"{d.differing:,} of {p.a.size:,}",
                short(d.largest, 3),
                short(d.relative, 3),
            ]
            for p in having("values")
            if p.a.is_optimizer_state == is_state and (d := p.distance)
        ]
        _section(title, header, rows, numeric=header[1:])
    unchanged = [pair for pair in found.pairs if not pair.changes]
    equal = [pair.distance for pair in unchanged if pair.distance]
    total = len(found.pairs) + len(found.only_in_a) + len(found.only_in_b)
    largest = max((distance.largest or 0 for distance in equal), default=0)
    margin = f", to within {largest:.3g}" if largest else ""
    print(f"\nThe same in both: {len(equal):,} of {counted(total, 'variable')}{margin}.")
    if unread := [pair.a.name for pair in unchanged if not pair.distance]:
        print(f"Not compared, as they hold no numbers or text: {', '.join(unread)}.")


def _section(
    title: str, header: list[str], rows: list[list[str]], numeric: Sequence[str] = ()
) -> None:
    if rows:
        print(f"\n{title} ({len(rows):,}):")
        print_table(header, rows, numeric)


def _form(variable: Variable) -> str:
    return f"{variable.dtype.name} {shape_text(variable.shape)}"


def _verdict(pair: Pair) -> str:
    if not pair.distance:
        return "not compared"
    verdict = "differ" if pair.distance.differing else "same"
    return f"{verdict}, transposed" if pair.transposed else verdict
