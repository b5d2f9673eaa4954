"""Calls users' functions with the arguments that they ask for."""

from collections.abc import Callable
from typing import TypeVar

from ._tf.session import fn_args

__all__ = ["call_with", "fn_args"]

T = TypeVar("T")


def call_with(fn: Callable[..., T], /, **offered: object) -> T:
    """Calls `fn` with those of the `offered` keywords that it names."""
    names = fn_args(fn)
    return fn(**{name: value for name, value in offered.items() if name in names})
