"""The programs that the tasks of a test's cluster run: `python -m tasks PROGRAM TASK_NAME`."""

import faulthandler
import json
import os
import signal
import sys
import threading
import time
import types
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests import models
from tests.distribute.clusters import wait_until

v1 = tf.compat.v1

ME = sys.argv[-1]
_reported = {}
_servers = []


def report(**figures):
    _reported.update(figures)
    Path(f"{ME}.json").write_text(json.dumps(_reported, default=lambda value: value.tolist()))


def wait_for(name):
    wait_until(Path(name).exists)


def step_of(model):
    return model.get_variable_value("global_step")


class Saves(tf.estimator.CheckpointSaverListener):
    def __init__(self, action):
        self.action = action

    def before_save(self, session, step):
        self.action(step)


# Synchronous workers.


def rows(count=64, repeat=None, shuffle=False):
    """An input_fn whose global batch is eight rows, however many workers share it."""
    random = np.random.RandomState(0)
    x = random.randn(count, 3).astype(np.float32)

    def input_fn(input_context=None):
        context = input_context or tf.distribute.InputContext()
        data = tf.data.Dataset.from_tensor_slices(({"x": x}, x @ np.float32([1, -2, 3])))
        data = data.shard(context.num_input_pipelines, context.input_pipeline_id)
        data = data.shuffle(16, seed=1) if shuffle else data
        return data.repeat(repeat).batch(context.get_per_replica_batch_size(8)).prefetch(2)

    return input_fn


def regression(features, labels, mode):
    """Has a variable, and a summary, that cannot be read without all workers."""
    w = v1.get_variable("w", [3], initializer=v1.random_normal_initializer(seed=1))
    seen = v1.get_variable(
        "rows_seen",
        initializer=0.0,
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
    )
    predictions = tf.linalg.matvec(features["x"], w)
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, predictions)
    loss = v1.losses.mean_squared_error(labels, predictions)
    mean, update = v1.metrics.mean(labels)
    v1.summary.scalar("mean_label", mean)
    train_op = None
    if mode == "train":
        step = v1.train.MomentumOptimizer(0.02, 0.9).minimize(loss, v1.train.get_global_step())
        train_op = tf.group(step, seen.assign_add(tf.cast(tf.size(labels), tf.float32)))
    return tf.estimator.EstimatorSpec(mode, predictions, loss, train_op, {"label": (mean, update)})


def lookup(features, labels, mode):
    """Its gradient is sparse, with another length at each step and on each worker."""
    table = models.weight("table", [3])
    ids = tf.where(features["x"] > 0)[:, 1]
    loss = tf.reduce_sum((tf.gather(table, ids) - 1) ** 2)
    v1.losses.compute_weighted_loss(loss, reduction=v1.losses.Reduction.SUM)
    train_op = v1.train.GradientDescentOptimizer(0.01).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def many_calls():
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    worker = ME == "worker0"

    def make(name, **config):
        both = types.SimpleNamespace(train_distribute=strategy, eval_distribute=strategy)
        return models.make(name, regression, experimental_distribute=both, **config)

    saves = []
    model = make("plain", save_checkpoints_steps=4, save_summary_steps=3)
    model.train(rows(), steps=6, saving_listeners=[Saves(saves.append)])
    model.train(rows(), max_steps=10).train(rows(), max_steps=10)
    report(saves=saves, step=step_of(model), metrics=model.evaluate(rows(9, repeat=1)))

    models.make("sparse", lookup, train_distribute=strategy).train(rows(), steps=6)

    from tools import gpu_check  # Not at the top, which 2.15 also runs.

    with gpu_check.prefetching_to_cpus():
        gpu_check.ready_made_embeddings(Path("ready-made").absolute(), strategy)
    gpu_check.keras_embeddings(Path("keras").absolute(), strategy)

    report(unequal=step_of(make("unequal").train(rows(17, repeat=1))))

    stop = models.AtRun(3, lambda context: context.request_stop())
    report(stopped=step_of(make("stopped").train(rows(), [stop] if worker else [])))

    model = make("early")
    hook = tf.estimator.experimental.make_early_stopping_hook(model, lambda: worker)
    report(early=step_of(model.train(rows(), [hook])))

    exact = {"checkpoint_input": True, "save_checkpoints_steps": 2}
    make("whole", **exact).train(rows(shuffle=True), max_steps=12)
    for max_steps in (4, 7, 12):
        make("pieces", **exact).train(rows(shuffle=True), max_steps=max_steps)

    slow = Saves(lambda step: time.sleep(7 * (step == 1)))
    model = make("slow", heartbeat_timeout_secs=5).train(rows(), steps=1, saving_listeners=[slow])
    report(slow=step_of(model))

    interrupt = models.AtRun(5, lambda context: os.kill(os.getpid(), signal.SIGTERM))
    make("signalled", checkpoint_input=True).train(rows(), [interrupt] if worker else [])
    report(outlived_the_signal=True)


