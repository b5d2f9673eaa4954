"""How long a save of 1 GiB holds up training: four embedding tables and their Adagrad sums."""

import os
import sys
import time

import numpy as np
import tensorflow as tf
from turns import Turns

v1 = tf.compat.v1

TABLES, ROWS, WIDTH = 4, 2**19, 64
SAVE_EVERY = 3


def _model_fn(features, mode):
    initializer = v1.random_uniform_initializer()
    tables = [
        v1.get_variable(f"table_{i}", [ROWS, WIDTH], initializer=initializer) for i in range(TABLES)
    ]
    loss = tf.reduce_mean(tf.square([tf.gather(table, features) for table in tables]))
    train_op = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


class _TurnOfOneSave(tf.estimator.SessionRunHook):
    """Times a save with the steps on both sides of it, which may have to copy variables for it."""

    def __init__(self, folder):
        self._pending = os.path.join(folder, "checkpoint.pending")
        self._turns, self._runs = Turns(1), 0

    def before_run(self, run_context):
        self._runs += 1
        if self._runs % SAVE_EVERY == 0:
            self._turns.begin()

    def after_run(self, run_context, run_values):
        if self._runs % SAVE_EVERY == 1:
            # A write that is still under way must not fall into the next peer's turn.
            paused = time.perf_counter()
            while os.path.exists(self._pending):
                time.sleep(0.01)
            if self._turns.began is not None:
                self._turns.began += time.perf_counter() - paused
            self._turns.end()


def train(**settings):
    folder = sys.argv[2]
    config = tf.estimator.RunConfig(
        folder, save_checkpoints_steps=SAVE_EVERY, keep_checkpoint_max=1, **settings
    )
    ids = np.random.RandomState(0).randint(ROWS, size=(64, 128))
    tf.estimator.Estimator(_model_fn, config=config).train(
        lambda: tf.data.Dataset.from_tensor_slices(ids).repeat(), [_TurnOfOneSave(folder)]
    )


def floor():
    """One copy of as many bytes, by NumPy, into memory that is in use already."""
    state = np.ones([2 * TABLES, ROWS, WIDTH], np.float32)
    copy = np.ones_like(state)
    Turns(1).take(lambda: np.copyto(copy, state))
