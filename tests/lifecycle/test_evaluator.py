"""An evaluator task by itself. Time is a counter of sleeps."""

import pytest
import tensorflow as tf

from tests.lifecycle.lifecycle_programs import model, ones
from tests.lifecycle.test_endings import StillWaiting, as_task, clock, run  # noqa: F401

pytestmark = pytest.mark.usefixtures("clock")


def evaluator(folder):
    return as_task("evaluator", folder, session_creation_timeout_secs=20)


@pytest.mark.parametrize("has_old_checkpoint", [False, True])
def test_it_ends_with_an_error_if_the_chief_never_appears(tmp_path, has_old_checkpoint):
    if has_old_checkpoint:
        model(tmp_path).train(ones, steps=1)
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"20 s \(`session_creation_timeout"):
        run(evaluator(tmp_path))


def test_it_goes_on_waiting_for_a_chief_that_has_appeared(tmp_path, request):
    request.getfixturevalue("clock").at[19] = lambda: model(tmp_path).train(ones, steps=1)
    with pytest.raises(StillWaiting):
        run(evaluator(tmp_path))


@pytest.mark.parametrize("content", [b"", b"\xff\0", b"[1]", b"null", b'{"max_steps": []}'])
def test_a_misshapen_end_marker_is_no_marker(tmp_path, content):
    (tmp_path / "training_ended.json").write_bytes(content)
    with pytest.raises(StillWaiting):
        run(as_task("evaluator", tmp_path))


def test_the_marker_counts_though_each_task_sees_other_workers(tmp_path):
    run(as_task("chief", tmp_path))
    sparse = {"chief": ["127.0.0.1:0"], "worker": {"3": "127.0.0.1:1"}}
    assert run(as_task("evaluator", tmp_path, sparse))[-1] == (3, True)
