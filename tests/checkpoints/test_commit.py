"""A save that fails or is killed at any point leaves the last good checkpoint."""

import contextlib
import glob
import os
import shutil

import mock
import pytest
import tensorflow as tf

from estimator.storage import operations
from tests import models
from tests.checkpoints import damage
from tests.dropin.processes import python, write
from tests.models import make, ones, serving_input, summing_with

v1 = tf.compat.v1


def stray_files(directory):
    expected = ("model.ckpt-", "events.out", "graph.pbtxt")
    return [
        name
        for name in os.listdir(directory)
        if "temp" in name
        or "tmp" in name
        or not (name.startswith(expected) or name == "checkpoint")
    ]


@contextlib.contextmanager
def before_each_write(action):
    """Calls `action()` before each operation that writes, renames or deletes a file."""

    def intercepted(original):
        def call(*args, **kwargs):
            action()
            return original(*args, **kwargs)

        return call

    targets = [(tf.io.gfile, "rename"), (tf.io.gfile, "remove"), (v1.train.Saver, "save")]
    with contextlib.ExitStack() as stack:
        for owner, name in (*targets, (os, "fsync")):
            stack.enter_context(mock.patch.object(owner, name, intercepted(getattr(owner, name))))
        yield


@pytest.mark.parametrize("first", [False, True], ids=["later save", "first save"])
def test_a_kill_at_any_point_of_a_save(tmp_path, first):
    """A copy of the folder, taken between two file operations, is what a kill there leaves."""
    directory, copies = tmp_path / "model", []

    def model(folder):
        return make(folder, keep_checkpoint_max=1, checkpoint_save_graph_def=False)

    if not first:
        model(directory).train(ones, steps=5)
    with before_each_write(
        lambda: copies.append(shutil.copytree(directory, tmp_path / str(len(copies))))
    ):
        model(directory).train(ones, steps=5)
    starts = []
    for copy in copies:
        starts.append(model(copy).train(ones, steps=1).get_variable_value("w") - 1)
        assert models.saved_steps(copy) == [starts[-1] + 1]
        assert len(damage.contents(copy)) == 2
        assert not stray_files(copy)
    assert starts == sorted(starts)
    assert set(starts) == ({0, 5} if first else {5, 10})


def test_a_failed_write_at_any_point_of_a_save(trained):
    failures = 0
    while True:
        full = tf.errors.ResourceExhaustedError(None, None, "No space left on device")
        model = make(trained, keep_checkpoint_max=1)
        step = model.get_variable_value("w")
        action = mock.Mock(side_effect=[*[None] * failures, full, *[None] * 100])
        try:
            with before_each_write(action):
                model.train(ones, steps=1)
        except tf.errors.ResourceExhaustedError:
            failures += 1
        else:
            break
        assert tf.train.load_variable(str(trained), "w") in (step, step + 1)
    assert failures == action.call_count > 5
    assert not stray_files(trained)


def test_a_file_that_the_system_refuses_to_grow(tmp_path):
    source = """
        import resource, signal
        import tensorflow as tf
        from tests import models

        def model_fn(features, mode):
            models.weight("large", [500_000])
            return models.summing(features, mode)

        model = models.make("model", model_fn, keep_checkpoint_max=1).train(models.ones, steps=3)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        model.train(models.ones, steps=3)
    """
    script = write(tmp_path / "main.py", source)
    assert "File too large" in python(script, cwd=tmp_path, code=1, PYTHONPATH=models.ROOT).stderr
    assert tf.train.load_variable(str(tmp_path / "model"), "w") == 3
    assert models.saved_steps(tmp_path / "model") == [3]
    assert not stray_files(tmp_path / "model")


def test_the_chief_clears_what_tensorflow_left_and_nothing_else(trained):
    (trained / "model.ckpt-40_temp").mkdir()
    (trained / "model.ckpt-40_temp/part-00000-of-00001.index").touch()
    (trained / "model.ckpt-40.index.tempstate123").touch()
    (trained / f"checkpoint.tmp{'a' * 32}").touch()
    (trained / "fold-3_temp").touch()
    (trained / "run-1_temp").mkdir()
    (trained / "run-1_temp/notes").touch()
    make(trained).evaluate(ones, steps=1)
    assert len(stray_files(trained)) == 6
    make(trained).train(ones, steps=1)
    assert sorted(stray_files(trained)) == ["eval", "fold-3_temp", "run-1_temp"]


def test_files_that_others_are_writing_are_no_leftovers(trained):
    workers = trained / "worker.input-1-of-2.index.tempstate1"
    programs = trained / "mine.index.tempstate2"
    workers.touch()
    make(trained).train(ones, [models.AtRun(1, lambda context: programs.touch())], steps=2)
    assert workers.exists() and programs.exists()


