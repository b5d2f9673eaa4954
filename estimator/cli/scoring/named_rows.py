"""Rows that each name their own values, as JSON objects and `tf.train.Example`s do."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .fields import BadRow, Field, Row, arrays, check_unshared, matching, warn
from .numbers import Numbers


def rows_from(
    objects: Iterable[tuple[str, Mapping[str, Any]]],
    fields: Sequence[Field],
    keep: Sequence[str],
    numbers: Numbers,
) -> Iterator[Row]:
    """Converts pairs of a place and an object, and warns of fields that none of them has."""
    names = {field.name for field in fields}
    unseen = set(names)
    row = None
    for place, found in objects:
        keys = {field: _key(place, field.name, found, names) for field in fields}
        if missing := [field.name for field, key in keys.items() if field.required and key is None]:
            raise BadRow(place, f"there is no value for {missing}. The row has {list(found)}.")
        sources = [(field, key) for field, key in keys.items() if key is not None]
        check_unshared(place, sources)
        cells = [(field, found[key]) for field, key in sources]
        if not cells and found:
            raise BadRow(
                place, f"the row has {list(found)}, and none of {[f.name for f in fields]}."
            )
        unseen.difference_update(field.name for field, _ in cells)
        row = Row(place, arrays(place, cells, numbers), kept_values(place, keep, found))
        yield row
    if row and unseen:
        warn(f"no row has {sorted(unseen)}, so the model used its defaults. --without says so.")


def kept_values(place: str, keep: Sequence[str], found: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    for name in keep:
        if (key := _key(place, name, found)) is None:
            raise BadRow(place, f"there is no value for --keep {name}. The row has {list(found)}.")
        kept[name] = found[key]
    return kept


def _key(place: str, name: str, found: Mapping[str, Any], taken: Container[str] = ()) -> str | None:
    """The key for `name`. One that is among the `taken` names is no variation of another."""
    if name in found:
        return name
    free = [key for key in found if key not in taken]
    keys = [free[index] for index in matching(name, free)]
    if len(keys) > 1:
        raise BadRow(place, f"the keys {keys} could each be {name!r}. Rename one.")
    return keys[0] if keys else None