def restartable():
    """The first attempt's second worker freezes, as one does whose machine is gone."""
    with tf.Graph().as_default():  # As under v1 behaviour, where a strategy starts no server.
        strategy = v1.distribute.experimental.MultiWorkerMirroredStrategy()
    config = {"save_checkpoints_steps": 4, "heartbeat_timeout_secs": 8}
    model = models.make("model", regression, train_distribute=strategy, **config)
    hooks = []
    if ME == "worker1" and not model.latest_checkpoint():
        hooks = [models.AtRun(6, lambda context: os.kill(os.getpid(), signal.SIGSTOP))]
    final = tf.estimator.FinalExporter("final", serving_rows)
    tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(rows(8), 12, hooks),
        tf.estimator.EvalSpec(rows(8), 1, exporters=final, start_delay_secs=3600),
    )


def serving_rows():
    features = {"x": v1.placeholder(tf.float32, [None, 3])}
    return tf.estimator.export.ServingInputReceiver(features, features)


def killed():
    strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
    kill = models.AtRun(2, lambda context: os.kill(os.getpid(), signal.SIGKILL))
    model = models.make("model", regression, train_distribute=strategy)
    model.train(rows(), [kill] if ME == "chief0" else [])


def failing():
    """One worker fails, but its process lives on. The strategy is made before TF_CONFIG is set."""
    content = os.environ.pop("TF_CONFIG")
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    os.environ["TF_CONFIG"] = content
    model = models.make("model", regression, train_distribute=strategy, heartbeat_timeout_secs=20)
    try:
        model.train(rows(), [models.AtRun(2, lambda context: 1 / (ME != "worker1"))])
    except ZeroDivisionError:
        signal.pause()


def linear():
    """Also runs on 2.15."""

    def input_fn(input_context):
        ids = tf.sparse.from_dense([[1, 3]] * 4)
        batches = rows()(input_context)
        return batches.map(lambda x, y: ({**x, "id": ids}, tf.cast(y > 0, tf.int32)))

    config = tf.estimator.RunConfig(train_distribute=tf.distribute.MultiWorkerMirroredStrategy())
    columns = [
        tf.feature_column.numeric_column("x", [3]),
        tf.feature_column.categorical_column_with_identity("id", 4),
    ]
    model = tf.estimator.LinearClassifier(columns, "model", config=config)
    specs = tf.estimator.TrainSpec(input_fn, 6), tf.estimator.EvalSpec(input_fn)
    report(returned=tf.estimator.train_and_evaluate(model, *specs))


# Parameter servers.


def adding(features, mode, config):
    """Adds each batch to every entry of `total`, which is split over the parameter servers."""
    parts = v1.fixed_size_partitioner(2)
    total = v1.get_variable("total", [4], initializer=v1.zeros_initializer(), partitioner=parts)
    if mode == "train":
        report(devices=[part.device for part in total])
    with tf.control_dependencies([part.assign_add(features * [1, 1], True) for part in total]):
        train_op = v1.assign_add(v1.train.get_global_step(), 1, use_locking=True)
    return tf.estimator.EstimatorSpec(mode, total * features, tf.reduce_mean(total), train_op)


def serving_number():
    x = v1.placeholder(tf.float32, [1])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


def run_job(model, input_fn, max_steps=None, hooks=()):
    final = tf.estimator.FinalExporter("final", serving_number)
    tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(input_fn, max_steps, hooks),
        tf.estimator.EvalSpec(models.numbers(1), exporters=final, start_delay_secs=0),
    )
    report(returned=True)


def slow_worker():
    """The worker dies at its fourth step. Its successor outlasts the chief's input."""
    config = {"save_checkpoints_steps": 1, "heartbeat_timeout_secs": 200, "checkpoint_input": True}
    model = models.make("model", adding, experimental_max_worker_delay_secs=0, **config)
    if ME == "chief0":
        hooks = [models.AtRun(5, lambda context: Path("chief_is_done").touch())]
    elif not Path("died").exists():
        hooks = [models.AtRun(3, lambda context: (Path("died").touch(), signal.raise_signal(15)))]
    else:
        hooks = [models.AtRun(1, lambda context: (wait_for("chief_is_done"), time.sleep(2)))]
    run_job(model, models.numbers(5 if ME == "chief0" else 10), 1000, hooks)


