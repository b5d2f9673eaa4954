"""Tasks that need no server, one after another in this process. Time is a counter of sleeps."""

import json
import os
import socket
import time
import types
from unittest import mock

import pytest
import tensorflow as tf
from tensorflow_estimator.python.estimator import training

from estimator.checkpoints import files
from tests.lifecycle.lifecycle_programs import Recorder, exported_steps, model, ones, serving_fn

v1 = tf.compat.v1

LONE_CHIEF = {"chief": ["127.0.0.1:0"]}
WITH_PS = {**LONE_CHIEF, "worker": ["127.0.0.1:0"], "ps": ["127.0.0.1:0"]}


class StillWaiting(Exception):
    pass


@pytest.fixture
def clock():
    """`clock.at[n]` is called when `n` seconds have been slept. At 30, the wait is given up."""
    state = types.SimpleNamespace(now=0, at={30: mock.Mock(side_effect=StillWaiting)})

    def sleep(seconds):
        state.now += seconds
        state.at.pop(state.now, lambda: None)()

    fake = types.SimpleNamespace(sleep=sleep, monotonic=lambda: state.now, time=time.time)
    with (
        mock.patch("estimator.lifecycle.evaluator.time", fake),
        mock.patch("estimator.lifecycle.ending.time", fake),
    ):
        yield state


def as_task(job, folder, cluster=LONE_CHIEF, index=0, **settings):
    content = {"cluster": cluster, "task": {"type": job, "index": index}}
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(content)):
        return model(folder, **settings)


def run(estimator, max_steps=10, batches=3, hooks=(), eval_hooks=(), **timing):
    """Returns (step, is_the_final_export) for each call of an exporter."""
    recorder, timing = Recorder(), {"start_delay_secs": 0, "throttle_secs": 0, **timing}
    train = tf.estimator.TrainSpec(lambda: ones().take(batches), max_steps, hooks)
    held_out = tf.estimator.EvalSpec(ones, 1, None, eval_hooks, recorder, **timing)
    assert tf.estimator.train_and_evaluate(estimator, train, held_out) is None
    return [(result["global_step"], final) for _, _, result, final in recorder.calls]


def test_the_evaluator_keeps_its_delay_and_throttle_until_the_end_comes(tmp_path, clock):
    for second in (1, 6, 8, 14):
        clock.at[second] = lambda: model(tmp_path).train(ones, steps=1)
    clock.at[16] = lambda: run(as_task("chief", tmp_path))
    calls = run(as_task("evaluator", tmp_path), start_delay_secs=7, throttle_secs=6)
    assert (calls, clock.now) == ([(2, False), (3, False), (7, True)], 16)


def test_a_marker_found_at_start_up_is_believed_after_the_grace_period(tmp_path, clock):
    run(as_task("chief", tmp_path))
    marker = json.loads((tmp_path / "training_ended.json").read_text())
    assert marker == {"global_step": 3, "max_steps": 10, "cluster": LONE_CHIEF, "id": mock.ANY}
    assert (run(as_task("evaluator", tmp_path)), clock.now) == ([(3, False), (3, True)], 10)


@pytest.mark.parametrize("change", ["max_steps", "cluster", "step", "new chief"])
def test_the_marker_of_another_run_ends_nothing(tmp_path, clock, change):
    run(as_task("chief", tmp_path))
    if change == "step":
        model(tmp_path).train(ones, steps=1)

    def start_chief():
        with pytest.raises(ZeroDivisionError):
            run(as_task("chief", tmp_path), hooks=[v1.train.FeedFnHook(lambda: 1 / 0)])

    if change == "new chief":
        clock.at[9] = start_chief
    evaluator = as_task("evaluator", tmp_path, WITH_PS if change == "cluster" else LONE_CHIEF)
    with pytest.raises(StillWaiting):
        run(evaluator, max_steps=11 if change == "max_steps" else 10)


def test_a_job_at_max_steps_exits_on_every_task(tmp_path, clock):
    model(tmp_path).train(ones, steps=2)
    with pytest.raises(SystemExit) as ended:
        run(as_task("ps", tmp_path, WITH_PS), 2)
    assert ended.value.code == 0
    assert run(as_task("evaluator", tmp_path, WITH_PS), 2, start_delay_secs=120) == [(2, True)]
    assert run(as_task("worker", tmp_path, WITH_PS), 2) == []
    assert run(as_task("chief", tmp_path, WITH_PS), 2) == []


