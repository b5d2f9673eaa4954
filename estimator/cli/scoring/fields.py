"""The values that a model takes for each row, and how those of a file become them."""

import base64
import dataclasses
import decimal
import functools
import json
import math
import re
import reprlib
import sys
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .numbers import Numbers

_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


class BadRow(ValueError):
    """A row cannot be scored. `place` is its line or record."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}")


class Row(NamedTuple):
    """A row's place in the file, its values by field or else its record, and its kept cells."""

    place: str
    values: dict[str, np.ndarray] | bytes
    kept: dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """One feature or input of a model.

    Attributes:
        name: Its name in the export.
        dtype: Its type, which is `object` for strings.
        shape: Its shape in one row. None stands for any size, or for any shape.
        required: Whether each row must have a value.
    """

    name: str
    dtype: np.dtype
    shape: tuple[int | None, ...] | None
    required: bool

    @functools.cached_property
    def size(self) -> int | None:
        """How many values it has in one row, if that is fixed."""
        if self.shape is None or None in self.shape:
            return None
        return math.prod(size or 0 for size in self.shape)


def simplified(name: str) -> str:
    """A column's name without the case, spaces and punctuation in which people vary it."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def matching(name: str, names: Iterable[str]) -> list[int]:
    """The positions of `name` among `names`, or failing that, of its variations."""
    names = list(names)
    exact = [index for index, other in enumerate(names) if other.strip() == name]
    wanted = simplified(name) or name
    return exact or [index for index, other in enumerate(names) if simplified(other) == wanted]


def check_unshared(place: str, sources: Iterable[tuple[Field, str]]) -> None:
    """Refuses a column that loose matching gave to two fields, such as `rate` and `rate %`."""
    takers: dict[str, Field] = {}
    for field, source in sources:
        if (other := takers.setdefault(source, field)) is not field:
            raise BadRow(
                place,
                f"{source!r} could be the model's {other.name!r} or its {field.name!r}. Give each "
                "a value under its exact name.",
            )


def warn(message: str) -> None:
    print(f"estimator: warning: {message}", file=sys.stderr)


def arrays(
    place: str, cells: Iterable[tuple[Field, Any]], numbers: Numbers
) -> dict[str, np.ndarray]:
    """Converts one row's value for each field. An optional field with no value is left out."""
    values = {}
    for field, cell in cells:
        if isinstance(cell, str) and not cell.strip():
            is_empty_text = field.dtype == object and field.required
            cell = cell if is_empty_text else None
        if cell is not None:
            try:
                values[field.name] = _array(field, cell, numbers)
            except ValueError as error:
                raise BadRow(place, f"in {field.name!r}, {error}.") from None
        elif field.required:
            raise BadRow(
                place, f"{field.name!r} has no value, and the model has no default for it."
            )
    return values


def _array(field: Field, cell: Any, numbers: Numbers) -> np.ndarray:
    is_one_text = field.dtype == object and field.size == 1
    if isinstance(cell, str) and cell.lstrip().startswith("[") and not is_one_text:
        try:
            cell = json.loads(cell)
        except json.JSONDecodeError:
            if field.dtype != object or re.match(r"\s*\[\s*['\"]", cell):
                raise ValueError(f'{cell!r} is not a JSON list, such as [1, 2] or ["a"]') from None
    takes_a_list = field.dtype != object and field.shape is not None and field.size != 1
    if isinstance(cell, str) and takes_a_list and numbers.could_be_several(cell):
        raise ValueError(
            f"{reprlib.repr(cell)} could be one number or several. Write a JSON list, such as "
            "[101, 202] or [1.5]"
        )
    if isinstance(cell, list):
        items = np.array(cell, object)
        converted = [_scalar(item, field.dtype, numbers) for item in items.flat]
        array = np.array(converted, field.dtype).reshape(items.shape)
    else:
        array = np.array(_scalar(cell, field.dtype, numbers), field.dtype)
    return _shaped(array, field)


def _shaped(array: np.ndarray, field: Field) -> np.ndarray:
    shape = field.shape
    if shape is None or array.shape == shape:
        return array
    if array.ndim <= 1 and (array.size == field.size or shape == (None,)):
        return array.reshape([-1 if size is None else size for size in shape])
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim == len(shape) and all(wanted in (None, size) for wanted, size in sizes):
        return array
    raise ValueError(
        f"the value has the shape {list(array.shape)}, and the model takes {list(shape)}"
    )


def _scalar(item: Any, dtype: np.dtype, numbers: Numbers) -> Any:
    try:
        return _text(item) if dtype.kind == "O" else _number(item, dtype, numbers)
    except ValueError as error:
        raise ValueError(f"{reprlib.repr(item)} {error}") from None


def _text(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, str) or type(item) is int:
        return str(item).encode()
    if isinstance(item, dict) and list(item) == ["b64"] and isinstance(item["b64"], str):
        return base64.b64decode(item["b64"], validate=True)
    raise ValueError("is not text")


def _number(item: Any, dtype: np.dtype, numbers: Numbers) -> int | float:
    if isinstance(item, str):
        truth = _TRUTHS.get(item.strip().lower())
        item = numbers.normalized(item) if truth is None else truth
    elif not isinstance(item, int | float):
        raise ValueError("is not a number")
    try:
        exact = decimal.Decimal(item)
    except decimal.InvalidOperation:  # Its exponent is too long.
        raise ValueError(f"is outside the range of {dtype.name}") from None
    is_whole = exact.is_finite() and exact == exact.to_integral_value()
    if dtype.kind in "iub" and not is_whole:
        raise ValueError(f"is not a whole number, and the model takes {dtype.name}")
    low, high = _range(dtype)
    if exact.is_finite() and not low <= exact <= high:
        raise ValueError(f"is outside the range of {dtype.name}")
    return int(exact) if dtype.kind in "iub" else float(exact)


@functools.cache
def _range(dtype: np.dtype) -> tuple[decimal.Decimal, decimal.Decimal]:
    if dtype.kind in "iu":
        return decimal.Decimal(np.iinfo(dtype).min), decimal.Decimal(np.iinfo(dtype).max)
    if dtype.kind == "b":
        return decimal.Decimal(0), decimal.Decimal(1)
    # NumPy has no limits for bfloat16, whose range is that of float32.
    largest = decimal.Decimal(float(np.finfo(dtype if dtype.kind == "f" else np.float32).max))
    return -largest, largest
