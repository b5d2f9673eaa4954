"""Reads a checkpoint's `.index` file, for the offsets and slices that TensorFlow's reader hides.

It is a LevelDB table: blocks of sorted entries, a block that points to those, and a footer.
"""

import io
from collections.abc import Iterator
from typing import Any

from .._tf.saving import BundleEntry

_FOOTER_BYTES = 48


class Compressed(Exception):
    """The table is compressed, which current TensorFlow reads but never writes."""


def entries(table: bytes) -> dict[bytes, Any]:
    """Each tensor's entry. A sliced tensor lists its slices, whose own keys begin with a 0 byte."""
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _number(footer), _number(footer)  # The place of a block that checkpoints leave empty.
    return {
        key: BundleEntry.FromString(value)
        for _, place in _block(table, footer)
        for key, value in _block(table, io.BytesIO(place))
        if key  # The empty key holds the header.
    }


def slice_specs(entry: Any) -> list[str]:
    """What to ask `RestoreV2` for, to get each stored part of a tensor."""
    shape = " ".join(str(dimension.size) for dimension in entry.shape.dim)
    extents = (
        ":".join(f"{e.start},{e.length}" if e.HasField("length") else "-" for e in part.extent)
        for part in entry.slices
    )
    return [f"{shape} {extent}" for extent in extents] or [""]


def _block(table: bytes, place: io.BytesIO) -> Iterator[tuple[bytes, bytes]]:
    start = _number(place)
    end = start + _number(place)
    if table[end]:
        raise Compressed
    restarts = int.from_bytes(table[end - 4 : end], "little")
    content = table[start : end - 4 * (restarts + 1)]
    stream, key = io.BytesIO(content), b""
    while stream.tell() < len(content):
        shared, unshared, size = _number(stream), _number(stream), _number(stream)
        key = key[:shared] + stream.read(unshared)
        yield key, stream.read(size)


def _number(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_number(stream) << 7)
