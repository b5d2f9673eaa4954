"""Programs that count a step's round trips, and end where no vote was planned. See `tasks.py`."""

import contextlib
import faulthandler
import json
import os
import signal
import sys
from unittest import mock

import numpy as np
import tensorflow as tf

from estimator.distribute.synchronous import group, schedule
from tests import models
from tests.distribute.tasks import ME, regression, report, rows, step_of

v1 = tf.compat.v1


class OpsOfAStep(tf.estimator.SessionRunHook):
    """Traces the second step, for the ops that each task runs and the bytes that they receive."""

    def __init__(self):
        self.runs = 0

    def before_run(self, run_context):
        self.runs += 1
        if self.runs == 2:
            options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
            options.output_partition_graphs = True
            return tf.estimator.SessionRunArgs([], options=options)
        return None

    def after_run(self, run_context, run_values):
        if self.runs == 2:
            graphs = run_values.run_metadata.partition_graphs
            self.nodes = [node for graph in graphs for node in graph.node]
            self.stats = run_values.run_metadata.step_stats.dev_stats

    def collectives(self):
        return sum(node.op.startswith("Collective") for node in self.nodes)

    def transfers(self):
        """How many tensors go from one task to another."""
        return sum(
            node.attr["send_device"].s != node.attr["recv_device"].s
            for node in self.nodes
            if node.op == "_Recv"
        )

    def largest_output(self):
        """The bytes of the largest tensor that any op has produced or received."""
        outputs = (o for device in self.stats for node in device.node_stats for o in node.output)
        return max(o.tensor_description.allocation_description.requested_bytes for o in outputs)


class AtRunUnseen(tf.estimator.SessionRunHook):
    """Calls `action()` after the `run`th step. Its own code shows no way of stopping training."""

    def __init__(self, run, action):
        self.left, self.action = run, action

    def after_run(self, run_context, run_values):
        self.left -= 1
        if self.left == 0:
            self.action()


def plain(features, labels, mode):
    w = v1.get_variable("w", [3], initializer=v1.random_normal_initializer(seed=1))
    predictions = tf.linalg.matvec(features["x"], w) + models.weight("b")
    loss = v1.losses.mean_squared_error(labels, predictions)
    train_op = v1.train.AdamOptimizer(0.02).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def tables(features, labels, mode):
    """Three sparse gradients, whose lengths differ from each other's and between the workers."""
    loss = 0
    for limit, width in ((0, 2), (1, 3), (9, 1)):  # No id is ever looked up in the last.
        table = models.weight(f"table_{limit}", [3, width])
        ids = tf.where(features["x"] > limit)[:, 1]
        loss += tf.reduce_sum((tf.gather(table, ids) - np.arange(1, width + 1)) ** 2)
    v1.losses.compute_weighted_loss(loss, reduction=v1.losses.Reduction.SUM)
    train_op = v1.train.GradientDescentOptimizer(0.01).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def counting(features, mode):
    """Adds up the numbers that it reads, so that a batch that is skipped or repeated shows."""
    loss = -models.weight() * tf.reduce_sum(features)
    v1.losses.compute_weighted_loss(loss, reduction=v1.losses.Reduction.SUM)
    train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def from_one():
    return tf.data.Dataset.range(1, 1000, output_type=tf.float32)


def two_at_a_time(features, labels, mode):
    spec = plain(features, labels, mode)
    with tf.control_dependencies(tf.nest.flatten(spec.train_op, expand_composites=True)):
        return spec._replace(train_op=v1.train.get_global_step().assign_add(1))


def leaping(features, mode):
    """Its global step goes 0, 2, 6, 14, 30, 62."""
    step = v1.train.get_global_step()
    loss = -models.weight() * features
    with tf.control_dependencies([v1.train.GradientDescentOptimizer(1.0).minimize(loss)]):
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step.assign_add(step + 2))


def one_dummy():
    return tf.data.Dataset.from_tensors(0.0)


def ignoring_input(features, mode):
    return counting(1.0, mode)


def feeding_input(features, mode):
    feed = tf.estimator.FeedFnHook(lambda: {features: 1.0})
    return counting(features, mode)._replace(training_hooks=[feed])


