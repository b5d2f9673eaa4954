"""Warns of values that a model accepts, but that are seldom what the file's author meant.

They are passed on unchanged, since the model may have been trained on just such values.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator

from .fields import Row, warn


def watched(rows: Iterable[Row]) -> Iterator[Row]:
    """Yields `rows`, and warns once for each field and kind of doubt."""
    warned = set()
    for row in rows:
        for name, array in {} if isinstance(row.values, bytes) else row.values.items():
            for value in array.ravel().tolist():
                if (doubt := _doubt(value)) and (name, doubt) not in warned:
                    warned.add((name, doubt))
                    shown = value.decode(errors="replace")[:60] if type(value) is bytes else value
                    warn(
                        f"{row.place}: in {name!r}, {shown!r} {doubt}. The model gets such values "
                        "as they are, here and in later rows."
                    )
        yield row


def _doubt(value: object) -> str | None:
    if isinstance(value, float):
        return None if math.isfinite(value) else "is not a finite number"
    if not isinstance(value, bytes):
        return None
    text = value.decode(errors="replace")
    if "\ufffd" in text:  # Binary data, such as an image.
        return None
    if text != text.strip():
        return "has spaces around it"
    if not unicodedata.is_normalized("NFC", text):
        return "has accents that are stored apart from their letters (Unicode NFD)"
    return None
