"""Mistakes, and the type of exception that each one raises."""

import json
import os
from unittest import mock

import tensorflow as tf

from tests.models import make, ones, serving_input, summing, summing_with
from tests.reference.suite import Suite

v1 = tf.compat.v1

suite = Suite("validation")


# The message of each refusal, by the name of its case. It is not compared with 2.15's.
messages = {}


def outcome(attempt, name=None):
    try:
        attempt()
    except Exception as error:
        if name:
            messages[name] = str(error)
        return type(error).__name__
    return "accepted"


def outcomes(attempts):
    return {name: outcome(attempt, name) for name, attempt in attempts.items()}


@suite.program()
def specs(directory):
    with tf.Graph().as_default():
        foreign = tf.constant(1.0)
    with tf.Graph().as_default():
        one, op = tf.constant(1.0), tf.no_op()
        output = tf.estimator.export.PredictOutput(one)
        train, evaluate = (
            {"mode": "train", "loss": one, "train_op": op},
            {"mode": "eval", "loss": one},
        )
        predict = {"mode": "infer", "predictions": one}
        cases = {
            "no train_op": {**train, "train_op": None},
            "train_op of a number": {**train, "train_op": 1},
            "train_op of a list": {**train, "train_op": [op]},
            "train_op of a variable": {**train, "train_op": tf.Variable(1.0)},
            "foreign train_op": {**train, "train_op": foreign},
            "no loss": {**evaluate, "loss": None},
            "loss of a number": {**evaluate, "loss": 1.0},
            "loss of two": {**evaluate, "loss": tf.ones([2])},
            "loss of one": {**evaluate, "loss": tf.ones([1, 1])},
            "loss of a variable": {**evaluate, "loss": tf.Variable(1.0)},
            "sparse loss": {**evaluate, "loss": tf.sparse.from_dense([1.0])},
            "foreign loss": {**evaluate, "loss": foreign},
            "no predictions": {**predict, "predictions": None},
            "predictions of a number": {**predict, "predictions": {"a": 1}},
            "predictions of a list": {**predict, "predictions": [one]},
            "nested predictions": {**evaluate, "predictions": {"a": {"b": one}}},
            "sparse predictions": {**predict, "predictions": {"a": tf.sparse.from_dense([1.0])}},
            "sparse in eval": {**evaluate, "predictions": {"a": tf.sparse.from_dense([1.0])}},
            "ragged in eval": {**evaluate, "predictions": {"a": tf.ragged.constant([[1.0]])}},
            "foreign predictions": {**predict, "predictions": {"a": foreign}},
            "outputs of a list": {**predict, "export_outputs": [output]},
            "outputs of a tensor": {**predict, "export_outputs": {"a": one}},
            "outputs with no default": {**predict, "export_outputs": {"a": output, "b": output}},
            "unused outputs": {**evaluate, "export_outputs": [output]},
            "metrics of a list": {**evaluate, "eval_metric_ops": [(one, op)]},
            "metric of a tensor": {**evaluate, "eval_metric_ops": {"a": one}},
            "metric of a list": {**evaluate, "eval_metric_ops": {"a": [one, op]}},
            "metric of three": {**evaluate, "eval_metric_ops": {"a": (one, op, op)}},
            "foreign metric": {**evaluate, "eval_metric_ops": {"a": (foreign, op)}},
            "scaffold": {**train, "scaffold": "scaffold"},
            "unknown mode": {"mode": "other"},
            **{
                field: {**train, field: [object()]}
                for field in tf.estimator.EstimatorSpec._fields
                if field.endswith("hooks")
            },
        }
        found = outcomes({k: lambda v=v: tf.estimator.EstimatorSpec(**v) for k, v in cases.items()})
        spec = tf.estimator.EstimatorSpec(**train)
        return {
            **found,
            "other mode": outcome(lambda: spec._replace(mode="eval")),
            "bad replacement": outcome(lambda: spec._replace(loss=None)),
            "unknown field": outcome(lambda: spec._replace(other=1)),
            "fields": spec._fields,
            "defaults": [spec.predictions, spec.eval_metric_ops, spec.export_outputs],
            "signatures": sorted(
                tf.estimator.EstimatorSpec(**predict, export_outputs={"a": output}).export_outputs
            ),
        }


