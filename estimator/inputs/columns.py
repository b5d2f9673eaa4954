"""Turns a column of user data into an array that a session accepts, or says why it cannot."""

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd

_TEXT = (str, bytes)


def is_pandas(values: object, *class_names: str) -> bool:
    """Whether `values` is of one of pandas' classes. pandas is optional, so it is not imported."""
    return any(
        cls.__name__ in class_names and cls.__module__.partition(".")[0] == "pandas"
        for cls in type(values).__mro__
    )


def as_feedable(name: str, values: ArrayLike) -> np.ndarray:
    """Returns `values` as an array of numbers, booleans or strings. Arrays are not copied."""
    if is_pandas(values, "Series", "Index", "ExtensionArray"):
        values = _from_pandas(name, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"Cannot feed {name}: its rows differ in shape. Pad them.") from error
    if array.ndim == 0:
        raise TypeError(
            f"Cannot feed {name}: expected a dense array with one row per example, received "
            f"{type(values).__name__} with no rows."
        )
    if array.dtype.kind == "T":  # NumPy 2's strings of any length
        array = array.astype(object)
    if array.dtype.kind == "O":
        _check_strings(name, array)
    try:
        tf.as_dtype(array.dtype)
    except TypeError:
        raise TypeError(
            f"Cannot feed {name}: TensorFlow has no type for {array.dtype}. Convert it to "
            "numbers or strings with astype(), or leave it out."
        ) from None
    return array


def _from_pandas(name: str, column: "pd.Series") -> np.ndarray:
    """Unwraps string, categorical and nullable columns. Only floats can hold a missing value."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return np.asarray(column)
    dtype = column.dtype.categories.dtype if column.dtype.name == "category" else column.dtype
    if dtype.kind in "biuf":
        dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))  # nullable, sparse
    if dtype.kind == "f":
        return column.to_numpy(dtype=dtype, na_value=np.nan)
    missing = np.flatnonzero(column.isna())
    if missing.size:
        raise ValueError(
            f"Cannot feed {name}: {missing.size} of its values are missing, the first in row "
            f"{missing[0]}, and only floats can be missing in a tensor. Use fillna() or dropna()."
        )
    return column.to_numpy(dtype=dtype if dtype.kind in "biu" else object)


def _check_strings(name: str, array: np.ndarray) -> None:
    """Checks an array of objects. TensorFlow reads it as strings, and would fail during a run."""
    if all(issubclass(kind, _TEXT) for kind in set(map(type, array.flat))):
        return
    index, value = next(item for item in np.ndenumerate(array) if not isinstance(item[1], _TEXT))
    raise TypeError(
        f"Cannot feed {name}: a column of objects must hold only strings, but row {index[0]} "
        f"holds {value!r:.60} ({type(value).__name__}). Fill in missing values, or convert the "
        "column to numbers with astype()."
    )
