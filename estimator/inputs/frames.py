"""`pandas_input_fn`, which feeds a model from a DataFrame."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .columns import as_feedable, is_pandas
from .feeding import Batching, InputFnResult

if TYPE_CHECKING:  # pandas is optional.
    import pandas as pd


def pandas_input_fn(
    x: "pd.DataFrame",
    y: "pd.Series | pd.DataFrame | None" = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int | None = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], InputFnResult]:
    """Returns an `input_fn` that feeds batches from a copy of a DataFrame.

    String, categorical and nullable columns arrive as their plain values. A missing float
    arrives as NaN; any other missing value is an error.

    Args:
        x: The features, a DataFrame.
        y: A Series, a DataFrame (for a dict of labels) or None. It must have the index of `x`.
        batch_size: Rows in a batch. Batches run across epochs, so only the last can be short.
        num_epochs: Passes over the rows, or None for no end.
        shuffle: Whether to start at a random row and mix the rows in the queue. It must be given.
        queue_capacity: Rows that wait in the queue. None sizes it to hold the whole frame.
        num_threads: Threads that feed the queue. Each makes all the passes.
        target_column: A name for the labels, which no column of `x` may have.

    Returns:
        An `input_fn` that returns a dict with a tensor for each column, and the labels if any.

    Raises:
        TypeError: `x` is not a DataFrame, or `target_column` is not a string.
        ValueError: `shuffle` is not a bool, `y` is not a Series or DataFrame with the index of `x`,
            or `x` has the `target_column`. The `input_fn` checks the values when it is called.

    Example:
        input_fn = tf.compat.v1.estimator.inputs.pandas_input_fn(
            table[["age", "city"]], table["bought"], shuffle=False
        )
        print(model.evaluate(input_fn))
    """
    batching = Batching(batch_size, num_epochs, shuffle, queue_capacity, num_threads)
    if not isinstance(target_column, str):
        raise TypeError(f"Received target_column={target_column!r}, expected a string.")
    if not is_pandas(x, "DataFrame"):
        raise TypeError(
            f"Received x of type {type(x).__name__}, expected a pandas DataFrame. Use "
            "numpy_input_fn for arrays, and to_frame() for a Series."
        )
    if y is not None:
        _check_labels(x, y, target_column)
        y = y.copy()
    x = x.copy()

    def input_fn() -> InputFnResult:
        columns = _columns("x", x) + ([] if y is None else _columns("y", y))
        if not columns or not len(x):
            raise ValueError(f"x has shape {x.shape}, expected at least one value.")
        tensors = batching.batches(columns)
        width = len(x.columns)
        features = dict(zip(x.columns, tensors[:width], strict=True))
        if y is None:
            return features
        if y.ndim == 1:
            return features, tensors[width]
        return features, dict(zip(y.columns, tensors[width:], strict=True))

    return input_fn


def _columns(argument: str, data: "pd.Series | pd.DataFrame") -> list[np.ndarray]:
    if data.ndim == 1:
        return [as_feedable(argument, data)]
    if repeated := list(data.columns[data.columns.duplicated()].unique()):
        raise ValueError(f"{argument} has several columns named {repeated}. Rename or drop them.")
    return [as_feedable(f"{argument}[{key!r}]", column) for key, column in data.items()]


def _check_labels(x: "pd.DataFrame", y: "pd.Series | pd.DataFrame", target_column: str) -> None:
    if target_column in x:
        raise ValueError(
            f"x has a column named {target_column!r}, which is also the target_column. Drop it "
            "from x if it holds the labels, or pass another target_column."
        )
    if not is_pandas(y, "Series", "DataFrame"):
        raise ValueError(
            f"Received y of type {type(y).__name__}, expected a Series or DataFrame. Wrap it "
            "with pd.Series(y, index=x.index)."
        )
    if not (x.index.equals(y.index) or np.array_equal(x.index, y.index)):
        raise ValueError(
            f"x and y need the same index in the same order, but x has {x.index} and y has "
            f"{y.index}. Align them with y.loc[x.index], or call reset_index(drop=True) on both."
        )
