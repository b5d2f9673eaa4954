"""Reads rows from TFRecord."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from .fields import BadRow, Field, Row
from .named_rows import kept_values, rows_from
from .numbers import Numbers


def read(
    records: Iterable[bytes], fields: Sequence[Field] | None, keep: Sequence[str]
) -> Iterator[Row]:
    """With no `fields`, the model parses the records itself and they are passed on as they are."""
    placed = ((f"record {number}", record) for number, record in enumerate(records, 1))
    if fields is not None:
        objects = ((place, _features(place, record)) for place, record in placed)
        yield from rows_from(objects, fields, keep, Numbers("."))
        return
    for place, record in placed:
        yield Row(place, record, kept_values(place, keep, _features(place, record)) if keep else {})


def _features(place: str, record: bytes) -> dict[str, Any]:
    try:
        example = tf.train.Example.FromString(record)
    except DecodeError:
        raise BadRow(place, "this is not a tf.train.Example.") from None
    features = {}
    for name, feature in sorted(example.features.feature.items()):
        kind = feature.WhichOneof("kind")
        values = list(getattr(feature, kind).value) if kind else []
        features[name] = values[0] if len(values) == 1 else values
    return features
