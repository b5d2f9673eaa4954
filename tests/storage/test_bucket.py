"""A `model_dir` on `gs://`, through TensorFlow's real client. One child runs all the scenarios."""

import json
import subprocess
import sys

import pytest

from tests.models import ROOT
from tests.storage.bucket import running_bucket


@pytest.fixture(scope="module")
def figures():
    pytest.importorskip("gcp_storage_emulator")
    with running_bucket() as bucket:
        command = [sys.executable, "-m", "tests.storage.bucket_scenarios"]
        done = subprocess.run(
            command, cwd=ROOT, env=bucket.environment(), capture_output=True, text=True, timeout=900
        )
    assert done.returncode == 0, done.stderr[-5000:]
    return {**json.loads(done.stdout.splitlines()[-1]), "other hosts": bucket.refused}


def test_a_bucket(figures):
    """This is one test, so that a parallel run does not start the child once in each process."""
    assert figures["other hosts"] == []

    job = figures["job_under_random_faults"]
    assert job["faults"] >= 10
    assert job["exported"] == -job["loss"] == 1 + 2 + 3 + 4
    assert job["last file to arrive"] == "saved_model.pb"
    kept = [f"model.ckpt-{step}{part}.index" for step in (2, 4) for part in ("", ".input-0-of-1")]
    assert job["indexes"] == kept
    assert job["drafts"] == []

    for reading in ("restore", "warm_start"):
        weights = figures[f"each_request_of_a_{reading}_fails"]
        assert len(weights) > 5
        assert set(weights) == {10}

    converted = figures["keras_weights_under_faults"]
    assert all(converted["faults"])
    assert converted["kernel"] == 7

    background = figures["background_saves_under_random_faults"]
    assert background["faults"]
    assert (background["w"], background["names"]) == (5, ["model.ckpt-5.index"])

    best = figures["best_checkpoints_under_random_faults"]
    assert best["faults"]
    assert best["ranking"] == [["gs://bucket/best/copy-2/model.ckpt-4", 0.75]]
    assert sorted(best["names"]) == ["checkpoint", "copy-2", "scores.json"]

    steps = figures["each_upload_of_an_event_file_fails"]
    assert len(steps) > 2
    assert steps == [[7]] * len(steps)

    contents = figures["each_answer_of_a_write_is_lost"]
    assert len(contents) > 4
    assert contents == list(range(len(contents)))

    rerun = figures["rerun_with_nothing_to_do"]
    assert rerun["result"] == [None, None]
    assert rerun["downloads"]
    assert not [request for request in rerun["downloads"] if ".data-" in request]

    verified = figures["verify_4_mebibytes"]
    assert verified["damage"] is None
    assert 4 <= verified["read"] < 4.1
    assert verified["requests"] < 16

    assert figures["idle_evaluator"]["faults"] == 2
    assert figures["idle_evaluator"]["requests"] <= 300 / 5
