"""Trains with real Horovod on two ranks: `mpirun -np 2 python tools/horovod_check.py FOLDER`.

FOLDER must be new. Rank 0 reads ones and rank 1 threes, so each step adds their mean, 2, to the
weight. Each rank checks its own weights against that arithmetic. docs/schedulers.md says how to
build Horovod.
"""

import os
import sys

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


class FinalValues(tf.estimator.SessionRunHook):
    def begin(self):
        self.variables = {variable.op.name: variable for variable in v1.global_variables()}

    def end(self, session):
        self.values = session.run(self.variables)


def model_fn(features, mode):
    # The ranks start apart, so they agree only if rank 0's variables are broadcast.
    start = v1.constant_initializer(100 * hvd.rank())
    weight = v1.get_variable("weight", [], initializer=start)
    table = v1.get_variable("table", [3], initializer=start)
    row = tf.gather(table, tf.cast(features // 2, tf.int32))
    loss = -(weight + tf.reduce_sum(row)) * tf.reduce_mean(features)
    optimizer = hvd.DistributedOptimizer(v1.train.GradientDescentOptimizer(1.0))
    train_op = optimizer.minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def input_fn():
    return tf.data.Dataset.from_tensors([1.0 + 2 * hvd.rank()]).repeat()


def check(title, folder, limit, expected_step, *, shared=False, **settings):
    is_first = hvd.rank() == 0
    saving = {"save_checkpoints_steps": 7} if is_first else {"save_checkpoints_secs": None}
    model_dir = os.path.join(sys.argv[1], folder) if is_first or shared else None
    config = tf.estimator.RunConfig(model_dir, **saving, **settings)
    final = FinalValues()
    hooks = [hvd.BroadcastGlobalVariablesHook(0), final]
    if is_first:  # Programs usually log on one rank, so the ranks' steps fetch different tensors.
        hooks.append(tf.estimator.LoggingTensorHook(["Mean:0"], every_n_iter=3))
    model = tf.estimator.Estimator(model_fn, config=config).train(input_fn, hooks, **limit)

    table = np.array([0.5, 1.5, 0]) * expected_step  # Each rank uses one row.
    expected = {"global_step": expected_step, "weight": 2 * expected_step, "table": table}
    np.testing.assert_equal(final.values, expected)
    if is_first:
        np.testing.assert_equal({n: model.get_variable_value(n) for n in expected}, expected)
        print(f"ok: {title}", flush=True)


def main():
    hvd.init()
    if hvd.size() != 2 or len(sys.argv) != 2:
        raise SystemExit(__doc__)
    check("rank 1 has no model_dir", "apart", {"steps": 300}, 300)
    check("rank 0 resumes, and rank 1 starts from nothing", "apart", {"steps": 20}, 320)
    check("max_steps", "apart", {"max_steps": 330}, 330)
    check("both ranks have one folder", "shared", {"steps": 30}, 30, shared=True)
    check("both ranks resume from it", "shared", {"steps": 30}, 60, shared=True)
    check("speed options", "fused", {"steps": 50}, 50, steps_per_execution=10, jit_compile=True)
    check("background saves", "background", {"steps": 30}, 30, async_checkpoints=True)


if __name__ == "__main__":
    main()
