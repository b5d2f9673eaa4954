import math
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

from estimator import recipes
from tests import models


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its checkpoints are those of the steps 0 to 4, and in each `w` equals the step."""
    model = models.make(tmp_path_factory.mktemp("run") / "a[1,2]", save_checkpoints_steps=1)
    return model.train(models.ones, steps=4)


def offer(folder, model, step, score, higher_is_better=True):
    """With a new object each time, as after a restart."""
    best = recipes.BestCheckpoints(folder, keep=2, higher_is_better=higher_is_better)
    best.offer(Path(model.model_dir, f"model.ckpt-{step}"), score)
    return [(int(path.rpartition("-")[2]), score) for path, score in best.ranking()]


@pytest.mark.parametrize(
    ("higher", "kept"), [(True, [(1, 9), (3, 9)]), (False, [(4, 1), (2, 3)])], ids=["high", "low"]
)
def test_the_best_are_kept_across_restarts(model, tmp_path, higher, kept):
    folder = tmp_path / "best[k=2]"
    for step, score in enumerate([5, 9, 3, 9, 1]):
        ranking = offer(folder, model, step, score, higher)
    assert ranking == kept
    assert len(list(folder.glob("*/*.index"))) == len(list(folder.glob("copy-*"))) == 2

    moved = folder.rename(tmp_path / "moved")
    best = tf.train.latest_checkpoint(str(moved))
    assert next(model.predict(models.ones, checkpoint_path=best))["y"] == [kept[0][0]]


def test_a_checkpoint_has_one_place_and_a_nan_has_none(model, tmp_path, warnings_logged):
    for step, score in (1, 5), (2, 4), (1, 7), (1, 6), (3, math.nan):
        ranking = offer(tmp_path, model, step, score)
    assert ranking == [(1, 7), (2, 4)]
    assert any("whose score is nan" in message for message in warnings_logged)


def test_other_weights_under_one_name_have_places_of_their_own(tmp_path):
    best = recipes.BestCheckpoints(tmp_path / "best", keep=2, higher_is_better=True)
    for value in 1.0, 3.0, 2.0:
        best.offer(tf.train.Checkpoint(w=tf.Variable(value)).write(tmp_path / "latest"), value)
    key = "w/.ATTRIBUTES/VARIABLE_VALUE"
    assert [tf.train.load_variable(path, key) for path, _ in best.ranking()] == [3, 2]


@pytest.mark.parametrize("failing", ["copy", "rename"])
def test_a_failure_midway_loses_nothing(model, tmp_path, failing):
    offer(tmp_path, model, 1, 1)
    offer(tmp_path, model, 2, 2)
    fault = mock.patch.object(tf.io.gfile, failing, side_effect=OSError("disk full"))
    with fault, pytest.raises(OSError, match="disk full"):
        offer(tmp_path, model, 3, 3)
    assert offer(tmp_path, model, 4, 0) == [(2, 2), (1, 1)]
    assert len(list(tmp_path.glob("copy-*"))) == 2


@pytest.mark.parametrize("damage", ["{", "[]", '{"higher_is_better": true, "checkpoints": [1]}'])
def test_damaged_scores_stop_no_run_and_cost_no_copy(model, tmp_path, damage, warnings_logged):
    offer(tmp_path, model, 1, 9)
    (tmp_path / "scores.json").write_text(damage)
    assert offer(tmp_path, model, 2, 2) == [(2, 2)]
    assert any("unranked: copy-1" in text for text in warnings_logged)
    assert offer(tmp_path, model, 3, 3) == [(3, 3), (2, 2)]
    assert list(tmp_path.glob("copy-1/*.index"))


def test_mistakes_are_named(model, tmp_path):
    offer(tmp_path, model, 1, 1)
    with pytest.raises(ValueError, match="ranked with higher_is_better=True"):
        offer(tmp_path, model, 2, 2, higher_is_better=False)
    with pytest.raises(TypeError, match="one number"):
        offer(tmp_path, model, 2, [1, 2])
    with pytest.raises(tf.errors.NotFoundError, match="no checkpoint at"):
        offer(tmp_path, model, 99, 2)
    with pytest.raises(ValueError, match="a folder of their own"):
        offer(model.model_dir, model, 2, 2)
    (tmp_path / "scores.json").write_text("{")
    with pytest.raises(ValueError, match="is damaged"):
        recipes.BestCheckpoints(tmp_path, higher_is_better=True).ranking()
    exporter = recipes.BestCheckpointsExporter("best", "bleu", higher_is_better=True)
    with pytest.raises(ValueError, match=r"no metric 'bleu'. Choose from \['loss'\]"):
        exporter.export(model, tmp_path, model.latest_checkpoint(), {"loss": 1.0}, False)


def test_exporters_rank_by_a_metric_or_by_python_across_jobs(tmp_path):
    def distance_from_2(estimator, checkpoint_path, eval_result):
        (y,) = next(estimator.predict(models.ones, checkpoint_path=checkpoint_path))["y"]
        return abs(y - 2.25)

    for last_step in 2, 4:
        exporters = [
            recipes.BestCheckpointsExporter("metric", "loss", keep=2, higher_is_better=True),
            recipes.BestCheckpointsExporter("own", distance_from_2, keep=2, higher_is_better=False),
        ]
        tf.estimator.train_and_evaluate(
            models.make(tmp_path, save_checkpoints_steps=1, keep_checkpoint_max=1),
            tf.estimator.TrainSpec(models.ones, last_step),
            tf.estimator.EvalSpec(models.ones, 1, exporters=exporters, throttle_secs=0),
        )
    for name, higher, scores in ("metric", True, [-1, -2]), ("own", False, [0.25, 0.75]):
        best = recipes.BestCheckpoints(tmp_path / "export" / name, higher_is_better=higher)
        assert [score for _, score in best.ranking()] == scores