def chief_stops():
    """The worker's hook ends after the chief's, and the server has a `model_dir` of its own."""
    strategy = v1.distribute.experimental.ParameterServerStrategy()
    folder = None if ME == "ps0" else "model"
    model = models.make(folder, train_distribute=strategy, eval_distribute=strategy)

    def input_fn(input_context):
        report(shard=[input_context.input_pipeline_id, input_context.num_input_pipelines])
        return models.ones()

    class Count(tf.estimator.SessionRunHook):
        runs = 0

        def after_run(self, run_context, run_values):
            self.runs += 1
            Path(f"{ME}_has_trained").touch()
            if ME == "chief0" and Path("worker0_has_trained").exists():
                run_context.request_stop()

        def end(self, session):
            if ME == "worker0":
                wait_for("chief0_has_ended")
                time.sleep(2)
            report(runs=self.runs, step=session.run(v1.train.get_global_step()))
            Path(f"{ME}_has_ended").touch()

    run_job(model, input_fn, hooks=[Count()])
    if ME == "chief0":
        report(predicted=len(list(model.predict(lambda: models.ones().take(1)))))


def stuck_worker():
    """The chief stops early, while a worker that is alive never ends its first step."""
    from estimator.distribute.asynchronous import chief  # Not at the top, which 2.15 also runs.

    chief._LAST_STEP_TIMEOUTS = 1
    model = models.make("model", heartbeat_timeout_secs=2, experimental_max_worker_delay_secs=0)
    early = tf.estimator.experimental.make_early_stopping_hook(model, lambda: not wait_for("stuck"))
    stick = models.AtRun(1, lambda context: (Path("stuck").touch(), time.sleep(3600)))
    run_job(model, models.ones, hooks=[early, stick] if ME == "worker0" else [early])


def impatient():
    waits = {"heartbeat_timeout_secs": 2, "session_creation_timeout_secs": 3}
    run_job(models.make("model", experimental_max_worker_delay_secs=0, **waits), models.ones)


def chief_dies_in_an_outage():
    """The storage fails whenever the worker's heartbeat thread reads it."""
    from estimator import storage  # Not at the top, which 2.15 also runs.

    def read(path, real=storage.read):
        if threading.current_thread().name == "estimator-heartbeat":
            raise tf.errors.UnavailableError(None, None, "an outage")
        return real(path)

    waits = {}
    if ME == "worker0":
        storage.read = read
        waits = {"heartbeat_timeout_secs": 3, "session_creation_timeout_secs": 8}
        wait_for("chief0_trains")
    pause = models.AtRun(1, lambda context: (Path(f"{ME}_trains").touch(), time.sleep(3600)))
    model = models.make("model", experimental_max_worker_delay_secs=0, **waits)
    run_job(model, models.ones, hooks=[pause])


def started_by_others():
    """The launcher has started bare servers, and each worker's job lists only that worker."""
    content = json.loads(os.environ["TF_CONFIG"])
    cluster = {**content["cluster"], "worker": {3: content["cluster"]["worker"][0]}}
    if ME == "worker0":
        content.update(cluster=cluster, task={"type": "worker", "index": 3})
    else:
        del content["cluster"]["worker"]
        _servers.extend(tf.distribute.Server(cluster, job, 0) for job in ("chief", "ps"))
    os.environ["TF_CONFIG"] = json.dumps({**content, "environment": "google"})

    config = {"experimental_max_worker_delay_secs": 0, "checkpoint_input": True}
    if ME == "chief0":
        # Its step outlasts both limits, so it has to decide whether the silent server is gone.
        config |= {"heartbeat_timeout_secs": 10, "session_creation_timeout_secs": 1}
        hook = tf.estimator.SessionRunHook()
        hook.before_run = lambda context: wait_for("worker_is_late")
        run_job(models.make("model", adding, **config), models.numbers(1), 99, [hook])
    else:
        late = [lambda: time.sleep(11), Path("worker_is_late").touch, lambda: time.sleep(2)]
        hook = models.AtRun(1, lambda context: [action() for action in late])
        run_job(models.make("model", adding, **config), models.numbers(4), 99, [hook])


def sync_replicas():
    """Every task sees all others, so the worker stays until the end."""

    def model_fn(features, mode, config):
        loss = -models.weight() * tf.reduce_mean(features)
        if mode != "train":
            return tf.estimator.EstimatorSpec(mode, loss=loss)
        optimizer = v1.train.SyncReplicasOptimizer(v1.train.GradientDescentOptimizer(1.0), 2)
        train_op = optimizer.minimize(loss, v1.train.get_global_step())
        hook = optimizer.make_session_run_hook(config.is_chief, num_tokens=0)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[hook])

    def device_fn(op):
        shared = op.type in ("VarHandleOp", "VariableV2") and "local_step" not in op.name
        return op.device or ("/job:ps/task:0" if shared else f"/job:{ME[:-1]}/task:0")

    config = {"device_fn": device_fn, "session_config": v1.ConfigProto(allow_soft_placement=True)}
    model = models.make("model", model_fn, experimental_max_worker_delay_secs=1, **config)
    value, count = (1.0, -1) if ME == "master0" else (3.0, 6)
    tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(lambda: tf.data.Dataset.from_tensors([value]).repeat(count), 100),
        tf.estimator.EvalSpec(models.ones, 1),
    )


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)  # So that a test can show where a task is stuck.
    globals()[sys.argv[1]]()
