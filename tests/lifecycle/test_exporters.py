import os
import shutil
import signal
import subprocess
import sys

import mock
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.util import deprecation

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


def mock_estimator(model_dir=None):
    """An Estimator as users' own tests make one. Its exports are empty SavedModel files."""

    def export_saved_model(base, *args, **kwargs):
        version = base / str(1_700_000_000 + estimator.export_saved_model.call_count)
        version.mkdir(parents=True)
        (version / "saved_model.pb").touch()
        return bytes(version)

    estimator = mock.Mock(spec=tf.estimator.Estimator)
    estimator.export_saved_model.side_effect = export_saved_model
    if model_dir:
        estimator.model_dir = str(model_dir)
    return estimator


def test_exporters_need_only_the_public_members_of_an_estimator(tmp_path):
    for exporter, expected in [
        (tf.estimator.LatestExporter("latest", serving_fn), 3),
        (tf.estimator.FinalExporter("final", serving_fn), 1),
        (tf.estimator.BestExporter("best", serving_fn, event_file_pattern=None), 2),
    ]:
        estimator, base = mock_estimator(), tmp_path / exporter.name
        for loss in (2, 3, 1):
            exporter.export(estimator, base, "ckpt", {"loss": loss}, is_the_final_export=loss == 1)
        call = mock.call(base, serving_fn, assets_extra=None, as_text=False, checkpoint_path="ckpt")
        assert estimator.export_saved_model.mock_calls == [call] * expected


def test_metrics_of_any_shape_are_remembered_across_restarts(tmp_path):
    def longer_curve(best_eval_result, current_eval_result):
        best, current = best_eval_result["curves"], current_eval_result["curves"]
        return current["roc"][1].sum() > best["roc"][1].sum()

    estimator, exported = mock_estimator(tmp_path), []
    for size in (3, 2, 4):
        result = {"curves": {"roc": [np.ones(1), np.ones(size)]}, "text": b"\xff", "none": None}
        best = tf.estimator.BestExporter("best", serving_fn, compare_fn=longer_curve)
        exported.append(bool(best.export(estimator, tmp_path / "best", None, result, False)))
    assert exported == [True, False, True]


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\0",
        b"[1]",
        b'{"best": 3}',
        b'{"best": {"version": "1700000001"}}',
        b'{"best": {"version": "1700000001", "result": {}}}',
        b'{"best": {"version": "1700000001", "result": {"loss": "low"}}}',
        b'{"best": {"version": "1700000001", "result": {"loss": [1, 2]}}}',
    ],
)
def test_a_misshapen_record_of_the_best_stops_nothing(tmp_path, content):
    estimator = mock_estimator(tmp_path)

    def is_exported(loss):
        best = tf.estimator.BestExporter("best", serving_fn)
        return bool(best.export(estimator, tmp_path / "best", None, {"loss": loss}, False))

    assert is_exported(2.0)
    (tmp_path / "best_exports.json").write_bytes(content)
    assert [is_exported(1.0), is_exported(1.5)] == [True, False]


def test_an_export_warns_only_of_the_programs_own_deprecated_calls(tmp_path, warnings_logged):
    def deprecated_serving_fn():
        tf.compat.v1.to_float(1)
        return serving_fn()

    estimator = model(tmp_path).train(ones, steps=1)
    warnings_logged.clear()
    # TensorFlow warns of each function only once in a process.
    with mock.patch.dict(deprecation._PRINTED_WARNING, clear=True):
        estimator.export_saved_model(tmp_path / "export", deprecated_serving_fn)
    assert ["to_float" in text for text in warnings_logged] == [True]
