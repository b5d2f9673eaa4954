"""Lets a size be a whole float, as in TensorFlow 1.15.

Programs compute sizes such as `num_units / 2`, which is a float in Python 3.
"""

import numpy as np
import tensorflow as tf

_FLOATS = (float, np.floating)


def accept_whole_floats() -> None:
    """Changes `Dimension`, through which every `TensorShape` converts its sizes."""
    dimension = tf.compat.v1.Dimension
    initialize = dimension.__init__

    def __init__(self: object, value: object) -> None:
        is_whole = isinstance(value, _FLOATS) and float(value).is_integer()
        initialize(self, int(value) if is_whole else value)  # type: ignore[call-overload]

    dimension.__init__ = __init__
