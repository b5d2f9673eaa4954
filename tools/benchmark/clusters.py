"""The models of `small_models.py` in clusters on loopback. The peer is the chief.

It starts the other task, which ends when its input is closed, and so when the peer ends or is
killed. Both tasks run on this machine, so a step costs the processor time of both.
"""

import json
import os
import socket
import subprocess
import sys
import threading

import small_models
import tensorflow as tf
from turns import TurnOfSteps, Turns

v1 = tf.compat.v1

_IS_STARTED_TASK = "BENCHMARK_STARTED_TASK"


def join_cluster(other_job):
    """Makes this process a task of a cluster of two. Returns whether it is the chief."""
    if _IS_STARTED_TASK in os.environ:
        threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
        return False
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        chief, other = (f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b))

    def config(job):
        cluster = {"chief": [chief], other_job: [other]}
        return json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}})

    environment = {**os.environ, "TF_CONFIG": config(other_job), _IS_STARTED_TASK: "1"}
    # It is kept, because the pipe closes with it.
    join_cluster.task = subprocess.Popen(
        [sys.executable, *sys.argv], stdin=subprocess.PIPE, stdout=sys.stderr, env=environment
    )
    os.environ["TF_CONFIG"] = config("chief")
    return True


class TurnOfFusedSteps(tf.estimator.SessionRunHook):
    """Makes a turn of each `steps` global steps, however many of them one call takes."""

    def __init__(self, steps):
        self._turns, self._next_turn = Turns(steps), 0

    def begin(self):
        self._request = tf.estimator.SessionRunArgs(v1.train.get_global_step())

    def before_run(self, run_context):
        return self._request

    def after_run(self, run_context, run_values):
        if run_values.results >= self._next_turn:
            self._next_turn += self._turns.units
            self._turns.end()
            self._turns.begin()


class MayStop(tf.estimator.SessionRunHook):
    """A hook that could stop training after any step, as far as anyone can tell."""

    def after_run(self, run_context, run_values):
        if run_values is None:
            run_context.request_stop()


def _train(steps, model, hooks, **settings):
    """2.15 trains in a cluster only through `train_and_evaluate`."""
    source = small_models.estimator(model)
    config = tf.estimator.RunConfig(os.path.join(sys.argv[2], "model"), **settings)

    def model_fn(features, labels, mode, config):
        spec = source.model_fn(features, labels, mode, config)
        clock = TurnOfFusedSteps if "steps_per_execution" in settings else TurnOfSteps
        return spec._replace(training_chief_hooks=[clock(steps)])

    def input_fn():
        return small_models.batches(model)

    tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model_fn, config=config),
        tf.estimator.TrainSpec(input_fn, hooks=hooks),
        tf.estimator.EvalSpec(input_fn),
    )


def synchronous(steps, model="small", may_stop=False, **settings):
    """A chief and a worker under MultiWorkerMirroredStrategy."""
    join_cluster("worker")
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    _train(steps, model, [MayStop()] * may_stop, train_distribute=strategy, **settings)


def parameter_server(steps, model="small"):
    """A chief whose variables are on a parameter server."""
    join_cluster("ps")
    _train(steps, model, [])


def synchronous_floor(steps, model="small"):
    """The graph that the strategy builds, through a bare session callable on each worker."""
    is_chief = join_cluster("worker")
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    source = small_models.estimator(model)

    def replica(batch):
        spec = source.model_fn(*batch, "train", source.config)
        return spec.loss, spec.train_op

    with tf.Graph().as_default(), strategy.scope():
        v1.train.create_global_step()
        iterator = v1.data.make_initializable_iterator(small_models.batches(model))
        loss, train_op = strategy.run(replica, [iterator.get_next()])
        loss = strategy.reduce("MEAN", loss, axis=None)
        session = v1.Session(_own_target(), config=strategy.update_config_proto(v1.ConfigProto()))
        step = _callable(session, iterator, loss, strategy.experimental_local_results(train_op))
    while not is_chief:
        step()
    Turns(steps).take(lambda: [step() for _ in range(steps)])


def parameter_server_floor(steps, model="small"):
    """The graph that `replica_device_setter` places, through a bare session callable."""
    is_chief = join_cluster("ps")
    source = small_models.estimator(model)
    config = source.config
    server = tf.distribute.Server(config.cluster_spec, config.task_type, 0)
    if not is_chief:
        server.join()
    setter = v1.train.replica_device_setter(worker_device="/job:chief", cluster=config.cluster_spec)
    with tf.Graph().as_default() as graph, graph.device(setter):
        v1.train.create_global_step()
        iterator = v1.data.make_initializable_iterator(small_models.batches(model))
        spec = source.model_fn(*iterator.get_next(), "train", config)
        session = v1.Session(server.target, config=config.session_config)
        step = _callable(session, iterator, spec.loss, spec.train_op)
    Turns(steps).take(lambda: [step() for _ in range(steps)])


def _own_target():
    content = json.loads(os.environ["TF_CONFIG"])
    return f"grpc://{content['cluster'][content['task']['type']][0]}"


def _callable(session, iterator, loss, train_op):
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    session.run([v1.global_variables_initializer(), iterator.initializer])
    options = CallableOptions(fetch=[loss.name], target=[tf.group(train_op).name])
    return session._make_callable_from_options(options)
