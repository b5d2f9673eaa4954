"""Puts back what NumPy has removed since 1.18 and programs of that time use."""

import functools
import math
import sys
import warnings
from collections.abc import Callable
from typing import Any

from ..import_hooks import after_import
from .removed_from_python import add_missing, put_back


def _in1d(first: Any, second: Any, *args: Any, **kwargs: Any) -> Any:
    return sys.modules["numpy"].isin(first, second, *args, **kwargs).ravel()


def _asfarray(a: Any, dtype: Any = float) -> Any:
    np = sys.modules["numpy"]
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


# A string is the name that the same thing has in NumPy today.
REMOVED: dict[str, Any] = {
    **{kind.__name__: kind for kind in (bool, complex, float, int, object, str)},
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], math.inf),
    "NINF": -math.inf,
    "NAN": math.nan,
    "NaN": math.nan,
    "alen": lambda a: len(sys.modules["numpy"].atleast_1d(a)),
    "alltrue": "all",
    "asfarray": _asfarray,
    "asscalar": lambda a: a.item(),
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "in1d": _in1d,
    "int0": "intp",
    "long": int,
    "mat": "asmatrix",
    "math": math,
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "unicode": str,
    "unicode_": "str_",
    "warnings": warnings,
}

REMOVED_FROM_ARRAYS: dict[str, Any] = {
    "ptp": lambda array, *args, **kwargs: sys.modules["numpy"].ptp(array, *args, **kwargs),
    "tostring": "tobytes",  # Nearly every old writer of TFRecords calls it.
}

# For each function, the keywords that it lost and their new names. None means "by position only".
RENAMED_KEYWORDS: dict[str, dict[str, str | None]] = {
    "nanpercentile": {"interpolation": "method"},
    "nanquantile": {"interpolation": "method"},
    "percentile": {"interpolation": "method"},
    "quantile": {"interpolation": "method"},
    "reshape": {"newshape": None},
}


def _with_old_keywords(function: Callable, renamed: dict[str, str | None]) -> Callable:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for old in renamed.keys() & kwargs.keys():
            if new := renamed[old]:
                kwargs[new] = kwargs.pop(old)
            else:
                args = (*args, kwargs.pop(old))
        return function(*args, **kwargs)

    return call


def _with_binary_mode(fromstring: Callable, frombuffer: Callable) -> Callable:
    @functools.wraps(fromstring)
    def call(string: Any, dtype: Any = float, count: int = -1, sep: str = "", **kwargs: Any) -> Any:
        if sep:
            return fromstring(string, dtype, count, sep=sep, **kwargs)
        data = string.encode() if isinstance(string, str) else string
        return frombuffer(data, dtype, count, **kwargs).copy()

    return call


def _restore_names() -> None:
    np: Any = sys.modules["numpy"]
    add_missing(np, REMOVED)
    for name, renamed in RENAMED_KEYWORDS.items():
        setattr(np, name, _with_old_keywords(getattr(np, name), renamed))
    np.fromstring = _with_binary_mode(np.fromstring, np.frombuffer)
    if hasattr(np, "exceptions"):
        add_missing(np, {name: getattr(np.exceptions, name) for name in np.exceptions.__all__})
    for name, value in REMOVED_FROM_ARRAYS.items():
        # Early releases of NumPy 2 keep the name on the class, and raise when an array uses it.
        if not hasattr(np.empty(0), name):
            put_back(np.ndarray, name, value)


@functools.cache
def restore() -> None:
    """Has NumPy get its old names when it is imported. A second call does nothing."""
    after_import("numpy", _restore_names)