@suite.program()
def run_configs(directory):
    config = tf.estimator.RunConfig
    cases = [
        {"model_dir": ""},
        {"tf_random_seed": 1.5},
        {"save_summary_steps": -1},
        {"save_checkpoints_steps": -1},
        {"save_checkpoints_secs": -1},
        {"save_checkpoints_steps": 1, "save_checkpoints_secs": 1},
        {"save_checkpoints_steps": 1, "save_checkpoints_secs": None},
        {"save_checkpoints_steps": 0},
        {"save_checkpoints_steps": None},
        {"save_checkpoints_secs": 5},
        {"session_config": {}},
        {"keep_checkpoint_max": -1},
        {"keep_checkpoint_every_n_hours": 0},
        {"log_step_count_steps": 0},
        {"device_fn": "/cpu:0"},
        {"device_fn": lambda node: ""},
        {"protocol": "http"},
        {"session_creation_timeout_secs": 0},
        {"master": "grpc://localhost:1"},
    ]

    def intervals(build, case):
        try:
            built = build(**case)
        except Exception as error:
            messages[f"{build.__name__}: {next(iter(case))}"] = str(error)
            return type(error).__name__
        return [built.save_checkpoints_steps, built.save_checkpoints_secs]

    mine = config(save_checkpoints_steps=7)
    mine.note = "kept"
    return {
        "new": [intervals(config, case) for case in cases],
        "replaced": [intervals(mine.replace, case) for case in cases],
        "own attribute": mine.replace(tf_random_seed=1).note,
        "assignment": outcome(lambda: setattr(mine, "model_dir", "x")),
    }


@suite.program()
def tf_configs(directory):
    hosts = {"worker": ["localhost:1", "localhost:2"], "ps": ["localhost:3"]}
    chief, master = {**hosts, "chief": ["localhost:4"]}, {**hosts, "master": ["localhost:4"]}

    def task(cluster, job, index=0):
        return {"cluster": cluster, "task": {"type": job, "index": index}}

    cases = [
        {},
        {"session_master": "a", "eval_session_master": "b", "service": {"c": 1}, "model_dir": "d"},
        *(task(cluster, job) for cluster in (chief, master) for job in (*cluster, "evaluator")),
        task(chief, "worker", "1"),
        task(chief, "evaluator", 2),
        task({"chief": ["localhost:4"]}, "chief"),
        {**task(chief, "chief"), "session_master": "a"},
        {**task(chief, "evaluator"), "eval_session_master": "b"},
        task({}, "worker"),
        task({}, "chief"),
        task(hosts, "worker"),
        task(chief, "worker", 2),
        task(chief, "worker", -1),
        task(chief, "other"),
        task({**chief, **master}, "chief"),
        task({"chief": ["localhost:1", "localhost:2"]}, "chief"),
        {"cluster": chief},
        {"cluster": chief, "task": {"type": "worker"}},
        {"service": "text"},
        {"model_dir": ""},
    ]
    names = (
        "master evaluation_master task_type task_id is_chief num_ps_replicas num_worker_replicas "
        "global_id_in_cluster service model_dir"
    )

    def parsed(case):
        with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(case)):
            try:
                config = tf.estimator.RunConfig()
            except Exception as error:
                messages[f"{case}: TF_CONFIG"] = str(error)
                return type(error).__name__
        values = [getattr(config, name) for name in names.split()]
        return [*values, config.cluster_spec.as_dict(), str(config.session_config)]

    return [parsed(case) for case in cases]


