"""The table of a checkpoint's variables."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from ...migration.variables import Checkpoint
from ..output import counted, print_table, shape_text

_KEYS = ("name", "shape", "dtype", "size", "bytes", "optimizer_state")


def describe(path: str | None) -> list[dict[str, Any]]:
    variables = Checkpoint(path).variables.values() if path else ()
    rows = (
        (v.name, v.shape, v.dtype.name, v.size, v.bytes, v.is_optimizer_state) for v in variables
    )
    return [dict(zip(_KEYS, row, strict=True)) for row in rows]


def csv_rows(variables: list[dict[str, Any]]) -> Iterator[Any]:
    yield _KEYS
    yield from ({**v, "shape": shape_text(v["shape"])}.values() for v in variables)


def show(variables: list[dict[str, Any]]) -> None:
    for title, is_state in ("Model variables", False), ("Optimizer state and step", True):
        group = [v for v in variables if v["optimizer_state"] == is_state]
        if not group:
            print(f"\n{title}: none")
            continue
        values, size = sum(v["size"] for v in group), sum(v["bytes"] or 0 for v in group)
        print(f"\n{title}: {len(group):,}, with {counted(values, 'value')} in {decimal(size)}")
        rows = [
            [
                v["name"],
                shape_text(v["shape"]),
                v["dtype"],
                f"{v['size']:,}",
                "" if v["bytes"] is None else decimal(v["bytes"]),
            ]
            for v in group
        ]
        print_table(["name", "shape", "type", "values", "size"], rows, numeric=["values", "size"])
