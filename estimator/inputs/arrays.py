"""`numpy_input_fn`, which feeds a model from arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from .columns import as_feedable, is_pandas
from .feeding import Batching, InputFnResult, Tensors

Arrays = np.ndarray | dict[str, ArrayLike]


def numpy_input_fn(
    x: Arrays,
    y: Arrays | None = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], InputFnResult]:
    """Returns an `input_fn` that feeds batches from arrays.

    The batches pass through a queue, so the arrays are not stored in the graph.

    Args:
        x: An array, or a dict of arrays, with one row per example.
        y: The labels in the same form, or None.
        batch_size: Rows in a batch. Batches run across epochs, so only the last can be short.
        num_epochs: Passes over the rows, or None for no end.
        shuffle: Whether to start at a random row and mix the rows in the queue. It must be given.
        queue_capacity: Rows that wait in the queue, which is also how far shuffling reaches.
        num_threads: Threads that feed the queue. Each makes all the passes.

    Returns:
        An `input_fn` that returns tensors laid out like `x`, or like `(x, y)` if there are labels.

    Raises:
        ValueError: `shuffle` is not a bool. The `input_fn` checks the other arguments when it is
            called, and raises `ValueError` or `TypeError` for arrays that are empty, differ in
            length or have a type that TensorFlow lacks.

    Example:
        input_fn = tf.compat.v1.estimator.inputs.numpy_input_fn(
            {"age": ages}, labels, num_epochs=None, shuffle=True
        )
        model.train(input_fn, steps=1000)
    """
    batching = Batching(batch_size, num_epochs, shuffle, queue_capacity, num_threads)

    def input_fn() -> InputFnResult:
        _check_layout(x, y)
        named = _named("x", x) | ({} if y is None else _named("y", y))
        columns = {name: as_feedable(name, values) for name, values in _in_row_order(named).items()}
        _check_lengths(columns)
        tensors = dict(zip(columns, batching.batches(list(columns.values())), strict=True))
        features = _laid_out_like("x", x, tensors)
        return features if y is None else (features, _laid_out_like("y", y, tensors))

    return input_fn


def _named(argument: str, data: Arrays) -> dict[str, ArrayLike]:
    """Keys each array by the name that errors use for it, such as `x['age']`."""
    if not isinstance(data, dict):
        return {argument: data}
    return {f"{argument}[{key!r}]": values for key, values in data.items()}


def _laid_out_like(argument: str, data: Arrays, tensors: dict[str, tf.Tensor]) -> Tensors:
    if not isinstance(data, dict):
        return tensors[argument]
    return {key: tensors[f"{argument}[{key!r}]"] for key in sorted(data)}


def _in_row_order(named: dict[str, Any]) -> dict[str, ArrayLike]:
    """Sorts pandas Series by their index, if every column is a Series indexed by row numbers.

    TensorFlow 2.15 read such a Series by label. If any column is of another kind, that would pair
    the wrong rows, so all the columns are then left to be read by position.
    """
    if all(
        is_pandas(values, "Series")
        and values.index.dtype.kind in "iu"
        and np.array_equal(np.sort(values.index), np.arange(len(values)))
        for values in named.values()
    ):
        return {name: values.sort_index() for name, values in named.items()}
    return named


def _check_layout(x: Arrays, y: Arrays | None) -> None:
    if not isinstance(x, (dict, np.ndarray)):
        raise TypeError(
            f"Received x of type {type(x).__name__}, expected a NumPy array or a dict of them. "
            "Convert it with np.asarray(), or use pandas_input_fn for a DataFrame."
        )
    if isinstance(x, dict) and not x:
        raise ValueError("Received an empty dict as x, expected at least one feature.")
    if isinstance(y, dict) and not y:
        raise ValueError("Received an empty dict as y. Pass y=None when there are no labels.")
    if isinstance(x, dict) and isinstance(y, dict) and (shared := x.keys() & y.keys()):
        raise ValueError(f"x and y both have the keys {sorted(shared)}. Rename them in one.")


def _check_lengths(columns: dict[str, np.ndarray]) -> None:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"Every array needs the same number of rows, at least one, but {found}.")
