"""TensorFlow's own `ProfilerHook`, changed so that a program can create it in eager mode.

A subclass would not do: on 2.15, `tf.estimator.ProfilerHook` is `tf.compat.v1.train.ProfilerHook`.
"""

import functools
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

ProfilerHook = v1.train.ProfilerHook
_initialize, _begin = ProfilerHook.__init__, ProfilerHook.begin


@functools.wraps(_initialize)
def _initialize_in_a_graph(hook: Any, *args: Any, **kwargs: Any) -> None:
    # The constructor opens a summary writer, which TensorFlow refuses to do in eager mode.
    with (tf.Graph() if tf.executing_eagerly() else v1.get_default_graph()).as_default():
        _initialize(hook, *args, **kwargs)


@functools.wraps(_begin)
def _begin_with_an_open_writer(hook: Any) -> None:
    # An earlier call of `train` may have closed the writer that the constructor opened.
    hook._file_writer = v1.summary.FileWriterCache.get(hook._file_writer.get_logdir())
    _begin(hook)


ProfilerHook.__init__, ProfilerHook.begin = _initialize_in_a_graph, _begin_with_an_open_writer
