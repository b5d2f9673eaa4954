"""Writes results as JSON Lines, CSV or TSV. A file appears whole or not at all."""

import base64
import contextlib
import io
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ... import storage
from ...paths import is_local
from ..output import for_json, write_csv
from .fields import BadRow, Row
from .request import Request

gfile = tf.io.gfile

Outputs = dict[str, np.ndarray]


@contextlib.contextmanager
def opened_writer(request: Request) -> Iterator[Callable[[list[Row], Outputs], object]]:
    """Yields a function that writes the outputs of one batch."""
    as_text = _Csv(request.delimiter) if request.delimiter else _json_lines
    with _opened(request.output) as file:
        yield lambda batch, outputs: file.write(as_text(batch, outputs).encode())


@contextlib.contextmanager
def _opened(path: str | None) -> Iterator[Any]:
    if path is None:
        yield sys.stdout.buffer
        return
    if storage.is_folder(path) or not storage.is_folder(os.path.dirname(path) or "."):
        raise ValueError(f"Expected a file in an existing folder for --output, received {path!r}.")
    if is_local(path) and os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # A rename would replace a pipe, or /dev/null.
            yield device
        return
    path = os.path.realpath(path) if is_local(path) else path
    draft = f"{path}.tmp{uuid.uuid4().hex}"
    try:
        with gfile.GFile(draft, "wb") as file:
            yield file
        gfile.rename(draft, path, overwrite=True)
    finally:
        if gfile.exists(draft):
            gfile.remove(draft)


def _json_lines(batch: list[Row], outputs: Outputs) -> str:
    encode = json.JSONEncoder(ensure_ascii=False, default=_from_bytes).encode
    columns = [
        _listed(values) if _is_finite(values) else for_json(_listed(values))
        for values in outputs.values()
    ]
    return "".join(
        encode(for_json(row.kept) | dict(zip(outputs, values, strict=True))) + "\n"
        for row, *values in zip(batch, *columns, strict=True)
    )


class _Csv:
    """An output with several values in a row gets the columns `NAME_0`, `NAME_1` and so on."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._header: list[str] = []

    def __call__(self, batch: list[Row], outputs: Outputs) -> str:
        flat = {key: values.reshape(len(batch), -1) for key, values in outputs.items()}
        header = list(batch[0].kept)
        for key, values in flat.items():
            width = values.shape[1]
            header += [key] if width == 1 else [f"{key}_{index}" for index in range(width)]
        if self._header and header != self._header:
            cause = "an output changes its length here, which CSV cannot hold. Write JSON Lines."
            raise BadRow(batch[0].place, cause)
        rows = [] if self._header else [header]
        self._header = header
        for row, *parts in zip(batch, *map(_listed, flat.values()), strict=True):
            rows.append([_cell(item) for part in (row.kept.values(), *parts) for item in part])
        text = io.StringIO()
        write_csv(rows, text, self._delimiter)
        return text.getvalue()


def _is_finite(values: np.ndarray) -> bool:
    return values.dtype.kind == "O" or bool(np.isfinite(values).all())


def _listed(values: np.ndarray) -> list[Any]:
    """Through text, a float32 prints as 0.1 and not as 0.10000000149011612."""
    is_narrow = values.dtype in (np.float16, np.float32)
    return (values.astype(str).astype(np.float64) if is_narrow else values).tolist()


def _from_bytes(value: bytes) -> str | dict[str, str]:
    """Bytes that are not UTF-8 take the form that TensorFlow Serving gives them."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(value).decode()}


def _cell(value: Any) -> Any:
    value = _from_bytes(value) if isinstance(value, bytes) else value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_from_bytes)
    return value
