"""The child processes of the tests of background saves: `python -m background_tasks PROGRAM`."""

import contextlib
import faulthandler
import re
import signal
import sys
from pathlib import Path

import tensorflow as tf

from tests import models
from tests.checkpoints.background import HeldWrites
from tests.distribute import tasks
from tests.distribute.clusters import wait_until

v1 = tf.compat.v1


def synchronous():
    """The model has a variable that the chief cannot copy without the other worker."""
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def train(folder, hooks, max_steps=12, **config):
        config |= {"checkpoint_input": True, "save_checkpoints_steps": 4}
        model = models.make(folder, tasks.regression, train_distribute=strategy, **config)
        model.train(tasks.rows(shuffle=True), hooks, max_steps=max_steps)

    train("blocking", [])
    with HeldWrites() as held:
        train("background", [held], async_checkpoints=True)
    tasks.report(in_background=held.steps)

    # The other worker gets a signal while the chief's save of step 4 is in flight.
    interrupt = models.AtRun(6, lambda context: signal.raise_signal(signal.SIGTERM))
    with HeldWrites() as held:
        hooks = [interrupt] if tasks.ME == "worker0" else [held]
        train("signalled", hooks, async_checkpoints=True)


def parameter_server():
    model = models.make("model", tasks.adding, async_checkpoints=True, save_checkpoints_steps=4)
    with HeldWrites() as held:
        tasks.run_job(model, models.numbers(), 12, [held])
    tasks.report(in_background=held.steps)


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _large_model(features, mode):
    """Has 256 MiB: a resource and a reference variable for each of a dense and a sparse update."""
    updates, shape = [], [2**14, 2**10]
    # A step allocates nothing, since what it adds is a variable too, though one that is not saved.
    local = [v1.GraphKeys.LOCAL_VARIABLES]
    increment = v1.get_variable(
        "increment", shape, initializer=v1.ones_initializer(), trainable=False, collections=local
    )
    for use_resource in (True, False):
        with v1.variable_scope(str(use_resource), use_resource=use_resource):
            dense, sparse = models.weight("dense", shape), models.weight("sparse", shape)
        updates += [
            dense.assign_add(increment, read_value=False),
            v1.scatter_add(sparse, [0], tf.ones([1, shape[1]])).op,
        ]
    with tf.control_dependencies(updates):
        train_op = v1.train.get_global_step().assign_add(1)
    return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=train_op)


def memory():
    """Reports the MiB by which each kind of save raises the peak memory."""
    for name, in_background in (("blocking", False), ("background", True)):
        config = {"async_checkpoints": in_background, "save_checkpoints_steps": 3}
        with HeldWrites(lag=1) as held, contextlib.suppress(KeyboardInterrupt):
            model = models.make(name, _large_model, keep_checkpoint_max=1, **config)
            model.train(models.ones, [held, _PeakMemory(name)])


class _PeakMemory(tf.estimator.SessionRunHook):
    """Watches the save of step 3. Any before it is over by then, and its memory is free."""

    def __init__(self, name):
        self._name, self._runs = name, 0

    def after_run(self, run_context, run_values):
        self._runs += 1
        if self._runs in (2, 5):
            wait_until(lambda: not Path(self._name, "checkpoint.pending").exists())
        if self._runs == 2:
            Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
            self._before = _megabytes("VmRSS")
        if self._runs == 5:
            tasks.report(**{self._name: _megabytes("VmHWM") - self._before})
            raise KeyboardInterrupt  # This ends training without one more save.


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)  # So that a test can show where a task is stuck.
    globals()[sys.argv[1]]()
