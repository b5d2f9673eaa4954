"""`tf.contrib.learn`, on TensorFlow 1.15 and here."""

import json
import os
import pathlib
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.contrib import layers, learn
from tensorflow.contrib.learn.python.learn import learn_runner
from tensorflow.contrib.learn.python.learn.datasets import base

from tests.reference.tf1_suite import Tf1Suite
from tests.tf1 import contrib_estimator_programs as core

suite = Tf1Suite("contrib_learn")
X, Y = core.X, np.array([0, 1, 1, 0], "f")

CLUSTERS = {
    "none": {},
    "worker beside a master": {
        "cluster": {"master": ["localhost:1"], "worker": ["localhost:2"], "ps": ["localhost:3"]},
        "task": {"type": "worker", "index": 0},
        "environment": "cloud",
    },
    "first worker": {
        "cluster": {"worker": ["localhost:2", "localhost:4"], "ps": ["localhost:3"]},
        "task": {"type": "worker", "index": 0},
    },
}
SETTINGS = """environment is_chief master num_ps_replicas num_worker_replicas save_checkpoints_secs
    save_checkpoints_steps session_config task_id task_type"""


@suite.program()
def run_configs(_):
    configs = {
        "steps": learn.RunConfig("here", save_checkpoints_steps=3),
        "never": learn.RunConfig(save_checkpoints_secs=None),
    }
    for name, content in CLUSTERS.items():
        with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(content)):
            configs[name] = learn.RunConfig()
    return {
        name: {setting: getattr(config, setting) for setting in SETTINGS.split()}
        for name, config in configs.items()
    }


def folders(directory):
    return sorted(path.name for path in pathlib.Path(directory).iterdir() if path.is_dir())


def scheduled(directory, schedule, **options):
    def experiment_fn(run_config, hparams):
        return learn.Experiment(
            tf.estimator.Estimator(core.model_fn, config=run_config),
            core.input_fn,
            core.input_fn,
            train_steps=hparams.steps,
            eval_steps=1,
            eval_delay_secs=0,
            continuous_eval_throttle_secs=0,
            export_strategies=learn.make_export_strategy(core.serving_input_fn, exports_to_keep=1),
            **options,
        )

    config = learn.RunConfig(model_dir=directory, save_checkpoints_steps=2)
    hparams = tf.contrib.training.HParams(steps=4)
    for name in schedule:
        result = learn_runner.run(experiment_fn, None, name, config, hparams)
    exports = pathlib.Path(directory, "export", "Servo")
    return {
        "metrics": result[0] if isinstance(result, tuple) else result,
        "exports": len(folders(exports)) if exports.exists() else 0,
        "logged": {name: core.scalars(f"{directory}/{name}") for name in folders(directory)},
    }


for name, (schedule, options) in {
    "train_and_evaluate": ([None], {"min_eval_frequency": 3, "check_interval_secs": 0}),
    "evaluate_at_each_save": ([None], {"checkpoint_and_export": True}),
    "in_turns": (["continuous_train_and_eval"], {"train_steps_per_iteration": 2}),
    "as_separate_tasks": (["train", "continuous_eval", "evaluate"], {}),
    "one_step_test": (["test"], {}),
}.items():
    suite.add(name, lambda path, s=schedule, options=options: scheduled(path, s, **options))


def older_model_fn(features, targets, mode, params):
    y = core.logits_of({"x": features}, 1)[:, 0]
    if mode == learn.ModeKeys.INFER:
        return {"y": y}, None, None
    loss = tf.losses.mean_squared_error(targets, y)
    step = tf.contrib.layers.optimize_loss(loss, tf.train.get_global_step(), params["rate"], "SGD")
    return learn.ModelFnOps(mode, {"y": y}, loss, step, {"top": tf.reduce_max(y)})


