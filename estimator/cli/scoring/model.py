"""An export as a function of rows: which fields it takes, and how a batch of them is fed."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from ...export.loading import AnyTensor, ExportPredictor
from ...graphs import op_types
from .fields import BadRow, Field, Row

_PARSERS = ("ParseExample", "ParseSingleExample", "ParseSequenceExample", "ParseSingleSequence")
_LISTS = {"O": "bytes_list", "f": "float_list", "i": "int64_list"}


class Model:
    """Scores rows with a predictor.

    Args:
        predictor: The loaded export.
        without: The optional fields that the input does not have.

    Attributes:
        takes_records: Whether the export's one input is serialized records, which it parses.
        fields: The features that it parses, as far as its graph shows them, or else its inputs.
    """

    def __init__(self, predictor: ExportPredictor, without: Sequence[str]) -> None:
        self._predictor = predictor
        self._inputs = predictor.feed_tensors
        tensors = list(self._inputs.values())
        if scalars := [name for name, tensor in self._inputs.items() if tensor.shape.rank == 0]:
            raise ValueError(
                f"The export's inputs {scalars} have no batch dimension, so they cannot take rows. "
                "Call it with estimator.load_predictor."
            )
        sizes = (tensor.shape.as_list()[0] for tensor in tensors if tensor.shape.rank)
        self._fixed_batch_size = next(filter(None, sizes), None)
        self.takes_records = len(tensors) == 1 and _is_parsed(tensors[0])
        if self.takes_records:
            fields = _parsed_fields(tensors[0])
        else:
            fields = [_input_field(name, tensor) for name, tensor in self._inputs.items()]
        optional = [field.name for field in fields if not field.required]
        if wrong := [name for name in without if name not in optional]:
            raise ValueError(
                f"--without names {wrong}, but the features that have defaults are {optional}."
            )
        self.fields = [field for field in fields if field.name not in without]
        self._varying = (
            [] if self.takes_records else [f for f in fields if f.required and not f.size]
        )

    def batches(self, rows: Iterable[Row], size: int) -> Iterator[list[Row]]:
        """A batch ends early where a dense input changes shape, as padding could alter results."""

        def shapes(row: Any) -> list[tuple[int, ...]]:
            return [row.values[field.name].shape for field in self._varying]

        for _, alike in itertools.groupby(rows, shapes):
            while batch := list(itertools.islice(alike, self._fixed_batch_size or size)):
                yield batch

    def predict(self, batch: list[Row]) -> dict[str, np.ndarray]:
        """Each output, with one entry for each row."""
        try:
            return self._run(batch)
        except tf.errors.InvalidArgumentError:
            for row in batch:
                try:
                    self._run([row])
                except tf.errors.InvalidArgumentError as error:
                    raise BadRow(row.place, f"the model rejects it. {_cause(error)}") from None
            raise

    def _run(self, batch: list[Row]) -> dict[str, np.ndarray]:
        filled = batch + batch[-1:] * ((self._fixed_batch_size or 0) - len(batch))
        rows: list[Any] = [row.values for row in filled]
        if self.takes_records:
            records = np.array([r if isinstance(r, bytes) else _example(r) for r in rows], object)
            (tensor,) = self._inputs.values()
            feeds: Any = records[:, None] if tensor.shape.rank == 2 else records
        else:
            feeds = {name: _stacked(name, rows, like) for name, like in self._inputs.items()}
        outputs = self._predictor(feeds)
        odd = [key for key, v in outputs.items() if getattr(v, "shape", ())[:1] != (len(rows),)]
        if odd := odd or [key for key, v in outputs.items() if not isinstance(v, np.ndarray)]:
            raise ValueError(
                f"The outputs {odd} are not dense with one entry for each row. Choose among the "
                f"others, {[key for key in outputs if key not in odd]}, with --outputs."
            )
        return {key: values[: len(batch)] for key, values in outputs.items()}


def _is_parsed(tensor: AnyTensor) -> bool:
    if not isinstance(tensor, tf.Tensor) or tensor.dtype != tf.string:
        return False
    # The parser may be in a function, such as the body of a loop.
    return bool(_parsers_of(tensor)) or any(
        name.startswith(_PARSERS) for name in op_types(tensor.graph)
    )


def _parsers_of(tensor: tf.Tensor) -> list[tf.Operation]:
    """The ops that parse `tensor` as a batch of `tf.train.Example`s."""
    parsers = []
    for op in tensor.consumers():
        if op.type in ("ParseExample", "ParseExampleV2"):
            parsers.append(op)
        elif op.type in ("Identity", "Reshape", "Squeeze"):
            parsers += _parsers_of(op.outputs[0])
    return parsers


def _parsed_fields(tensor: tf.Tensor) -> list[Field]:
    fields = {}
    for op in _parsers_of(tensor):
        dense_types, sparse_types = op.get_attr("Tdense"), op.get_attr("sparse_types")
        inputs = list(op.inputs)[2:]
        key_inputs = inputs[: len(inputs) - len(dense_types)]
        keys = [k.decode() for given in key_inputs for k in np.ravel(tf.get_static_value(given))]
        # The keys come in the order sparse, dense, ragged. TensorFlow 1's op has no ragged ones.
        ragged_types = op.get_attr("ragged_value_types") if op.type == "ParseExampleV2" else []
        dense = slice(len(sparse_types), len(sparse_types) + len(dense_types))
        for key, dtype in zip(keys, [*sparse_types, *dense_types, *ragged_types], strict=True):
            fields[key] = Field(key, np.dtype(dtype.as_numpy_dtype), (None,), required=False)
        defaults = inputs[len(key_inputs) :]
        for key, sizes, default in zip(
            keys[dense], op.get_attr("dense_shapes"), defaults, strict=True
        ):
            shape = tf.TensorShape(sizes).as_list()
            if None not in shape:
                required = default.shape.num_elements() == 0 and math.prod(shape) > 0
                fields[key] = Field(key, fields[key].dtype, tuple(shape), required)
    return sorted(fields.values(), key=lambda field: field.name)


def _input_field(name: str, tensor: AnyTensor) -> Field:
    dtype = np.dtype(tensor.dtype.as_numpy_dtype)
    if isinstance(tensor, tf.Tensor):
        shape = None if tensor.shape.rank is None else tuple(tensor.shape.as_list()[1:])
        return Field(name, dtype, shape, required=True)
    if tensor.shape.rank not in (None, 2):
        raise ValueError(
            f"The input {name!r} is sparse or ragged with {tensor.shape.rank} dimensions, and a "
            "row can fill only one of two. Call the export with estimator.load_predictor."
        )
    return Field(name, dtype, (None,), required=False)


def _example(values: dict[str, np.ndarray]) -> bytes:
    example = tf.train.Example()
    for name, array in values.items():
        feature = example.features.feature[name]
        getattr(feature, _LISTS[array.dtype.kind]).value.extend(array.ravel().tolist())
    return example.SerializeToString()


def _stacked(name: str, rows: list[dict[str, np.ndarray]], like: AnyTensor) -> Any:
    if isinstance(like, tf.Tensor):
        return np.stack([row[name] for row in rows])
    lists = [row.get(name, np.zeros(0, like.dtype.as_numpy_dtype)) for row in rows]
    values, lengths = np.concatenate(lists), [len(items) for items in lists]
    if isinstance(like, tf.RaggedTensor):
        return v1.ragged.RaggedTensorValue(values, np.cumsum([0, *lengths], dtype=np.int64))
    indices = np.argwhere(np.arange(max(lengths)) < np.array(lengths)[:, None])
    return v1.SparseTensorValue(indices, values, [len(rows), max(lengths)])


def _cause(error: tf.errors.OpError) -> str:
    """The reason in an error's message, without the op's name and traceback."""
    lines = map(str.strip, error.message.split("Original stack trace")[0].splitlines())
    return [line for line in lines if line and not line.startswith("[[")][-1]
