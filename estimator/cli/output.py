"""How the commands print tables, numbers, JSON and CSV."""

import csv
import json
import math
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"\s*-(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?")


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str | Text]], numeric: Collection[str] = ()
) -> None:
    """Prints a table, with the `numeric` columns aligned right. Only a terminal wraps its cells."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for title in header:
        is_numeric = title in numeric
        justify: Any = "right" if is_numeric else "left"
        table.add_column(Text(title), justify=justify, overflow="fold")
    for row in rows:
        # A plain string would be read as markup, which hides the brackets in `units=[a]`.
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def short(value: Any, digits: int = 6) -> str:
    return "" if value is None else f"{value:.{digits}g}" if type(value) is float else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shape_text(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "any"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def print_json(report: Any) -> None:
    print(json.dumps(for_json(report), indent=2))


def for_json(value: Any) -> Any:
    """`value` with NaN and the infinities as strings, since JSON has no such numbers."""
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def write_csv(
    rows: Iterable[Iterable[Any]], file: TextIO | None = None, delimiter: str = ","
) -> None:
    """Writes rows. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    for row in rows:
        cells = list(map(_cell, row))
        # Python 3.10 leaves a carriage return unquoted, and what follows it would start a row.
        has_return = any(isinstance(cell, str) and "\r" in cell for cell in cells)
        quoting: Any = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
        csv.writer(
            file or sys.stdout, delimiter=delimiter, lineterminator="\n", quoting=quoting
        ).writerow(cells)


def _cell(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
