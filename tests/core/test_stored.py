"""What 2.15 and format version 1 stored still opens and works. `stored.py` wrote the files."""

import json
import os
import pickle
import shutil
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

from estimator import recipes
from estimator.config import whole_cluster
from tests.core import stored
from tests.models import make, numbers, saved_steps, serving_input, summing

v1 = tf.compat.v1

RECORDED = Path(__file__).parent / "recorded"
BOTH = pytest.mark.parametrize("writer", ["2.15", "format-1"])


def load(writer, name):
    return pickle.loads((RECORDED / writer / f"{name}.pickle").read_bytes())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    """The stored objects name their folders by relative paths."""
    shutil.copytree(RECORDED / "format-1" / "model", tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    yield
    v1.summary.FileWriterCache.clear()


@BOTH
def test_configs(writer):
    config = load(writer, "config").replace(keep_checkpoint_max=2)
    assert (config.tf_random_seed, config.save_checkpoints_steps) == (7, 2)
    assert config.steps_per_execution == (2 if writer == "format-1" else 1)
    assert config.heartbeat_timeout_secs == 45
    assert whole_cluster(load(writer, "chief_config")).as_dict() == stored.CLUSTER
    known = stored.CLUSTER if writer == "format-1" else {}  # 2.15 tells an evaluator nothing.
    assert whole_cluster(load(writer, "evaluator_config")).as_dict() == known


@BOTH
def test_a_job_made_of_pickles(writer):
    model = load(writer, "estimator")
    specs = load(writer, "train_spec"), load(writer, "eval_spec")
    metrics, exports = tf.estimator.train_and_evaluate(model, *specs)
    assert metrics == {"global_step": 3, "loss": -(1 + 2 + 3)}
    assert [path is not None for path in exports] == [True] * 3
    predictions = load(writer, "estimator_v1").predict(numbers(2))
    assert [row["y"] for row in predictions] == [6, 12]


@BOTH
def test_a_tpu_config_and_a_warm_start(writer):
    config = load(writer, "tpu_config")
    assert config.tpu_config.iterations_per_loop == 3
    model = v1.estimator.tpu.TPUEstimator(
        lambda features, mode, params: summing(features, mode),
        config=config,
        use_tpu=False,
        warm_start_from=load(writer, "warm_start"),
    )
    assert model.train(lambda params: numbers(1)()).get_variable_value("w") == 18 + 1


def test_hooks():
    hooks = [load("format-1", f"{name}_hook") for name in ("input", "in_memory", "stopping")]
    model = make("trained").train(numbers(), hooks, steps=2)
    assert model.train(numbers(), hooks[:1], steps=1).get_variable_value("w") == 1 + 2 + 3
    assert os.listdir(model.eval_dir())


def test_heads():
    with tf.Graph().as_default(), v1.Session() as session:
        loss = load("format-1", "regression_head").loss([[1.0]], tf.constant([[3.0]]), {})
        logits = {"a": tf.zeros([1, 1]), "b": tf.constant([[0.0, 0.0, 1.0]])}
        predictions = load("format-1", "multi_head").predictions(logits)
        assert session.run(loss) == 4
        assert session.run(predictions["b", "class_ids"]) == 2


def test_training_resumes_at_the_input_position_and_clears_the_interrupted_save(warnings_logged):
    model = make("model", stored.accumulating, checkpoint_input=True)
    assert model.get_variable_value("w") == 1.5 + 3.5 + 5.5 + 7.5
    model.train(stored.counting, steps=2)
    assert model.get_variable_value("w") == 18 + 9.5 + 11.5
    assert saved_steps("model") == [2, 4, 6]
    assert not [name for name in os.listdir("model") if "ckpt-5" in name or "pending" in name]
    assert not [text for text in warnings_logged if "restarts" in text]


def test_the_best_export_and_the_best_checkpoints_are_remembered():
    model, exporter = make("model"), tf.estimator.BestExporter("best", serving_input)

    def exports(loss):
        result = {"loss": loss, "global_step": 5}
        path = exporter.export(model, "model/export/best", model.latest_checkpoint(), result, False)
        return path is not None

    assert [exports(-17.0), exports(-19.0)] == [False, True]
    [(checkpoint, score)] = recipes.BestCheckpoints("model/best", higher_is_better=True).ranking()
    assert (tf.train.load_variable(checkpoint, "w"), score) == (18, 0.5)


def test_an_evaluator_sees_that_the_job_has_ended():
    marker = Path("model/training_ended.json")
    # With a limit that no checkpoint reaches, only the marker can end the evaluator.
    marker.write_text(marker.read_text().replace('"max_steps": 4', '"max_steps": 9'))
    task = {**stored.ONE_MACHINE, "task": {"type": "evaluator", "index": 0}}
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(task)):
        model = make("model", end_marker_grace_secs=0)
    final = tf.estimator.FinalExporter("final", serving_input)
    eval_spec = tf.estimator.EvalSpec(stored.held_out, start_delay_secs=0, exporters=final)
    tf.estimator.train_and_evaluate(model, tf.estimator.TrainSpec(stored.counting, 9), eval_spec)
    assert len(os.listdir("model/export/final")) == 1
