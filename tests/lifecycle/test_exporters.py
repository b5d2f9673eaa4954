import os
import shutil
import signal
import subprocess
import sys

import pytest
import tensorflow as tf

from tests import models
from tests.distribute.clusters import ROOT
from tests.lifecycle.lifecycle_programs import (
    exported_steps,
    model,
    ones,
    serving_fn,
    with_best_exporter,
)
from tests.reference.suite import RECORDED


def run(estimator, max_steps, exporter, name=None, input_fn=ones):
    held_out = tf.estimator.EvalSpec(ones, 1, name, exporters=exporter, throttle_secs=0)
    training = tf.estimator.TrainSpec(input_fn, max_steps)
    return tf.estimator.train_and_evaluate(estimator, training, held_out)


def steps_in(folder):
    """`exported_steps`, also where TensorFlow would take the path for a pattern."""
    link = folder.parents[2] / "link"
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    return exported_steps(link)


def test_the_best_is_remembered_across_restarts_in_a_folder_with_brackets(tmp_path):
    folder = tmp_path / "units=[64,32] é"
    for max_steps, expected in [(3, [3]), (4, [3, 4]), (6, [3, 4])]:  # Losses 7, 3 and 4.
        best = tf.estimator.BestExporter("best", serving_fn, event_file_pattern=None)
        run(model(folder, every=100), max_steps, best, name="dev")
        assert steps_in(folder / "export/best") == expected

    shutil.rmtree(folder / "export/best")  # With its exports gone, a best is no use.
    run(model(folder, every=100), 7, tf.estimator.BestExporter("best", serving_fn))
    assert steps_in(folder / "export/best") == [7]


@pytest.mark.parametrize("evaluations", ["eval", "eval_dev"])
def test_the_best_of_a_2_15_folder_is_found_in_its_summaries(tmp_path, evaluations):
    folder = tmp_path / "old[1]"
    shutil.copytree(RECORDED / "lifecycle/old_best_export", folder)
    (folder / "eval").rename(folder / evaluations)
    best = tf.estimator.BestExporter("best", serving_fn)
    _, (path,) = run(model(folder), 8, best, name=evaluations[5:] or None)
    assert path is None
    assert steps_in(folder / "export/best") == [2, 4]


def test_a_failed_export_does_not_count_as_the_best(tmp_path):
    def broken():
        raise OSError("disk full")

    assert with_best_exporter(tmp_path, 2) == [2]
    with pytest.raises(OSError, match="disk full"):
        run(model(tmp_path), 4, tf.estimator.BestExporter("best", broken))
    assert with_best_exporter(tmp_path, 5) == [2, 5]  # Its loss equals that of step 4.


def test_a_nan_loss_does_not_stay_the_best(tmp_path):
    estimator = model(tmp_path).train(ones, steps=1)
    best = tf.estimator.BestExporter("best", serving_fn)
    losses = [float("nan"), 2.0, float("nan")]
    paths = [best.export(estimator, tmp_path / "b", None, {"loss": x}, False) for x in losses]
    assert [path is not None for path in paths] == [True, True, False]


def test_only_old_exports_are_collected(tmp_path):
    estimator, folder = model(tmp_path).train(ones, steps=1), tmp_path / "served[*]"
    for name in ("1000000000", "1000000001", "notes", "42"):
        (folder / name).mkdir(parents=True)
    latest = tf.estimator.LatestExporter("latest", serving_fn, exports_to_keep=2)
    new = os.path.basename(latest.export(estimator, folder, None, {}, False)).decode()
    assert set(os.listdir(folder)) == {"1000000001", new, "notes", "42"}


def test_the_final_export_is_made_when_the_input_ends_first(tmp_path):
    final = tf.estimator.FinalExporter("final", serving_fn)
    _, (path,) = run(model(tmp_path), 10, final, input_fn=lambda: ones().take(4))
    assert os.path.isdir(path)
    assert exported_steps(tmp_path / "export/final") == [4]


def save_for_a_signal(folder):
    hook = models.AtRun(3, lambda context: signal.raise_signal(signal.SIGTERM))
    final = tf.estimator.FinalExporter("final", serving_fn)
    tf.estimator.train_and_evaluate(
        model(folder),
        tf.estimator.TrainSpec(ones, 3, [hook]),
        tf.estimator.EvalSpec(ones, 1, exporters=final, throttle_secs=0),
    )


def test_a_save_for_a_signal_leaves_the_final_export_to_the_next_run(tmp_path):
    program = f"from {__name__} import *; save_for_a_signal(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT, timeout=240)
    assert done.returncode == -signal.SIGTERM
    assert models.saved_steps(tmp_path) == [0, 2, 3]
    assert models.summary_steps(tmp_path / "eval")["loss"] == [2]
    assert not (tmp_path / "export").exists()

    final = tf.estimator.FinalExporter("final", serving_fn)
    metrics, (path,) = run(model(tmp_path), 3, final)
    assert (metrics["global_step"], os.path.isdir(path)) == (3, True)
    assert run(model(tmp_path), 3, final) == (None, None)
    assert exported_steps(tmp_path / "export/final") == [3]
