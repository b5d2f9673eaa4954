"""Both workers of a launch run this, first with an Estimator and then in a bare loop."""

import json
import sys
from pathlib import Path

import tensorflow as tf

from estimator import recipes

v1 = tf.compat.v1

folder, task = Path(sys.argv[1]), tf.estimator.RunConfig()
strategy = v1.distribute.experimental.MultiWorkerMirroredStrategy()
seen = {}


class Flag(v1.train.SessionRunHook):
    """Creates the stop file of the second worker alone, and notes the final values."""

    def __init__(self, name, runs):
        self.name, self.runs, self.path = name, runs, folder / f"{name}.{task.task_type}.stop"

    def begin(self):
        self.variables = {v.op.name: v.read_value() for v in v1.global_variables()}

    def after_run(self, run_context, run_values):
        self.runs -= 1
        if self.runs == 0 and not task.is_chief:
            self.path.touch()

    def end(self, session):
        seen[self.name] = {name: v.tolist() for name, v in session.run(self.variables).items()}


def input_fn():
    rows = [1.0, 1.0, 1.0] if task.is_chief else [3.0, 3.0, 3.0]
    if not task.is_chief:
        rows[1] = 1e38  # The loss is finite, and the scaled gradient is not.
    return tf.data.Dataset.from_tensor_slices(rows).concatenate(
        tf.data.Dataset.from_tensors(rows[0]).repeat(50)
    )


def model_fn(features, mode):
    w = v1.get_variable("w", [], regularizer=tf.nn.l2_loss)
    recipes.quantize_activations(tf.minimum(features, 3.0), "x", training=True)
    train_op = recipes.minimize(
        w * features,
        recipes.dynamic_loss_scale(16),
        recipes.accumulate(2),
        v1.train.GradientDescentOptimizer(0.5),
        recipes.MovingAverage(0.5),
    )
    watch = recipes.TrainingMetricsHook(
        lambda: {"mean": v1.metrics.mean(features)}, every_n_batches=2
    )
    seen["metrics"] = watch
    scaffold = recipes.fine_tune(folder / "source")
    return tf.estimator.EstimatorSpec(
        mode, None, w + 0, train_op, training_hooks=[watch], scaffold=scaffold
    )


flag = Flag("estimator", 5)
model = tf.estimator.Estimator(model_fn, folder / "model", task.replace(train_distribute=strategy))
model.train(input_fn, [flag, recipes.stop_when_file_exists(flag.path, every_secs=0)])
seen["metrics"] = float(seen["metrics"].latest["mean"])


def replica_fn():
    loss = v1.get_variable("u", initializer=0.0) * (1.0 if task.is_chief else 3.0)
    return recipes.minimize(loss, v1.train.GradientDescentOptimizer(1.0))


with tf.Graph().as_default():
    with strategy.scope():
        v1.train.get_or_create_global_step()
        train_op = strategy.run(replica_fn)
    flag = Flag("bare", 3)
    stop = recipes.stop_when_file_exists(flag.path, every_secs=0, strategy=strategy)
    config = strategy.update_config_proto(v1.ConfigProto(isolate_session_state=True))
    creator = v1.train.ChiefSessionCreator(master=task.master, config=config)
    with v1.train.MonitoredSession(creator, [flag, stop]) as session:
        while not session.should_stop():
            session.run(train_op)

(folder / f"{task.task_type}.json").write_text(json.dumps(seen))
