"""`estimator inspect` on a folder of runs, and its variables, history and signatures."""

import csv
import io
import shutil

import mock
import pytest
import tensorflow as tf

from estimator import storage
from tests.checkpoints import damage
from tests.migration.checkpoints import counting, save
from tests.models import make, ones, serving_input

v1 = tf.compat.v1


def summarize(folder, **metrics):
    """Writes each metric's values at the steps 10, 20 and so on."""
    with tf.Graph().as_default(), v1.summary.FileWriter(str(folder)) as writer:
        for tag, values in metrics.items():
            for index, value in enumerate(values, 1):
                item = v1.Summary.Value(tag=tag, simple_value=value)
                writer.add_summary(v1.Summary(value=[item]), 10 * index)


def run(folder, step, **metrics):
    folder.mkdir(parents=True)
    save(folder / f"model.ckpt-{step}", {"w": counting(9)})
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "model.ckpt-{step}"')
    summarize(folder / "eval", **metrics)


def table(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def runs(tmp_path):
    run(tmp_path / "run10", 30, accuracy=[0.5, 0.875, 0.75], loss=[3, 2, 1], score=[1, 2, 3])
    run(tmp_path / "run2", 20, accuracy=[0.25, 0.8125], loss=[2, 0.5], score=[9, 0])
    run(tmp_path / "=group" / "units=[red]", 10, loss=[float("nan")])
    (tmp_path / "notes").mkdir()
    return tmp_path


def test_the_history_of_a_scalar_that_is_written_as_a_tensor(tmp_path, command):
    metadata = v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
    with tf.Graph().as_default(), v1.summary.FileWriter(str(tmp_path)) as writer:
        for step in 1, 2:
            item = v1.Summary.Value(tag="x", metadata=metadata, tensor=tf.make_tensor_proto(0.5))
            writer.add_summary(v1.Summary(value=[item]), step)
    history = command("inspect", tmp_path, "--history", "--json")["history"]
    assert history == {"train:x": [[1, 0.5], [2, 0.5]]}


def test_a_damaged_event_file_is_named_but_an_unfinished_one_is_not(tmp_path, command):
    summarize(tmp_path, loss=[3, 2, 1])
    (file,) = tmp_path.iterdir()
    content = file.read_bytes()
    for cut in 3, 20:
        file.write_bytes(content[:-cut])
        history = command("inspect", tmp_path, "--history", "--json")["history"]
        assert history == {"train:loss": [[10, 3], [20, 2]]} and not command.errors

    middle = content.index(b"loss", content.index(b"loss") + 1)
    file.write_bytes(content[:middle] + b"LOSS" + content[middle + 4 :])
    assert command("inspect", tmp_path, "--history", "--json")["history"] == {
        "train:loss": [[10, 3]]
    }
    assert f"{file} is damaged after step 10" in command.errors


def test_runs_side_by_side(runs, command):
    lines = [line.split() for line in command("inspect", runs, "--sort", "accuracy").splitlines()]
    assert lines[3:6] == [
        ["run10", "30", "sound", "0.75", "0.875", "1", "1"],
        ["run2", "20", "sound", "0.8125", "0.8125", "0.5", "0.5"],
        ["=group/units=[red]", "10", "diverged", "nan"],
    ]
    assert table(command("inspect", runs, "--csv", "--metric", "accuracy")) == [
        ["run", "step", "health", *(f"eval:accuracy {k}" for k in ("latest", "best", "best_step"))],
        ["'=group/units=[red]", "10", "diverged", "", "", ""],
        ["run2", "20", "sound", "0.8125", "0.8125", "20"],
        ["run10", "30", "sound", "0.75", "0.875", "20"],
    ]


def test_sorting(runs, command):
    def first(*options):
        return command("inspect", runs, "--json", "--sort", *options)["runs"][0]["name"]

    assert first("loss") == first("score", "--goal=max") == "run2"
    assert first("step") == "run10"
    assert "--goal max" in command("inspect", runs, "--sort=score", code=2)
    assert "eval:accuracy" in command("inspect", runs, "--sort=acuracy", code=2)


def test_a_damaged_run_sets_the_exit_code(runs, command):
    damage.KINDS["flipped weight"](runs / "run2/model.ckpt-20")
    report = command("inspect", runs, "--json", code=1)
    assert report["damaged"] and report["checkpoints"] == []
    assert [item["health"] for item in report["runs"]] == ["diverged", "DAMAGED", "sound"]
    assert "run2/model.ckpt-20: its data cannot be read" in command("inspect", runs, code=1)
    command("inspect", runs, "--quick")  # The sizes of the files are right.


def test_history(runs, command):
    folder = runs / "run10"
    summarize(folder, loss=[8, 4])
    with tf.summary.create_file_writer(str(folder), filename_suffix=".later").as_default():
        tf.summary.scalar("loss", 5, step=20)
        tf.summary.flush()
    assert table(command("inspect", folder, "--csv", "--metric=train:loss")) == [
        ["source", "metric", "step", "value"],
        ["train", "loss", "10", "8.0"],
        ["train", "loss", "20", "5.0"],
    ]
    text = command("inspect", folder, "--metric=accuracy").partition("eval:accuracy")[2]
    title, *plot = text.splitlines()
    assert title == "  0.75 at step 30, min 0.5, max 0.875"
    assert plot[-1].split() == ["10", "15", "20", "25", "30"]
    assert len(table(command("inspect", runs, "--history", "--csv", "--metric=score"))) == 6


def test_variables_with_the_optimizers_apart(tmp_path, command):
    weights = {"dense/kernel": counting(2, 3), "adam_smith/bias": [1.0], "bn/momentum": 0.9}
    state = [
        "dense/kernel/Adam_1",
        "dense/kernel/custom_slot",
        "dense/kernel/t_0/Momentum",
        "beta1_power",
        "training/Adam/dense/kernel/m",
        "adam/iteration",
        "global_step",
    ]
    path = save(tmp_path / "model.ckpt-1", weights | dict.fromkeys(state, counting(2, 3)))
    variables = {v.pop("name"): v for v in command("inspect", path, "--json")["variables"]}
    assert {name for name, v in variables.items() if v["optimizer_state"]} == set(state)
    assert variables["dense/kernel"] == {
        "shape": [2, 3],
        "dtype": "float32",
        "size": 6,
        "bytes": 24,
        "optimizer_state": False,
    }
    assert "Model variables: 3, with 8 values in 32 bytes" in command("inspect", f"{path}.index")
    assert len(table(command("inspect", tmp_path, "--variables", "--csv"))) == 11


def test_signatures(tmp_path, command):
    export = make(tmp_path).train(ones, steps=1).export_saved_model(tmp_path / "e", serving_input)
    shutil.copytree(export.decode(), tmp_path / "e/9")
    (signature,) = command("inspect", tmp_path, "--signatures", "--json")["signatures"]
    column = {"dtype": "float32", "shape": [None, 1], "layout": "dense"}
    assert (signature["export"], signature["name"]) == (export.decode(), "serving_default")
    assert (signature["inputs"], signature["outputs"]) == ({"input": column}, {"y": column})
    for path in export.decode(), tmp_path / "e":
        assert "output y float32 [?, 1]" in " ".join(command("inspect", path).split())


def test_the_folder_is_listed_as_often_for_many_checkpoints_as_for_few(tmp_path, command):
    def listings(steps):
        for step in steps:
            save(tmp_path / f"model.ckpt-{step}", {"w": [1.0]})
        with mock.patch.object(storage, "list_names", wraps=storage.list_names) as listing:
            assert len(command("inspect", tmp_path, "--json")["checkpoints"]) == len(steps)
        return listing.call_count

    assert listings(range(2)) == listings(range(12)) > 0
