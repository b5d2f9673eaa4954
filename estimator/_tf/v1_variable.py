"""Corrects the order of `tf.compat.v1.Variable`'s arguments."""

import inspect
from typing import Any

from tensorflow.compat import v1


def restore_positional_arguments() -> None:
    """Has `Variable(value, trainable, collections, ...)` mean what its signature and 1.15 say.

    The class is called through the private `_variable_call`, which in TensorFlow 2 takes its
    arguments in the order of the v2 class.
    """
    call = v1.Variable._variable_call.__func__
    names = list(inspect.signature(v1.Variable.__init__).parameters)[1:]

    def call_by_keyword(cls: type, *args: Any, **kwargs: Any) -> Any:
        if cls is not v1.Variable:
            return None  # A subclass has a signature of its own, and is constructed as usual.
        return call(cls, **dict(zip(names, args, strict=False)), **kwargs)

    v1.Variable._variable_call = classmethod(call_by_keyword)