@suite.program()
def estimators(directory):
    new = tf.estimator.Estimator
    model = make(f"{directory}/trained").train(ones, steps=1)
    empty = make(f"{directory}/empty")

    def changed(**fields):
        return make(model.model_dir, summing_with(lambda spec: {k: f() for k, f in fields.items()}))

    def grown(features, mode):
        v1.get_variable("more", [])
        return summing(features, mode)

    def nan(features, mode):
        return summing(features * float("nan"), mode)

    def metric(name):
        return changed(eval_metric_ops=lambda: {name: v1.metrics.mean(1.0)}).evaluate(ones, 1)

    def evaluator():
        task = {"cluster": {"chief": ["localhost:1"]}, "task": {"type": "evaluator", "index": 0}}
        with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(task)):
            return make(directory)

    listeners = [tf.estimator.CheckpointSaverListener()]
    uneven = changed(predictions=lambda: {"a": tf.ones([1]), "b": tf.ones([2])})
    export = f"{directory}/export"
    return outcomes(
        {
            "no model_fn": lambda: new(None),
            "no features": lambda: new(lambda labels: None),
            "unknown argument": lambda: new(lambda features, other: None),
            "unwanted params": lambda: new(summing, params={}),
            "config of a dict": lambda: new(summing, config={}),
            "two folders": lambda: new(summing, "a", tf.estimator.RunConfig("b")),
            "empty folder name": lambda: new(summing, ""),
            "warm start of a number": lambda: new(summing, warm_start_from=1),
            "warm start of nothing": lambda: tf.estimator.WarmStartSettings(""),
            "warm start of an absent": lambda: new(summing, warm_start_from=export).train(ones),
            "both limits": lambda: model.train(ones, steps=1, max_steps=1),
            "zero steps": lambda: model.train(ones, steps=0),
            "zero max_steps": lambda: model.train(ones, max_steps=0),
            "zero evaluation steps": lambda: model.evaluate(ones, steps=0),
            "bad hook": lambda: model.train(ones, hooks=[1]),
            "bare hook": lambda: model.train(ones, hooks=tf.estimator.SessionRunHook()),
            "bad evaluation hook": lambda: model.evaluate(ones, hooks=[1]),
            "bad prediction hook": lambda: next(model.predict(ones, hooks=[1])),
            "bad listener": lambda: model.train(ones, saving_listeners=[1]),
            "listener with no saves": lambda: make(directory, save_checkpoints_secs=None).train(
                ones, saving_listeners=listeners
            ),
            "input_fn of a dataset": lambda: model.train(ones()),
            "three inputs": lambda: model.train(lambda: (1.0, 2.0, 3.0)),
            "unwanted labels": lambda: model.train(lambda: (tf.ones([1]), tf.ones([1]))),
            "no spec": lambda: new(lambda features: None).train(ones),
            "evaluator trains": lambda: evaluator().train(ones),
            "nan": lambda: new(nan).train(ones, steps=2),
            "metric named loss": lambda: metric("loss"),
            "metric named global_step": lambda: metric("global_step"),
            "unknown key": lambda: next(model.predict(ones, ["other"])),
            "keys of a tensor": lambda: next(
                changed(predictions=lambda: tf.ones([1])).predict(ones, ["y"])
            ),
            "uneven batches": lambda: next(uneven.predict(ones)),
            "absent checkpoint": lambda: model.evaluate(ones, 1, checkpoint_path=export),
            "new variable": lambda: make(model.model_dir, grown).train(ones, steps=1),
            "new variable in export": lambda: make(model.model_dir, grown).export_saved_model(
                export, serving_input
            ),
            "names of nothing": empty.get_variable_names,
            "value of nothing": lambda: empty.get_variable_value("w"),
            "unknown variable": lambda: model.get_variable_value("other"),
            "export of nothing": lambda: empty.export_saved_model(export, serving_input),
            "export with no receiver": lambda: model.export_saved_model(export, None),
            "export of no mode": lambda: model.experimental_export_all_saved_models(export, {}),
            "older export name": lambda: model.export_savedmodel,
            "metric_fn": lambda: tf.estimator.add_metrics(model, lambda other: {}),
        }
    )


@suite.program()
def receivers(directory):
    export = tf.estimator.export
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None])
        sparse, ragged = tf.sparse.from_dense([1.0]), tf.ragged.constant([[1.0]])
        cases = {
            "no features": (None, x),
            "no receivers": (x, None),
            "features of a number": ({"a": 1}, x),
            "features of a list": ([x], x),
            "number as a feature key": ({1: x}, x),
            "float as a feature key": ({1.5: x}, x),
            "number as a receiver key": (x, {1: x}),
            "receiver of a number": (x, {"a": 1}),
            "dict": ({"a": x}, x),
            "sparse": (sparse, sparse),
            "ragged": (ragged, ragged),
            "variable": (tf.Variable(1.0), x),
            "alternatives of a list": (x, x, [x]),
            "alternative of a number": (x, x, {"a": 1}),
        }
        found = {
            kind.__name__: {k: outcome(lambda v=v, kind=kind: kind(*v)) for k, v in cases.items()}
            for kind in (export.ServingInputReceiver, export.TensorServingInputReceiver)
        }
        supervised = tf.estimator.experimental.build_raw_supervised_input_receiver_fn
        return {**found, "shared name": outcome(lambda: supervised({"a": x}, {"a": x}))}
