"""Turns the errors that a user's files can cause into one line, without a traceback."""

import contextlib
import os
import sys
from collections.abc import Iterator

# What a shell reports for a program that wrote into a closed pipe.
_BROKEN_PIPE = 141


@contextlib.contextmanager
def failing_with(code: int) -> Iterator[None]:
    """Imports TensorFlow quietly, and exits with `code` if the block meets bad input."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_BROKEN_PIPE)
    except (ValueError, OSError, tf.errors.OpError) as error:
        print(f"estimator: {getattr(error, 'message', error)}", file=sys.stderr)
        sys.exit(code)
