"""Reads rows from CSV. The model's fields tell which line is the header, and its separator."""

import csv
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from .fields import BadRow, Field, Row, arrays, check_unshared, matching, simplified, warn
from .numbers import Numbers

_SEPARATORS = ",;\t|"
# How many lines of titles and notes may stand above the header.
_HEADER_WITHIN = 50
_TOTALS = {"total", "totals", "grandtotal", "sum"}
_LONGEST_CELL = 1 << 27


@dataclasses.dataclass
class _Header:
    line_number: int
    separator: str
    names: list[str]
    # Spaces around the names show that spaces in this file are layout, and not data.
    is_padded: bool

    @classmethod
    def parse(cls, lines: list[str], line_number: int, separator: str) -> "_Header":
        # A name in quotation marks may have line breaks, as a wrapped cell of a spreadsheet does.
        rest = lines[line_number - 1 :]
        plain = next(csv.reader(rest, delimiter=separator))
        names = next(csv.reader(rest, delimiter=separator, skipinitialspace=True))
        is_padded = any(name.strip() and name != name.strip() for name in plain)
        return cls(line_number, separator, [name.strip() for name in names], is_padded)

    @property
    def place(self) -> str:
        return f"line {self.line_number}"

    def columns(self, field: Field) -> list[list[int]]:
        """The candidates for the field's column, or for each of `NAME_0`, `NAME_1` and so on."""
        if found := matching(field.name, self.names):
            return [found]
        if not 0 < (size := field.size or 0) <= len(self.names):
            return []
        positions: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            positions.setdefault(simplified(name), []).append(index)
        for first in 0, 1:
            names = [
                f"{simplified(field.name)}{number}" for number in range(first, first + size + 1)
            ]
            if all(name in positions for name in names[:-1]):
                return [] if names[-1] in positions else [positions[name] for name in names[:-1]]
        return []

    def only(self, name: str, candidates: list[int]) -> int:
        if len(candidates) > 1:
            numbers = " and ".join(str(index + 1) for index in candidates)
            raise BadRow(self.place, f"the columns {numbers} could each be {name!r}. Rename one.")
        return candidates[0]


def read(
    lines: Iterator[str], fields: Sequence[Field], keep: Sequence[str], decimal_mark: str | None
) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    first_lines = list(itertools.islice(lines, _HEADER_WITHIN))
    if not any(line.strip() for line in first_lines):
        return
    header = _find_header(first_lines, fields)
    _check_columns(header, fields, keep)
    columns = {f: [header.only(f.name, found) for found in header.columns(f)] for f in fields}
    check_unshared(header.place, ((f, header.names[i]) for f in fields for i in columns[f]))
    kept = {name: header.only(name, matching(name, header.names)) for name in keep}
    numbers = Numbers(decimal_mark, point_is_usual=header.separator != ";")
    place, cells = header.place, [""]
    table = itertools.chain(first_lines[header.line_number - 1 :], lines)
    for place, cells in _cells(table, header):
        values = (
            (field, cells[indexes[0]] if len(indexes) == 1 else [cells[i] for i in indexes])
            for field, indexes in columns.items()
        )
        yield Row(place, arrays(place, values, numbers), {k: cells[i] for k, i in kept.items()})
    if any(simplified(cell) in _TOTALS for cell in cells):
        warn(f"{place}: the last row looks like a row of totals. It was scored like the others.")


def _find_header(lines: list[str], fields: Sequence[Field]) -> _Header:
    """The first line that names the most fields, under the separator that gives it most cells."""
    headers = [
        _Header.parse(lines, number, separator)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if line.strip()
    ]

    def merit(header: _Header) -> tuple[int, int, int]:
        named = sum(bool(header.columns(field)) for field in fields)
        return named, -header.line_number, len(header.names)

    return max(headers, key=merit)


def _check_columns(header: _Header, fields: Sequence[Field], keep: Sequence[str]) -> None:
    found = f"It has {header.names[:30]}"
    if missing := [field for field in fields if not header.columns(field)]:
        cause = f"the header has no column for {[field.name for field in missing]}. {found}."
        if len(missing) == len(fields):
            cause += " Expected a row of names, separated by commas, semicolons, tabs or bars."
        if wide := next((field for field in missing if (field.size or 0) > 1), None):
            cause += (
                f" {wide.name!r} is {wide.size} columns from {wide.name}_0 on, or one column "
                "of JSON lists."
            )
        if optional := [field.name for field in missing if not field.required]:
            cause += f" To use the model's defaults, add --without {','.join(optional)}."
        raise BadRow(header.place, cause)
    if unknown := [name for name in keep if not matching(name, header.names)]:
        raise BadRow(header.place, f"the header has no column for --keep {unknown}. {found}.")


def _cells(lines: Iterator[str], header: _Header) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each row, but for the header, its copies and empty rows."""
    names, is_padded = header.names, header.is_padded
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=is_padded, strict=True)
    width = max(index for index, name in enumerate(names, 1) if name)
    while True:
        place = f"line {header.line_number + reader.line_num}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            cause = f"a quotation mark is not closed or is misplaced ({error})."
            raise BadRow(place, cause) from None
        if cells is None:
            return
        stripped = [cell.strip() for cell in cells]
        is_copy = stripped and [stripped[0].lstrip("\ufeff"), *stripped[1:]] == names
        if place == header.place or not any(stripped) or (is_copy and len(names) > 1):
            continue
        if len(cells) < width or any(stripped[len(names) :]):
            cause = f"the header has {width} columns, but this row has {len(cells)}: {cells[:30]}."
            if len(cells) > width:
                cause += f" A cell that contains {header.separator!r} needs quotation marks."
            raise BadRow(place, cause)
        yield place, stripped if is_padded else cells