def test_a_master_at_max_steps_makes_a_final_export_that_is_missing(tmp_path):
    model(tmp_path).train(ones, steps=2)
    held_out = tf.estimator.EvalSpec(ones, 1, exporters=tf.estimator.FinalExporter("f", serving_fn))
    for _ in range(2):
        master = as_task("master", tmp_path, {"master": ["127.0.0.1:0"]})
        tf.estimator.train_and_evaluate(master, tf.estimator.TrainSpec(ones, 2), held_out)
        assert exported_steps(tmp_path / "export/f") == [2]


def test_the_evaluator_survives_the_deletion_of_its_checkpoint(tmp_path, clock, warnings_logged):
    first = model(tmp_path).train(ones, steps=2).latest_checkpoint()

    class Overtaken(tf.estimator.SessionRunHook):
        def begin(self):
            if files.exists(first):
                model(tmp_path, keep_checkpoint_max=1).train(ones, max_steps=4)
                files.remove(first)

    assert run(as_task("evaluator", tmp_path), 4, eval_hooks=[Overtaken()]) == [(4, True)]
    assert any(f"Passing over {first}" in line for line in warnings_logged)


def test_the_evaluator_ends_with_the_newest_sound_checkpoint(tmp_path, clock):
    run(as_task("chief", tmp_path))
    (data,) = tmp_path.glob("model.ckpt-3.data-*")
    data.write_bytes(b"\xff" * data.stat().st_size)
    with mock.patch("estimator.checkpoints.choice.saved_step", return_value=3):
        assert run(as_task("evaluator", tmp_path)) == [(2, True)]


def test_a_listener_can_end_the_evaluator(tmp_path, clock):
    class Once(training._ContinuousEvalListener):
        def after_eval(self, eval_result):
            self.result = eval_result
            return False

    model(tmp_path).train(ones, steps=2)
    specs = tf.estimator.TrainSpec(ones), tf.estimator.EvalSpec(ones, 1, start_delay_secs=0)
    listener = Once()
    training._TrainingExecutor(as_task("evaluator", tmp_path), *specs, None, listener).run()
    assert (listener.result.status, listener.result.metrics["loss"]) == ("evaluated", 5)


@pytest.mark.parametrize(
    ("job", "cluster", "settings", "message"),
    [
        ("evaluator", LONE_CHIEF, {"index": 1}, r"`task\.index`"),
        ("cook", {**LONE_CHIEF, "cook": ["127.0.0.1:0"]}, {}, r"`task\.type`"),
        ("chief", {**LONE_CHIEF, "ps": ["127.0.0.1"]}, {}, r"`cluster\.ps`.*host:port"),
        ("worker", {**LONE_CHIEF, "worker": ["127.0.0.1:0"]}, {}, "no way to share variables"),
        ("chief", WITH_PS, {"train_distribute": "one"}, "Use MultiWorkerMirroredStrategy"),
    ],
)
def test_a_cluster_that_cannot_work_is_refused(tmp_path, job, cluster, settings, message):
    if "train_distribute" in settings:
        settings = {"train_distribute": tf.distribute.OneDeviceStrategy("/cpu:0")}
    with pytest.raises(ValueError, match=message):
        run(as_task(job, tmp_path, cluster, **settings))


@pytest.mark.parametrize("job", ["chief", "worker", "ps"])
def test_parameter_servers_refuse_a_folder_that_looks_like_a_pattern(tmp_path, job):
    with pytest.raises(ValueError, match="glob pattern"):
        run(as_task(job, tmp_path / "units=[64]", WITH_PS))


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        task = as_task("ps", tmp_path, {"chief": [address], "ps": [address]})
        with pytest.raises(tf.errors.UnknownError, match=f"ps:0 cannot listen at {address}"):
            run(task)


def test_a_model_dir_in_tf_config_must_be_text(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"model_dir": 3}')
    with pytest.raises(ValueError, match="`model_dir` in TF_CONFIG"):
        tf.estimator.RunConfig()


def test_strategies_that_need_eager_execution_are_refused_at_once():
    kind = tf.distribute.experimental.ParameterServerStrategy
    with pytest.raises(ValueError, match=r"compat\.v1\.distribute\.experimental\.ParameterServer"):
        tf.estimator.RunConfig(train_distribute=mock.Mock(spec=kind))
    remote = types.SimpleNamespace(remote_cluster=LONE_CHIEF)
    with pytest.raises(ValueError, match="remote_cluster"):
        tf.estimator.RunConfig(experimental_distribute=remote)
