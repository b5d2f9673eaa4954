"""What `test_bucket.py` runs in a child process that has a bucket. It prints JSON."""

import itertools
import json
import os
import re
import types

import mock
import numpy as np
import tensorflow as tf

from estimator import recipes, storage
from estimator.checkpoints import health
from estimator.loop.events import read_evaluations, write_evaluation
from tests import models
from tests.models import make, ones, serving_input
from tests.storage import bucket

faults = bucket.connect()
TRAINED = f"{bucket.URL}/trained"


def job_under_random_faults():
    model = make(TRAINED, save_checkpoints_steps=2, keep_checkpoint_max=2, checkpoint_input=True)
    final = tf.estimator.FinalExporter("final", serving_input)
    faults.fail_at_random(0.04, 1000, 0)
    model.train(models.numbers(), steps=2)
    metrics, (export,) = tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(models.numbers(), 4),
        tf.estimator.EvalSpec(ones, 1, exporters=final),
    )
    injected, requests = faults.injected(), faults.requests()
    faults.reset()
    moves = [request for request in requests if "/rewriteTo/b/bucket/o/trained/export/" in request]
    return {
        "faults": len(injected),
        "loss": float(metrics["loss"]),
        "exported": float(tf.train.load_variable(f"{export.decode()}/variables/variables", "w")),
        "last file to arrive": os.path.basename(moves[-1]),
        "indexes": sorted(name for name in tf.io.gfile.listdir(TRAINED) if "index" in name),
        "drafts": [name for name in tf.io.gfile.listdir(TRAINED) if re.search("te?mp", name)],
    }


def _weight_after_each_fault(make_model, pattern):
    """Predicts again and again, each time with a fault in a later request that has `pattern`."""
    weights, kinds = [], itertools.cycle(bucket.FAULT_KINDS)
    while True:
        faults.reset()
        faults.fail(pattern, next(kinds), len(weights))
        weight = float(next(make_model().predict(ones))["y"][0])
        if not faults.injected():
            return weights
        weights.append(weight)


def each_request_of_a_restore_fails():
    return _weight_after_each_fault(lambda: make(TRAINED), "")


def each_request_of_a_warm_start_fails():
    model = tf.estimator.Estimator(models.summing, f"{bucket.URL}/warm", warm_start_from=TRAINED)
    return _weight_after_each_fault(lambda: model, "trained")


def keras_weights_under_faults():
    """The second conversion stands for another task of the job, which has other weights."""

    def convert(kernel):
        model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Dense(1, name="out")])
        model.set_weights([np.array([[kernel]]), np.zeros(1)])
        model.compile("sgd", "mse")
        with mock.patch("estimator.keras.initial_weights._written_here", set()):
            return tf.keras.estimator.model_to_estimator(model, model_dir=f"{bucket.URL}/converted")

    faults.fail_at_random(0.04, 1000, 0)
    convert(7.0)
    counts = [len(faults.injected())]
    faults.reset()
    faults.fail(r"GET /bucket/converted/.*\.data-", "unavailable", 0, 2)
    second = convert(8.0)
    counts.append(len(faults.injected()))
    faults.reset()
    (prediction,) = next(second.predict(ones)).values()
    return {"kernel": float(prediction[0]), "faults": counts}


def background_saves_under_random_faults():
    folder = f"{bucket.URL}/background"
    model = make(folder, save_checkpoints_steps=2, keep_checkpoint_max=1, async_checkpoints=True)
    faults.fail_at_random(0.04, 1000, 0)
    model.train(ones, steps=5)
    count = len(faults.injected())
    faults.reset()
    names = [name for name in tf.io.gfile.listdir(folder) if re.search("index|te?mp|pending", name)]
    return {"w": float(model.get_variable_value("w")), "names": names, "faults": count}


def best_checkpoints_under_random_faults():
    best = recipes.BestCheckpoints(f"{bucket.URL}/best", keep=1, higher_is_better=True)
    faults.fail_at_random(0.1, 1000, 0)
    for step, score in ((2, 0.5), (4, 0.75), (2, 0.25)):
        best.offer(f"{TRAINED}/model.ckpt-{step}", score)
    ranking, count = best.ranking(), len(faults.injected())
    faults.reset()
    return {"ranking": ranking, "names": storage.list_names(f"{bucket.URL}/best"), "faults": count}


def each_upload_of_an_event_file_fails():
    def step_summarized():
        folder = f"{bucket.URL}/events/{len(steps)}"
        with tf.Graph().as_default():
            write_evaluation(folder, {"global_step": 7, "loss": 1.0}, None)
        was_hit = bool(faults.injected())
        faults.reset()
        return was_hit, [result["global_step"] for result in read_evaluations(folder)]

    steps, was_hit = [], True
    while was_hit:
        faults.fail("PUT .*tfevents", "expired token", len(steps))
        was_hit, found = step_summarized()
        steps.append(found)
    return steps


def each_answer_of_a_write_is_lost():
    path, contents = f"{bucket.URL}/notes/count", []
    while not contents or faults.injected():
        faults.reset()
        faults.fail("", "lost answer", len(contents))
        storage.write_atomically(path, b"%d" % len(contents))
        contents.append(int(storage.read(path)))
    return contents


def rerun_with_nothing_to_do():
    final = tf.estimator.FinalExporter("final", serving_input)
    result = tf.estimator.train_and_evaluate(
        make(TRAINED), tf.estimator.TrainSpec(ones, 4), tf.estimator.EvalSpec(ones, exporters=final)
    )
    return {"result": result, "downloads": [r for r in faults.requests() if "GET /bucket/" in r]}


def verify_4_mebibytes():
    prefix, names = f"{bucket.URL}/many/model.ckpt-1", [f"w{number}" for number in range(64)]
    tensors = [tf.zeros([2**14])] * 64
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * 64, tensors=tensors
    )
    faults.reset()
    damage = health.verify(prefix)
    return {"damage": damage, "requests": len(faults.requests()), "read": faults.mebibytes_read()}


class Enough(Exception):
    pass


def idle_evaluator():
    """Waits for 300 s, by a clock that counts sleeps, in a folder where nothing happens."""
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)

    def sleep(seconds):
        clock.now += seconds
        if clock.now >= 300:
            raise Enough

    clock.sleep = sleep
    task = {"cluster": {"chief": ["127.0.0.1:0"]}, "task": {"type": "evaluator", "index": 0}}
    with (
        mock.patch.dict(os.environ, TF_CONFIG=json.dumps(task)),
        mock.patch("estimator.lifecycle.evaluator.time", clock),
        mock.patch("estimator.storage.polling.time", clock),
    ):
        faults.fail("training_ended", "unavailable", 3, 2)
        specs = tf.estimator.TrainSpec(ones), tf.estimator.EvalSpec(ones)
        try:
            tf.estimator.train_and_evaluate(make(f"{bucket.URL}/empty"), *specs)
        except Enough:
            return {"requests": len(faults.requests()), "faults": len(faults.injected())}
    return None


if __name__ == "__main__":
    figures = {}
    for scenario in (
        job_under_random_faults,
        each_request_of_a_restore_fails,
        each_request_of_a_warm_start_fails,
        keras_weights_under_faults,
        background_saves_under_random_faults,
        best_checkpoints_under_random_faults,
        each_upload_of_an_event_file_fails,
        each_answer_of_a_write_is_lost,
        rerun_with_nothing_to_do,
        verify_4_mebibytes,
        idle_evaluator,
    ):
        faults.reset()
        figures[scenario.__name__] = scenario()
    print(json.dumps(figures))
