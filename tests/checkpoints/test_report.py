"""`estimator inspect`."""

import json
import os
import shutil

import pytest
import tensorflow as tf

from estimator import cli
from tests.checkpoints import damage
from tests.models import make, ones, serving_input, summing_with


@pytest.fixture
def inspect(capsys):
    def run(*args, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            cli.main(["inspect", *map(str, args)])
        assert caught.value.code == code
        output = capsys.readouterr()
        return json.loads(output.out) if "--json" in args else output.out + output.err

    return run


def test_a_sound_folder(trained, inspect):
    model = make(trained)
    make(trained).evaluate(ones, steps=1, checkpoint_path=trained / "model.ckpt-10")
    make(trained).evaluate(ones, steps=1)
    exported = model.export_saved_model(trained / "export/best", serving_input).decode()
    (trained / "export/best/temp-1").mkdir()
    report = inspect("--json", trained)
    assert report == {
        "model_dir": str(trained),
        "damaged": False,
        "state_fault": None,
        "current": f"{trained}/model.ckpt-30",
        "checkpoints": [
            {"path": f"{trained}/model.ckpt-{step}", "step": step, "fault": None}
            for step in (0, 10, 20, 30)
        ],
        "evaluations": {"eval": {"global_step": 30, "loss": -30}},
        "exports": [{"path": exported, "fault": None}],
    }
    text = inspect(trained)
    assert "model.ckpt-30  sound, in use" in text
    assert "eval  global_step = 30, loss = -30" in text
    assert f"{os.path.relpath(exported, trained)}  sound" in text


def test_metrics_that_json_cannot_hold(tmp_path, inspect):
    metrics = lambda spec: {"eval_metric_ops": {"odd": (tf.constant(float("nan")), tf.no_op())}}  # noqa: E731
    make(tmp_path, summing_with(metrics)).evaluate(ones, steps=1, name="test")
    assert inspect(tmp_path, "--json")["evaluations"]["eval_test"]["odd"] == "nan"


@pytest.mark.parametrize("kind", damage.KINDS)
def test_damage_is_named_and_nothing_changes(trained, kind, inspect):
    damage.KINDS[kind](trained / "model.ckpt-30")
    before = damage.contents(trained)
    report = inspect(trained, "--json", code=1)
    assert [bool(item["fault"]) for item in report["checkpoints"]] == [False, False, False, True]
    assert report["current"] == f"{trained}/model.ckpt-20"
    assert damage.contents(trained) == before


def test_an_unreadable_checkpoint_file(trained, inspect):
    (trained / "checkpoint").write_text("???")
    assert "checkpoint  DAMAGED" in inspect(trained, code=1)


def test_an_old_checkpoint_deleted_by_hand_is_no_damage(trained, inspect):
    for path in trained.glob("model.ckpt-10.*"):
        path.unlink()
    assert [item["step"] for item in inspect(trained, "--json")["checkpoints"]] == [0, 20, 30]


@pytest.mark.parametrize("part", ["saved_model.pb", "variables/variables.data-00000-of-00001"])
def test_a_damaged_export(trained, part, inspect):
    exported = make(trained).export_saved_model(trained / "export", serving_input).decode()
    damage.halve(trained / exported / part)
    assert inspect(trained, "--json", code=1)["exports"][0]["fault"]


def test_an_export_with_no_weights(trained, inspect):
    exported = make(trained).export_saved_model(trained / "export", serving_input).decode()
    shutil.rmtree(f"{exported}/variables")
    assert "DAMAGED" in inspect(trained, code=1)


def test_a_damaged_input_position(tmp_path, inspect):
    make(tmp_path, checkpoint_input=True).train(ones, steps=1)
    inspect(tmp_path)
    damage.KINDS["flipped weight"](tmp_path / "model.ckpt-1.input-0-of-1")
    assert "input position is damaged" in inspect(tmp_path, code=1)


def test_an_empty_or_absent_folder(tmp_path, inspect):
    assert inspect(tmp_path).count("none") == 3
    assert "Expected a model directory" in inspect(tmp_path / "absent", code=2)
