"""Holds a background save in flight for a known number of steps."""

import contextlib
import threading

import mock
import tensorflow as tf

from estimator.checkpoints import durable

PATIENCE_SECS = 120


class HeldWrites(tf.estimator.SessionRunHook):
    """Within `with`, a background save writes nothing until training is `lag` steps past it.

    A checkpoint with the right values then proves both that they were copied and that training
    went on. `before_write(step)` is called on the writing thread, and may raise.

    Attributes:
        steps: The steps that were saved in the background.
    """

    def __init__(self, lag=2, before_write=lambda step: None):
        self.steps = []
        self._lag, self._before_write = lag, before_write
        self._reached, self._moved = 0, threading.Condition()
        self._patches = contextlib.ExitStack()

    def __enter__(self):
        write, training_thread = durable.write_tensors, threading.current_thread()

        def held(saver, session, prefix, options):
            if threading.current_thread() is not training_thread and ".input-" not in prefix:
                step = int(prefix.rpartition("-")[2])
                self.steps.append(step)
                with self._moved:
                    assert self._moved.wait_for(
                        lambda: self._reached >= step + self._lag, PATIENCE_SECS
                    ), "Training did not go on."
                self._before_write(step)
            write(saver, session, prefix, options)

        self._patches.enter_context(mock.patch.object(durable, "write_tensors", held))
        return self

    def __exit__(self, *error):
        self._patches.close()

    def begin(self):
        self._step = tf.compat.v1.train.get_global_step().read_value()

    def after_run(self, run_context, run_values):
        with self._moved:
            self._reached = run_context.session.run(self._step)
            self._moved.notify_all()