def synchronous():
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    is_worker = ME == "worker0"
    schedule._LONG_STEP_SECS = float("inf")  # On a busy machine any step may be long.
    fused = {"steps_per_execution": 8}

    def make(name, model_fn=plain, **config):
        return models.make(name, model_fn, train_distribute=strategy, **config)

    def exchanges(train):
        real = group.WorkerGroup.all_gather
        with mock.patch.object(group.WorkerGroup, "all_gather", autospec=True) as all_gather:
            all_gather.side_effect = real
            train()
        return all_gather.call_count

    logger = tf.estimator.LoggingTensorHook(["global_step"], every_n_iter=7)
    hooks = [logger] if is_worker else [AtRunUnseen(0, None)]
    model = make("quiet", save_checkpoints_steps=40)
    report(quiet=exchanges(lambda: model.train(rows(), hooks, steps=100)))

    # The worker's hook needs an ordinary last step in each call, and only the chief has saves.
    class Sees(tf.estimator.SessionRunHook):
        calls = 0

        def before_run(self, run_context):
            return tf.estimator.SessionRunArgs(v1.get_collection(v1.GraphKeys.LOSSES))

        def after_run(self, run_context, run_values):
            self.calls += 1

    sees, model = Sees(), make("fused", save_checkpoints_steps=40, **fused)
    model.train(rows(), [sees] if is_worker else [], steps=100)
    report(calls=sees.calls, fused_to_the_end=step_of(make("end", **fused).train(rows(105, 1))))

    # The chief's timer goes off at every step, and nobody can know that in advance.
    model = make("timed", counting, checkpoint_input=True, save_checkpoints_secs=1e-9)
    stop = tf.estimator.CheckpointSaverListener()
    stop.after_save = lambda session, step: step > 1
    model.train(from_one, saving_listeners=[stop])
    report(timed=step_of(model))
    make("timed", counting, checkpoint_input=True, **fused).train(from_one, max_steps=20)
    make("timed", counting, checkpoint_input=True).train(from_one, max_steps=25)

    ops = OpsOfAStep()
    make("tables", tables).train(rows(), [ops], steps=6)
    report(sparse_collectives=ops.collectives())
    ops = OpsOfAStep()
    model = make("strides", two_at_a_time, **fused if is_worker else {})
    report(strides=step_of(model.train(rows(), [ops], steps=15)), collectives=ops.collectives())

    make("ignored", ignoring_input).train(one_dummy, steps=5)
    make("fed", feeding_input).train(one_dummy, steps=5)
    report(leaps=step_of(make("leaps", leaping, **fused).train(from_one, max_steps=14)))

    def exhaust():
        raise StopIteration

    model = make("unseen", regression).train(rows(), [AtRunUnseen(4, exhaust)] * is_worker)
    report(unseen=step_of(model))

    def interrupted(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupted)
    interrupt = AtRunUnseen(5, lambda: os.kill(os.getpid(), signal.SIGTERM))
    model = make("signalled", counting, checkpoint_input=True)
    with contextlib.suppress(KeyboardInterrupt):
        model.train(from_one, [interrupt] * is_worker)
    report(signalled=step_of(model))
    v1.disable_control_flow_v2()
    make("signalled", counting, checkpoint_input=True, **fused).train(from_one, max_steps=12)


def _deep(features, labels, mode, params):
    """Small layers and a large table, with a branch, a loop and a learning rate that is fed."""
    step = v1.train.get_global_step()
    ids = tf.sparse.from_dense(tf.cast(features["x"] > 0, tf.int64) * [5, 700, 90_000])
    table = v1.get_variable("table", [100_000, 4], initializer=v1.ones_initializer())
    hidden = tf.nn.embedding_lookup_sparse(table, ids, None, combiner="sum")
    hidden = tf.pad(hidden, [[0, tf.size(labels) - tf.shape(hidden)[0]], [0, 0]])
    for layer in range(6):
        initializer = v1.random_normal_initializer(seed=layer)
        hidden = tf.tanh(hidden @ v1.get_variable(f"w{layer}", [4, 4], initializer=initializer))
    bias = models.weight("bias")
    hidden = tf.cond(step % 2 > 0, lambda: hidden + bias, lambda: hidden - bias)
    _, hidden = tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x * 0.9), [0, hidden])
    loss = tf.reduce_mean((tf.reduce_sum(hidden, 1) - labels) ** 2)
    rate = tf.constant(1000.0, name="rate")
    train_op = v1.train.MomentumOptimizer(rate, 0.5).minimize(loss, step)
    feed = tf.estimator.FeedFnHook(lambda: {rate: 0.01})
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[feed])


class UsesTheModel(tf.estimator.SessionRunHook):
    """Takes a gradient of the loss, and after each step looks up a row by an id that it feeds."""

    def __init__(self, loss, table, features, row):
        self.loss, self.table, self.features, self.row = loss, table, features, row

    def begin(self):
        assert tf.gradients(self.loss, self.table)[0] is not None

    def after_run(self, run_context, run_values):
        run_context.session.run(self.row, {self.features: np.ones([1, 3])})


def _sampled(features, labels, mode):
    table = v1.get_variable("table", [3, 3], initializer=v1.ones_initializer())
    scale, shift = models.weight("scale") + 1, models.weight("shift")
    source = scale * tf.gather(table, tf.argmax(features["x"], 1)) + shift
    target = tf.gather(table, tf.cast(labels > 0, tf.int64))
    loss = tf.reduce_mean((source * target - features["x"]) ** 2)
    train_op = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.get_global_step())
    hook = UsesTheModel(loss, table, features["x"], source)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[hook])


def _old_values(features, mode):
    """Uses a reference variable after its update. A worker has a copy from before that."""
    w, used, kept = map(models.weight, ("w", "used", "kept"))
    old = tf.identity(w)
    with tf.control_dependencies([old]):
        update = v1.assign_add(w, tf.sign(w + 1)).op
    with tf.control_dependencies([update]):
        notes = [v1.assign_add(used, tf.square(w)), v1.assign(kept, old)]
    train_op = tf.group(notes, v1.assign_add(v1.train.get_global_step(), 1))
    return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=train_op)


def parameter_server():
    """The chief starts both servers. Each model is trained without them too."""
    content = json.loads(os.environ.pop("TF_CONFIG"))
    servers = [tf.distribute.Server(content["cluster"], job, 0) for job in ("chief", "ps")]
    figures = {}
    for name, model_fn in {
        "plain": plain,
        "sampled": _sampled,
        "deep": _deep,
        "deep_v1": _deep,
    }.items():
        if name == "deep_v1":
            v1.disable_resource_variables()
            v1.disable_control_flow_v2()
        os.environ.pop("TF_CONFIG", None)
        models.make(f"{name}_alone", model_fn).train(rows(), steps=4)
        os.environ["TF_CONFIG"] = json.dumps(content)
        for server in servers:
            v1.Session.reset(server.target)
        ops = OpsOfAStep()
        models.make(name, model_fn).train(rows(), [ops], steps=4)
        figures[name] = {"transfers": ops.transfers(), "largest": ops.largest_output()}
    report(**figures)
    for server in servers:
        v1.Session.reset(server.target)
    models.make("old values", _old_values).train(from_one, steps=4)


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    globals()[sys.argv[1]]()
