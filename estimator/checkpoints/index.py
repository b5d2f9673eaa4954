"""Reads a checkpoint's `.index` file, which says where each tensor is stored.

TensorFlow's own reader hides the offsets, and at a block that it cannot read it stops without an
error. The file is a LevelDB table: blocks of sorted entries, one block that points to those, and a
footer that points to that one. Each block ends with a checksum.
"""

import dataclasses
import functools
import io
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from .._tf.saving import BundleEntry, BundleHeader

_FOOTER_BYTES = 48
_FOOTER_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")


class DamagedIndex(ValueError):
    """The bytes are not those that TensorFlow wrote."""


@dataclasses.dataclass(frozen=True)
class Index:
    """The content of an `.index` file.

    Attributes:
        shards: The number of data files.
        tensors: The entry of each tensor, by name. That of a partitioned one lists its slices.
        slices: The entries that say where those slices are stored.
    """

    shards: int
    tensors: dict[str, BundleEntry]
    slices: list[BundleEntry]

    def shard_sizes(self) -> dict[int, int]:
        """The least size in bytes of each data file that holds anything, by its number."""
        sizes: dict[int, int] = {}
        for entry in (*self.tensors.values(), *self.slices):
            if entry.size:
                end = entry.offset + entry.size
                sizes[entry.shard_id] = max(end, sizes.get(entry.shard_id, 0))
        return sizes


# A checkpoint is usually checked and then opened, which would parse the same bytes twice.
@functools.lru_cache(maxsize=1)
def parse(table: bytes) -> Index | None:
    """Parses an `.index` file. Returns None if it is compressed, as TensorFlow's never are.

    Raises:
        DamagedIndex: If the file is cut short or a checksum does not match.
    """
    if len(table) < _FOOTER_BYTES or not table.endswith(_FOOTER_MAGIC):
        raise DamagedIndex("it does not end as an index does")
    try:
        footer = io.BytesIO(table[-_FOOTER_BYTES:])
        _read_position(footer)  # The first position is of a block that checkpoints leave empty.
        values = {
            key: value
            for _, position in _read_block(table, _read_position(footer))
            for key, value in _read_block(table, _read_position(io.BytesIO(position)))
        }
        header = BundleHeader.FromString(values.pop(b""))
        entries = {key: BundleEntry.FromString(value) for key, value in values.items()}
    except _CompressedBlock:
        return None
    except (LookupError, DecodeError):
        raise DamagedIndex("its structure is broken") from None
    # The key of a slice begins with a zero byte.
    tensors = {key.decode(errors="replace"): entry for key, entry in entries.items() if key[0]}
    slices = [entry for key, entry in entries.items() if not key[0]]
    return Index(header.num_shards, tensors, slices)


def slice_specs(entry: BundleEntry) -> list[str]:
    """What to ask the `RestoreV2` op for, to get each stored part of a tensor."""
    shape = " ".join(str(dimension.size) for dimension in entry.shape.dim)
    extents = (
        ":".join(f"{e.start},{e.length}" if e.HasField("length") else "-" for e in part.extent)
        for part in entry.slices
    )
    return [f"{shape} {extent}" for extent in extents] or [""]


def checksum(content: bytes) -> int:
    """The masked CRC-32C, which an index holds for each of its blocks and for each tensor."""
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in content:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@functools.cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(crc >> 1) ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table


class _CompressedBlock(Exception):
    pass


def _read_block(table: bytes, position: tuple[int, int]) -> Iterator[tuple[bytes, bytes]]:
    """Yields the keys and values of one block."""
    start, end = position
    # After the block come one byte for its compression and four for its checksum.
    if checksum(table[start : end + 1]) != int.from_bytes(table[end + 1 : end + 5], "little"):
        raise DamagedIndex("a checksum does not match")
    if table[end]:
        raise _CompressedBlock
    # The block ends with offsets for a binary search, and their count.
    offset_count = int.from_bytes(table[end - 4 : end], "little")
    content = table[start : end - 4 * (offset_count + 1)]
    stream, key = io.BytesIO(content), b""
    while stream.tell() < len(content):
        # Each key is stored as the number of bytes that it shares with the last, and the rest.
        shared_bytes, new_bytes, value_bytes = (_read_varint(stream) for _ in range(3))
        key = key[:shared_bytes] + stream.read(new_bytes)
        yield key, stream.read(value_bytes)


def _read_position(stream: io.BytesIO) -> tuple[int, int]:
    """Reads where a block starts and ends."""
    start = _read_varint(stream)
    return start, start + _read_varint(stream)


def _read_varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_read_varint(stream) << 7)
