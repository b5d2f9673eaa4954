"""Writes the stored files that `test_stored.py` opens. They are recorded once and then committed.

    PYTHONPATH=. .venvs/reference/bin/python tests/core/stored.py tests/core/recorded/2.15
    PYTHONPATH=CHECKOUT:. .venv/bin/python tests/core/stored.py tests/core/recorded/format-1

CHECKOUT holds commit 3f9b2ea, which defines format version 1, and a copy of this file.
"""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path
from unittest import mock

import tensorflow as tf

from tests.models import numbers, serving_input, summing

v1 = tf.compat.v1

CLUSTER = {"chief": ["localhost:1"], "ps": ["localhost:2"]}
ONE_MACHINE = {"cluster": {"chief": ["localhost:1"]}, "task": {"type": "chief", "index": 0}}


def held_out():
    return numbers(1)()


def counting():
    return numbers(100)()


def accumulating(features, mode):
    """`summing`, with the added state of `recipes.minimize`: each update takes two batches."""
    from estimator import recipes

    w = v1.get_variable("w", [], initializer=v1.zeros_initializer())
    loss, train_op = -w * tf.reduce_mean(features), None
    if mode == "train":
        optimizer = v1.train.GradientDescentOptimizer(1.0)
        train_op = recipes.minimize(loss, recipes.accumulate(2), optimizer)
    return tf.estimator.EstimatorSpec(mode, {"y": w * features}, loss, train_op)


def config_of(job):
    task = {"cluster": CLUSTER, "task": {"type": job, "index": 0}}
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(task)):
        return tf.estimator.RunConfig()


def objects(ours):
    """What gets pickled. Only this package has the settings and classes that `ours` adds."""
    from tests.core import stored  # A pickle must not name `__main__`.

    api, tpu = tf.estimator, v1.estimator.tpu
    settings = {"steps_per_execution": 2, "reuse_graphs": True} if ours else {}
    config = api.RunConfig("trained", tf_random_seed=7, save_checkpoints_steps=2, **settings)
    exporters = [
        api.BestExporter("best", serving_input),
        api.LatestExporter("latest", serving_input),
        api.FinalExporter("final", serving_input),
    ]
    found = {
        "config": config,
        "chief_config": config_of("chief"),
        "evaluator_config": config_of("evaluator"),
        "tpu_config": tpu.RunConfig(tpu.TPUConfig(iterations_per_loop=3), model_dir="trained"),
        "estimator": api.Estimator(summing, config=config),
        "estimator_v1": v1.estimator.Estimator(summing, "trained"),
        "warm_start": api.WarmStartSettings("model", "w"),
        "train_spec": api.TrainSpec(stored.counting, 4, [api.StopAtStepHook(last_step=3)]),
        "eval_spec": api.EvalSpec(stored.held_out, throttle_secs=0, exporters=exporters),
    }
    if not ours:
        return found
    model = found["estimator"]
    # The ready-made models are missing, because format version 1 could not pickle them.
    return {
        **found,
        "regression_head": api.RegressionHead(name="a"),
        "multi_head": api.MultiHead(
            [api.BinaryClassHead(name="a"), api.MultiClassHead(3, name="b")]
        ),
        "input_hook": tf.data.experimental.CheckpointInputPipelineHook(model),
        "in_memory_hook": api.experimental.InMemoryEvaluatorHook(model, stored.held_out),
        "stopping_hook": api.experimental.make_early_stopping_hook(model, bool, None, 1),
    }


def write_model_folder():
    """A finished job of 4 updates, and a later save that was cut off before its commit."""
    from estimator import recipes
    from tests.core import stored

    api = tf.estimator
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(ONE_MACHINE)):
        config = api.RunConfig(
            "model",
            save_checkpoints_steps=2,
            keep_checkpoint_max=2,
            checkpoint_input=True,
            checkpoint_save_graph_def=False,
        )
    model = api.Estimator(stored.accumulating, config=config)
    api.train_and_evaluate(model, api.TrainSpec(counting, 4), api.EvalSpec(held_out))
    last = model.latest_checkpoint()
    exporter = api.BestExporter("best", serving_input)
    exporter.export(model, "model/export/best", last, model.evaluate(held_out), False)
    recipes.BestCheckpoints("model/best", higher_is_better=True).offer(last, 0.5)
    Path("model/checkpoint.pending").write_text("model.ckpt-5\nmodel.ckpt-2")
    Path("model/model.ckpt-5.data-00000-of-00001").write_text("cut off")
    for events in Path("model").rglob("events.out.tfevents.*"):
        events.unlink()  # Their names hold the name of the host.


def main(directory):
    ours = not tf.__version__.startswith("2.15.")
    shutil.rmtree(directory, ignore_errors=True)
    os.makedirs(directory)
    os.chdir(directory)
    for name, value in objects(ours).items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
    if ours:
        write_model_folder()


if __name__ == "__main__":
    main(sys.argv[1])
