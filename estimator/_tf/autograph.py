"""What AutoGraph rewrites. Strategies that run replicas in threads apply it to all they call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.autograph.core import config

# This package has no Python control flow on tensors, and rewriting it takes seconds.
config.CONVERSION_RULES += (config.DoNotConvert(__name__.partition(".")[0]),)

_UNTHREADED = (tf.distribute.OneDeviceStrategy, tf.compat.v1.distribute.OneDeviceStrategy)


def convert_for_replicas(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Applies AutoGraph to a user's function if the current strategy would have applied it."""
    if not tf.distribute.has_strategy() or isinstance(tf.distribute.get_strategy(), _UNTHREADED):
        return fn
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(fn, autograph.control_status_ctx())
