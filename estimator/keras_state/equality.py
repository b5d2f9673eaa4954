"""Makes `==` and `!=` compare the values of tensors in code that is written for Keras 3.

In a graph that is not a `tf.function`, `a == b` means `a is b`. Keras 3, and the layers, losses
and metrics that people write for it, mean the values, and would silently compute with `False`.

TensorFlow has no public way to change this. `tf.experimental.dispatch_for_api` dispatches only on
extension types, and `enable_tensor_equality` has no effect in such a graph. Nor is it enough to
know that a layer is running: TensorFlow's own v1 control flow compares tensors by identity while it
adds the layer's ops. So the handlers look at which package the comparison is written in.
"""

import sys
from collections.abc import Callable

import tensorflow as tf

from .build import GraphBuild

_PACKAGES_THAT_MEAN_IDENTITY = {"tensorflow", *sys.stdlib_module_names}
# The frames above `_means_values` are the handler, the patched operator, and its caller.
_CALLER_DEPTH = 3


def equal(build: GraphBuild, original: Callable, tensor: tf.Tensor, other: object) -> object:
    """Handles `tensor == other`."""
    compare = tf.equal if _means_values(build, tensor, other) else original
    return compare(tensor, other)


def not_equal(build: GraphBuild, original: Callable, tensor: tf.Tensor, other: object) -> object:
    """Handles `tensor != other`."""
    compare = tf.not_equal if _means_values(build, tensor, other) else original
    return compare(tensor, other)


def _means_values(build: GraphBuild, tensor: tf.Tensor, other: object) -> bool:
    package = sys._getframe(_CALLER_DEPTH).f_globals.get("__name__", "").partition(".")[0]
    if other is None or package in _PACKAGES_THAT_MEAN_IDENTITY:
        return False
    thread = build.thread
    is_called_by_keras = thread.layer_method or thread.compares_values or build.in_optimizer_step
    return bool(package == "keras" or is_called_by_keras) and tf.is_symbolic_tensor(tensor)
