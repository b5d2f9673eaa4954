"""Reads rows from JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .fields import BadRow, Field, Row
from .named_rows import rows_from
from .numbers import Numbers


def read(
    lines: Iterable[str], fields: Sequence[Field], keep: Sequence[str], decimal_mark: str | None
) -> Iterator[Row]:
    return rows_from(_objects(lines, fields), fields, keep, Numbers(decimal_mark))


def _objects(lines: Iterable[str], fields: Sequence[Field]) -> Iterator[tuple[str, dict[str, Any]]]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        place, expected = f"line {number}", "JSON Lines has one whole object on each line"
        try:
            value = decoder.decode(line)
        except json.JSONDecodeError as error:
            cause = f"this is not JSON ({error.msg}, column {error.colno}). {expected}."
            raise BadRow(place, cause) from None
        except ValueError as error:
            raise BadRow(place, str(error)) from None
        if not isinstance(value, dict) and len(fields) > 1:
            keys = [field.name for field in fields]
            raise BadRow(place, f"this is not an object. {expected}, with the keys {keys}.")
        yield place, value if isinstance(value, dict) else {fields[0].name: value}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise ValueError(f"the key {key!r} stands twice, with different values.")
    return found
