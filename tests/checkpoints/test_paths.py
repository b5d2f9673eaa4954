"""Paths are literal, and may be any `os.PathLike`."""

import os
import shutil
import tempfile

import pytest
import tensorflow as tf

from tests import models
from tests.models import make, numbers, ones, serving_input, summing

NAMES = ["units=[64,32]", "a*b?", "two words, é 模型", "back\\slash", "100%d", "slash/"]


@pytest.mark.parametrize("name", NAMES)
def test_a_whole_life_in_an_odd_folder(tmp_path, name):
    directory = f"{tmp_path}/{name}"
    model = make(directory, save_checkpoints_steps=1, keep_checkpoint_max=2, checkpoint_input=True)
    model.train(numbers(), steps=2).train(numbers(), max_steps=4)
    assert models.saved_steps(directory) == [3, 4]
    assert model.get_variable_value("w") == 1 + 2 + 3 + 4
    assert model.evaluate(ones, steps=1, name=name)["loss"] == -10
    assert next(model.predict(ones, checkpoint_path=model.latest_checkpoint()))["y"] == [10]
    exported = model.export_saved_model(f"{directory}/export", serving_input)
    for index, source in enumerate((directory, exported)):
        warm = tf.estimator.Estimator(summing, tmp_path / f"warm{index}", warm_start_from=source)
        assert warm.train(ones, steps=1).get_variable_value("w") == 11


def test_a_pattern_never_reads_the_folder_that_it_matches(tmp_path):
    make(tmp_path / "run1").train(ones, steps=5)
    assert make(tmp_path / "run[1]").train(ones, steps=2).evaluate(ones, steps=1)["loss"] == -2


def test_path_objects(trained, tmp_path):
    (tmp_path / "notes.txt").write_text("kept")
    model = tf.estimator.Estimator(summing, trained, tf.estimator.RunConfig(trained))
    assert model.model_dir == str(trained)
    path = model.export_saved_model(
        tmp_path / "export",
        serving_input,
        assets_extra={"notes.txt": tmp_path / "notes.txt"},
        checkpoint_path=trained / "model.ckpt-10",
    )
    assert os.listdir(os.path.join(path, b"assets.extra")) == [b"notes.txt"]
    settings = tf.estimator.WarmStartSettings(trained / "model.ckpt-10")
    warm = tf.estimator.Estimator(summing, tmp_path / "warm", warm_start_from=settings)
    assert warm.train(ones, steps=1).get_variable_value("w") == 11


def test_a_relative_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make("runs/a", keep_checkpoint_max=1).train(ones, steps=2)
    monkeypatch.chdir(tmp_path / "runs")
    assert make("./a", keep_checkpoint_max=1).train(ones, steps=1).get_variable_value("w") == 3
    assert models.saved_steps("a") == [3]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("absolute", [False, True])
def test_a_moved_or_copied_folder(trained, tmp_path, move, absolute):
    if absolute:  # As a Saver of the program's own writes it.
        state = trained / "checkpoint"
        state.write_text(state.read_text().replace('"model', f'"{trained}/model'))
    move(trained, tmp_path / "moved")
    model = make(tmp_path / "moved", keep_checkpoint_max=4).train(ones, steps=1)
    assert model.get_variable_value("w") == 31
    if trained.exists():
        assert models.saved_steps(trained) == [0, 10, 20, 30]
    else:
        assert models.saved_steps(tmp_path / "moved") == [10, 20, 30, 31]


def test_a_file_system_that_only_tensorflow_can_reach(tmp_path):
    model = make(f"ram://{tmp_path.name}/model", keep_checkpoint_max=1)
    assert model.train(ones, steps=2).train(ones, steps=1).evaluate(ones, steps=1)["loss"] == -3


def test_a_remote_folder_with_glob_characters_is_refused_before_training():
    with pytest.raises(ValueError, match="glob pattern"):
        make("ram://units=[64,32]", lambda features: pytest.fail("built")).train(ones)


def test_temporary_folders_may_be_cleaned_during_a_run(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))

    def clean(context):
        (link,) = (tmp_path / "tmp").glob("estimator-*")
        shutil.rmtree(link)

    make(tmp_path / "[1]").train(ones, [models.AtRun(1, clean)], steps=2)
    assert models.saved_steps(tmp_path / "[1]") == [0, 2]


@pytest.mark.parametrize(
    "spelling", ["{}//model", "{}/model/", "{}/./model/.", "{}/model/../model", "file://{}/model"]
)
def test_any_spelling_of_a_folder(trained, spelling):
    folder = spelling.format(trained.parent)
    model = make(folder, keep_checkpoint_max=4).train(ones, steps=1)
    assert models.saved_steps(trained) == [10, 20, 30, 31]
    assert model.evaluate(ones, steps=1, checkpoint_path=f"{folder}//model.ckpt-20")["loss"] == -20


def test_a_file_url_with_glob_characters(tmp_path):
    model = make(f"file://{tmp_path}/run[1]").train(ones, steps=2)
    assert model.evaluate(ones, steps=1)["loss"] == -2


@pytest.mark.parametrize(
    "origin",
    [r"C:\\Users\\me\\model\\", r"\\\\server\\share\\", r".\\", "C:/model/", "s3://bucket/model/"],
)
def test_a_folder_that_was_copied_from_another_machine(trained, origin):
    state = trained / "checkpoint"
    text = state.read_text().replace('"model', f'"{origin}model')
    state.write_bytes(text.replace("\n", "\r\n").encode())
    assert make(trained, keep_checkpoint_max=4).train(ones, steps=1).get_variable_value("w") == 31
    assert models.saved_steps(trained) == [10, 20, 30, 31]


def test_a_rollback_that_was_typed_in_notepad(trained):
    (trained / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-10"\r\n', "utf-8-sig")
    assert make(trained).get_variable_value("w") == 10
