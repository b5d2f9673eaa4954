"""The input file, as lines of text or as records."""

import codecs
import contextlib
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ... import storage
from ..._tf.serving import read_records
from ...paths import is_local
from .fields import BadRow

_FORMATS = {"csv": "csv|tsv|txt", "jsonl": "jsonl|ndjson|json", "tfrecord": "tfrecords?|tfrec"}
_RECORD_FRAME_BYTES = 16
_UNDECODED = re.compile("[\udc80-\udcff]")


class Source:
    """A file to score. `size` and `bytes_read` tell how far the reading has come.

    Args:
        path: A local or remote file, or "-" for standard input.
        file_format: "csv", "jsonl" or "tfrecord", or None to go by the extension.
        encoding: The encoding of text.
    """

    def __init__(self, path: str, file_format: str | None, encoding: str) -> None:
        if path != "-" and (not storage.exists(path) or storage.is_folder(path)):
            raise ValueError(f"Expected a file for --input, but {path!r} is none.")
        self.name = "standard input" if path == "-" else path
        self.format = file_format or _format_of(path)
        if path == "-" and self.format == "tfrecord":
            raise ValueError("TFRecord cannot be read from standard input. Give --input a file.")
        self._path, self._is_gzipped = path, path.lower().endswith(".gz")
        self._encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        is_measured = path != "-" and not (self._is_gzipped and self.format == "tfrecord")
        self.size = tf.io.gfile.stat(path).length if is_measured else None
        self.bytes_read = 0

    def lines(self) -> Iterator[str]:
        with self._open() as file:
            stream: Any = io.BufferedReader(_Stream(lambda size: self._count(file.read(size))))
            stream = gzip.GzipFile(fileobj=stream) if self._is_gzipped else stream
            # With this handler a bad byte shows up in its own line, and not a buffer earlier.
            text = io.TextIOWrapper(stream, self._encoding, "surrogateescape", newline="")
            number = 0
            try:
                for number, line in enumerate(text, 1):
                    if _UNDECODED.search(line):
                        raise self._not_text(number)
                    if "\0" in line:
                        cause = (
                            "it has a NUL character. If the file is UTF-16, add --encoding utf-16."
                        )
                        raise BadRow(f"line {number}", cause)
                    yield line
            except UnicodeError:
                raise self._not_text(number + 1) from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise BadRow(f"line {number + 1}", f"gzip cannot read it ({error}).") from None

    def records(self) -> Iterator[bytes]:
        count = 0
        try:
            for record in read_records(self._path, "GZIP" if self._is_gzipped else ""):
                count += 1
                self.bytes_read += len(record) + _RECORD_FRAME_BYTES
                yield record
        except tf.errors.DataLossError as error:
            raise BadRow(
                f"record {count + 1}",
                f"the file is damaged or is not TFRecord ({error.message}). The name of a gzipped "
                "file must end in .gz.",
            ) from None

    def _open(self) -> Any:
        if self._path == "-":
            return contextlib.nullcontext(sys.stdin.buffer)
        # Unlike GFile, `open` can read from a pipe.
        return (open if is_local(self._path) else tf.io.gfile.GFile)(self._path, "rb")

    def _count(self, data: bytes) -> bytes:
        self.bytes_read += len(data)
        return data

    def _not_text(self, number: int) -> BadRow:
        return BadRow(
            f"line {number}",
            f"this is not {self._encoding.removesuffix('-sig')} text. Save the file as UTF-8, or "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16.",
        )


class _Stream(io.RawIOBase):
    """A `read` function as a stream."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _format_of(path: str) -> str:
    for name, extensions in _FORMATS.items():
        if re.search(rf"\.({extensions})(-\d+-of-\d+)?(\.gz)?$", os.path.basename(path).lower()):
            return name
    raise ValueError(
        f"The name {path!r} does not tell the format. Add --format csv, jsonl or tfrecord."
    )
