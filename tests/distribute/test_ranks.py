"""Horovod's pattern for an Estimator, on two ranks whose ops are stand-ins for Horovod's.

Run as a program, this file is one rank: `python -m tests.distribute.test_ranks RANK DESCRIPTOR`.
"""

import json
import socket
import subprocess
import sys
from multiprocessing.connection import Connection

import numpy as np
import tensorflow as tf

from tests import models
from tests.distribute.clusters import PATIENCE_SECS
from tests.dropin.processes import environment

v1 = tf.compat.v1


def run_rank(rank, link):
    def from_both(tensor, combine):
        """An op that waits for the other rank's, as each of Horovod's does."""

        def exchange(own):
            link.send(own)
            other = link.recv()
            return np.asarray(combine([other, own] if rank else [own, other]), own.dtype)

        return tf.reshape(tf.numpy_function(exchange, [tensor], tensor.dtype), tensor.shape)

    class Averaging(v1.train.Optimizer):
        def __init__(self, inner):
            super().__init__(use_locking=False, name="Averaging")
            self.inner = inner

        def compute_gradients(self, *args, **kwargs):
            pairs = self.inner.compute_gradients(*args, **kwargs)
            return [(from_both(gradient, np.mean), weight) for gradient, weight in pairs]

        def apply_gradients(self, *args, **kwargs):
            return self.inner.apply_gradients(*args, **kwargs)

    class Broadcast(tf.estimator.SessionRunHook):
        def begin(self):
            first = lambda both: both[0]  # noqa: E731
            self.ops = [v.assign(from_both(v.read_value(), first)) for v in v1.global_variables()]
            self.values = v1.global_variables()

        def after_create_session(self, session, coord):
            for op in self.ops:
                session.run(op)

        def end(self, session):
            print(json.dumps([float(value) for value in session.run(self.values)]))

    def model_fn(features, mode):
        loss = -v1.get_variable("w", initializer=100.0 * rank) * tf.reduce_mean(features)
        optimizer = Averaging(v1.train.GradientDescentOptimizer(1.0))
        train_op = optimizer.minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    def input_fn():
        return models.ones().map(lambda x: x + 2 * rank)

    saving = {"save_checkpoints_secs": None} if rank else {"save_checkpoints_steps": 1}
    for folder, limit in [
        (None, {"steps": 3}),
        (None, {"steps": 2}),  # Rank 1 starts from nothing, and is sent the step with the weights.
        (None, {"max_steps": 7}),
        ("model", {"steps": 3}),
    ]:
        model = models.make(folder if rank else "model", model_fn, **saving)
        model.train(input_fn, [Broadcast()], **limit)


def test_two_ranks_take_the_same_steps_and_only_the_first_saves(tmp_path):
    processes = []
    try:
        for rank, end in enumerate(socket.socketpair()):
            with end:
                processes.append(
                    subprocess.Popen(
                        [sys.executable, "-m", __name__, str(rank), str(end.fileno())],
                        cwd=tmp_path,
                        env=environment(PYTHONPATH=models.ROOT, TMPDIR=str(tmp_path)),
                        pass_fds=[end.fileno()],
                        stdout=subprocess.PIPE,
                    )
                )
        outputs = [process.communicate(timeout=PATIENCE_SECS)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()

    # Each step adds the mean of 1 and 3 to the weight.
    expected = [[step, 2 * step] for step in (3, 5, 7, 10)]
    assert [list(map(json.loads, output.splitlines())) for output in outputs] == [expected] * 2
    assert models.saved_steps(tmp_path / "model") == [6, 7, 8, 9, 10]
    assert models.variables(models.make(tmp_path / "model")) == {"global_step": 10, "w": 20}


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), Connection(int(sys.argv[2])))
