"""A file system that fails for a while, or that renames in two steps."""

import contextlib
import os
import shutil
from pathlib import Path

import mock
import pytest
import tensorflow as tf

from tests import models
from tests.checkpoints import damage
from tests.models import make, ones, serving_input

gfile = tf.io.gfile
v1 = tf.compat.v1


@contextlib.contextmanager
def failing(owner, name, error_type, when):
    """Makes a function raise whenever `when(*its arguments)` is true. Yields those arguments."""
    original, failed_calls = getattr(owner, name), []

    def call(*args, **kwargs):
        if when(*args):
            failed_calls.append(args)
            raise error_type(None, None, "The store says no.")
        return original(*args, **kwargs)

    with mock.patch.object(owner, name, call):
        yield failed_calls


def first_time():
    answers = iter([True])
    return lambda *args: next(answers, False)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(gfile, "stat"), (gfile.GFile, "read"), (gfile.GFile, "write"), (gfile, "rename")],
    ids=["stat", "read", "write", "rename"],
)
def test_training_outlasts_an_outage_of_a_minute(trained, clock, owner, name):
    with failing(owner, name, tf.errors.UnavailableError, lambda *_: clock.now < 60) as failures:
        make(trained, keep_checkpoint_max=4).train(ones, steps=1)
    assert 5 < len(failures) < 20
    assert tf.train.load_variable(str(trained), "w") == 31
    assert models.saved_steps(trained) == [10, 20, 30, 31]


def test_an_outage_that_lasts_is_raised_and_causes_no_fallback(trained, clock):
    def is_newest(path):
        return "ckpt-30" in path

    before = damage.contents(trained)
    with (
        failing(gfile, "stat", tf.errors.UnavailableError, is_newest),
        pytest.raises(
            tf.errors.DeadlineExceededError, match=r"ckpt-30.*failed for 1\d\d s.*says no"
        ),
    ):
        make(trained).train(ones, steps=1)
    assert damage.contents(trained) == before


@pytest.mark.parametrize(
    "error_type",
    [
        tf.errors.DataLossError,
        tf.errors.NotFoundError,
        tf.errors.OutOfRangeError,
        tf.errors.PermissionDeniedError,
        tf.errors.UnknownError,
    ],
)
def test_one_failed_read_of_any_type_is_no_proof_of_damage(trained, clock, error_type):
    with failing(v1.train, "NewCheckpointReader", error_type, first_time()) as failures:
        assert make(trained).get_variable_value("w") == 30
    assert failures


@pytest.mark.parametrize("ending", ["checkpoint", "30.index"])
def test_one_wrong_report_of_a_missing_file_is_no_proof_either(trained, ending):
    once = first_time()

    def is_hit(file, *args):
        return file.name.endswith(ending) and once()

    with failing(gfile.GFile, "read", tf.errors.NotFoundError, is_hit) as failures:
        assert make(trained).train(ones, steps=1).get_variable_value("w") == 31
    assert failures


def test_a_refusal_by_a_local_disk_is_raised_at_once(trained, clock):
    with (
        failing(gfile, "stat", tf.errors.PermissionDeniedError, lambda *_: True),
        pytest.raises(tf.errors.PermissionDeniedError, match="says no"),
    ):
        make(trained).latest_checkpoint()
    assert clock.now == 0


def test_a_refused_read_is_no_reason_to_restart_the_input(tmp_path):
    model = make(tmp_path, checkpoint_input=True).train(models.numbers(), steps=2)
    with (
        failing(gfile, "stat", tf.errors.PermissionDeniedError, lambda path: "2.input-" in path),
        pytest.raises(tf.errors.PermissionDeniedError, match="says no"),
    ):
        model.train(models.numbers(), steps=1)
    assert model.train(models.numbers(), max_steps=3).get_variable_value("w") == 1 + 2 + 3


