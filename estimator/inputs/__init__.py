"""Input functions over NumPy arrays and pandas frames."""

from .arrays import numpy_input_fn
from .frames import pandas_input_fn

__all__ = ["numpy_input_fn", "pandas_input_fn"]