@suite.program()
def older_estimator(directory):
    def serving_input_fn():
        x = tf.placeholder(tf.float32, [None, 2])
        return learn.InputFnOps({"x": x}, None, {"x": x})

    def only_x(features, labels):
        return features["x"] if isinstance(features, dict) else features, labels

    model = learn.Estimator(older_model_fn, directory, None, {"rate": 0.1}, only_x)
    model.fit(X, Y, steps=3)
    error = learn.MetricSpec(tf.contrib.metrics.streaming_mean_absolute_error, "y")
    export = model.export_savedmodel(directory + "/export", serving_input_fn)
    with tf.Session(graph=tf.Graph()) as session:
        signatures = tf.saved_model.load(session, ["serve"], export).signature_def
    return {
        "metrics": model.evaluate(
            input_fn=lambda: (tf.constant(X), tf.constant(Y)), steps=1, metrics={"error": error}
        ),
        "examples": list(model.predict(X, batch_size=3)),
        "all": model.predict(X, as_iterable=False),
        "variables": model.get_variable_names(),
        "signatures": {key: list(signatures[key].outputs) for key in signatures},
    }


@suite.program()
def monitor_stops_training(directory):
    config = learn.RunConfig(model_dir=directory, save_checkpoints_steps=1)
    model = tf.estimator.Estimator(core.model_fn, config=config)
    monitor = learn.monitors.ValidationMonitor(
        input_fn=core.input_fn,
        eval_steps=1,
        every_n_steps=2,
        early_stopping_rounds=2,
        early_stopping_metric_minimize=False,
        check_interval_secs=0,
    )
    model.train(core.input_fn, learn.monitors.replace_monitors_with_hooks([monitor], model), 20)
    return [monitor.early_stopped, monitor.best_step, model.get_variable_value("global_step")]


def table_input_fn():
    features = {
        "x": tf.constant(X),
        "size": tf.constant([0.5, 2, 1, 1]),
        "weight": tf.constant([[0.5], [2], [1], [1]]),
        "id": tf.constant([[1], [7], [-1], [2]], tf.int64),
        "word": tf.SparseTensor([[0, 0], [0, 1], [2, 0]], ["a", "b", "z"], [4, 2]),
    }
    return {**features, "hashed": features["word"]}, tf.constant([[0], [1], [1], [0]])


def classifier(kind, directory):
    numbers = [layers.real_valued_column("x", 2), layers.real_valued_column("size")]
    sparse = [
        layers.sparse_column_with_keys("word", ["a", "b"], combiner="sqrtn"),
        layers.sparse_column_with_integerized_feature("id", 4),
        layers.sparse_column_with_hash_bucket("hashed", 5),
    ]
    deep = numbers + [layers.embedding_column(column, 2) for column in sparse]
    return {
        "linear": lambda: learn.LinearClassifier(numbers + sparse, directory, 2, "weight"),
        "deep": lambda: learn.DNNClassifier([3], deep, directory, 3, gradient_clip_norm=0.5),
    }[kind]()


def resumed(kind, directory):
    def serving_input_fn():
        return learn.InputFnOps(
            table_input_fn()[0], None, {"in": tf.placeholder(tf.string, [None])}
        )

    model = classifier(kind, directory).fit(input_fn=table_input_fn, steps=2)
    export = model.export_savedmodel(directory + "/export", serving_input_fn).decode()
    return {
        "metrics": model.evaluate(input_fn=table_input_fn, steps=1),
        "class": next(model.predict(input_fn=table_input_fn)),
        "probabilities": model.predict_proba(input_fn=table_input_fn, as_iterable=False),
        "variables": model.get_variable_names(),
        "served": tf.contrib.predictor.from_saved_model(export)({"inputs": [""]}),
    }


for kind in "linear", "deep":
    suite.add(
        f"{kind}_classifier",
        lambda path, kind=kind: resumed(kind, path),
        lambda path, kind=kind: classifier(kind, path).fit(input_fn=table_input_fn, steps=1),
    )


@suite.program()
def classifier_of_arrays(directory):
    model = learn.LinearClassifier(learn.infer_real_valued_columns_from_input(X), directory)
    model.fit(X, Y.astype(int), steps=2)
    return [list(model.predict_proba(X)), model.get_variable_names()]


@suite.program()
def download(directory):
    source = pathlib.Path(directory + ".source")
    source.write_text("first")
    base.maybe_download("copy", directory, source.as_uri())
    source.write_text("second")
    return pathlib.Path(base.maybe_download("copy", directory, source.as_uri())).read_text()