def test_the_restored_checkpoint_is_not_written_again(trained):
    before = damage.data(trained / "model.ckpt-30").stat()
    make(trained).train(ones, steps=1)
    after = damage.data(trained / "model.ckpt-30").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_saver_subclass_is_honoured(tmp_path):
    calls = []

    class Mine(v1.train.Saver):
        def save(self, *args, **kwargs):
            calls.append("save")
            return super().save(*args, **kwargs)

        def restore(self, *args):
            calls.append("restore")
            super().restore(*args)

    model = make(tmp_path, summing_with(lambda spec: {"scaffold": v1.train.Scaffold(saver=Mine())}))
    assert model.train(ones, steps=2).evaluate(ones, steps=1)["loss"] == -2
    assert calls == ["save", "save", "restore"]


def test_an_export_appears_whole_or_not_at_all(trained, tmp_path):
    base, seen = tmp_path / "exports", []
    with pytest.raises(tf.errors.NotFoundError):
        make(trained).export_saved_model(base, serving_input, {"a.txt": tmp_path / "absent"})
    assert os.listdir(base) == []
    with before_each_write(lambda: seen.extend(os.listdir(base))):
        path = make(trained).export_saved_model(base, serving_input)
    assert seen
    assert all(name.startswith("temp-") for name in seen)
    assert os.listdir(base) == [os.path.basename(path).decode()]


def test_an_old_draft_goes_and_a_read_only_asset_is_copied(trained, tmp_path):
    (tmp_path / "exports/temp-1600000000").mkdir(parents=True)
    (tmp_path / "words").touch(0o444)
    path = make(trained).export_saved_model(
        tmp_path / "exports", serving_input, {"words": tmp_path / "words"}
    )
    assert os.listdir(tmp_path / "exports") == [os.path.basename(path).decode()]
    assert os.listdir(path + b"/assets.extra") == [b"words"]


def test_a_pending_note_deletes_nothing_whole_when_the_checkpoint_file_is_gone(trained):
    (trained / "checkpoint.pending").write_text("model.ckpt-30\nmodel.ckpt-20")
    (trained / "checkpoint").unlink()
    make(trained).train(ones, steps=1)
    assert models.saved_steps(trained) == [0, 1, 10, 20, 30]


def test_two_saver_hooks_rotate_a_folder_each(tmp_path):
    folders = [str(tmp_path / name) for name in "ab"]
    hooks = [v1.train.CheckpointSaverHook(folder, save_steps=1) for folder in folders]
    make(folders[0], keep_checkpoint_max=3).train(ones, hooks, steps=5)
    assert list(map(models.saved_steps, folders)) == [[3, 4, 5]] * 2


def test_the_drafts_of_a_save_to_s3_are_cleared_too(trained):
    for ending in ("index", "data-00000-of-00001"):
        (trained / f"model.ckpt-40.part-00000-of-00001.{ending}").touch()
    make(trained).train(ones, steps=1)
    assert not list(trained.glob("*.part-*"))


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\0", b"../outside\n\nmodel.ckpt-30"])
def test_a_misshapen_pending_file_stops_nothing_and_deletes_nothing(trained, content):
    outside = trained.parent / "outside.index"
    outside.touch()
    (trained / "checkpoint.pending").write_bytes(content)
    make(trained).train(ones, steps=1)
    assert models.saved_steps(trained) == [0, 10, 20, 30, 31]
    assert outside.exists() and not stray_files(trained)


def test_a_process_that_does_not_save_leaves_a_save_in_progress_alone(trained):
    """Horovod's other ranks start like this, at any point of the first rank's save."""
    bystander = make(trained, save_checkpoints_secs=None, save_checkpoints_steps=None)
    (trained / "checkpoint.pending").write_text("model.ckpt-40")
    (trained / "model.ckpt-40.data-00000-of-00001").touch()
    (trained / "model.ckpt-40_temp").mkdir()
    (trained / f"checkpoint.tmp{'a' * 32}").touch()
    before = set(os.listdir(trained))
    bystander.train(ones, steps=1)
    assert set(os.listdir(trained)) >= before


@pytest.mark.parametrize("kept", [10, 30])
def test_the_work_of_a_save_does_not_grow_with_the_checkpoints_kept(tmp_path, kept):
    """Over a whole turn of the rotation, there is one listing and no look at an old checkpoint."""
    calls = {}

    def start_counting(context):
        for owner, name in [(operations, "get_children"), (tf.io.gfile, "stat"), (glob, "glob")]:
            calls[name] = stack.enter_context(
                mock.patch.object(owner, name, wraps=getattr(owner, name))
            )

    model = make(tmp_path, save_checkpoints_steps=1, keep_checkpoint_max=kept)
    with contextlib.ExitStack() as stack:
        model.train(ones, [models.AtRun(kept, start_counting)], steps=2 * kept)
    assert models.saved_steps(tmp_path) == list(range(kept + 1, 2 * kept + 1))
    counts = {name: spy.call_count for name, spy in calls.items()}
    assert counts == {"get_children": 1, "stat": 0, "glob": 0}
