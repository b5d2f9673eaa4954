"""Private names behind file access."""

import traceback

import tensorflow as tf
from tensorflow.python.client import session
from tensorflow.python.lib.io import _pywrap_file_io


def get_children(directory: str) -> list[str]:
    """Lists a folder. `tf.io.gfile.listdir` reports any failed request as a missing folder."""
    names = _pywrap_file_io.GetChildren(tf.compat.as_bytes(directory))
    return [tf.compat.as_str_any(name) for name in names]


def came_from_a_session(error: BaseException) -> bool:
    """Whether `Session.run` raised `error`. The error itself does not record that."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals is vars(session) for frame, _ in frames)