def test_an_old_checkpoint_that_may_not_be_deleted_stays(trained, warnings_logged):
    with failing(gfile, "remove", tf.errors.PermissionDeniedError, lambda path: "ckpt-0" in path):
        make(trained, keep_checkpoint_max=4).train(ones, steps=1)
    assert models.saved_steps(trained) == [0, 10, 20, 30, 31]
    assert any("ckpt-0, which cannot be deleted" in text for text in warnings_logged)


def test_a_rename_that_deletes_the_old_file_first(trained, tmp_path):
    """HDFS does that. The copy is what a kill between the two steps leaves."""
    rename, copy = gfile.rename, tmp_path / "copy"

    def in_two_steps(source, target, overwrite=False):
        if target.endswith("/checkpoint") and "ckpt-31" in Path(source).read_text():
            os.remove(target)
            shutil.copytree(trained, copy)
        rename(source, target, overwrite)

    with mock.patch.object(gfile, "rename", in_two_steps):
        make(trained).train(ones, steps=1)
    assert make(copy).evaluate(ones, steps=1)["global_step"] == 31
    assert make(copy).train(ones, steps=1).get_variable_value("w") == 32
    assert [path.name for path in copy.glob("checkpoint*")] == ["checkpoint"]


def test_a_mounted_bucket_never_shows_half_an_export_as_whole(trained, tmp_path):
    """A copy of the folder, taken before each rename, is what a kill there leaves."""
    mounts, rename, copies = tmp_path / "mounts", gfile.rename, []
    mounts.write_text(f"/dev/vda / ext4 rw 0 0\nbucket {trained} fuse.gcsfuse rw 0 0\n")

    def copy_and_rename(source, target, overwrite=False):
        copies.append(shutil.copytree(trained, tmp_path / str(len(copies))))
        rename(source, target, overwrite)

    with (
        mock.patch("estimator.storage.folders._MOUNT_TABLE", mounts),
        mock.patch.object(gfile, "rename", copy_and_rename),
    ):
        path = make(trained).export_saved_model(trained / "export/final", serving_input)
    assert tf.saved_model.contains_saved_model(path.decode())
    assert os.listdir(trained / "export/final") == [os.path.basename(path).decode()]
    assert len(copies) == 3
    assert not [graph for copy in copies for graph in copy.glob("export/final/1*/saved_model.pb")]

    # The next run makes the final export again.
    half = copies[-1]
    final = tf.estimator.FinalExporter("final", serving_input)
    specs = tf.estimator.TrainSpec(ones, 30), tf.estimator.EvalSpec(ones, 1, exporters=final)
    _, (redone,) = tf.estimator.train_and_evaluate(make(half), *specs)
    assert tf.saved_model.contains_saved_model(redone.decode())


def test_half_an_export_is_not_counted_and_is_cleared_with_its_draft(trained, tmp_path):
    base = tmp_path / "exports"
    for version in ("1600000000", "9000000000"):  # One is long past, and one is under way.
        (base / version / "variables").mkdir(parents=True)
        (base / f"temp-{version}").mkdir()
        (base / f"temp-{version}/saved_model.pb").touch()
    latest = tf.estimator.LatestExporter("latest", serving_input, exports_to_keep=1)
    new = os.path.basename(latest.export(make(trained), base, None, {}, False)).decode()
    assert set(os.listdir(base)) == {new, "9000000000", "temp-9000000000"}


@pytest.mark.parametrize(
    ("folder", "advice"),
    [
        ("s3://bucket/model", "tensorflow-io.*Mount the store"),
        ("hdfs://cluster/model", "tensorflow-io.*Mount the store"),
        ("gcs://bucket/model", r"one of the schemes .*'gs'"),
    ],
)
def test_a_scheme_that_tensorflow_lacks_is_refused_before_the_model_is_built(folder, advice):
    if folder.partition(":")[0] in gfile.get_registered_schemes():
        pytest.skip("tensorflow-io is loaded")
    model = make(folder, lambda features: pytest.fail("built"))
    for use in (model.train, model.evaluate):
        with pytest.raises(tf.errors.UnimplementedError, match=f"{folder}.*{advice}"):
            use(ones)
