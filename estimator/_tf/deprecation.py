"""Keeps TensorFlow from warning users about deprecated calls that this package makes."""

# `silence` is a context manager. TensorFlow has no public switch for these warnings.
from tensorflow.python.util.deprecation import silence

__all__ = ["silence"]
