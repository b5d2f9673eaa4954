import datetime
import time
from unittest import mock

import pytest
import tensorflow as tf

from estimator import recipes
from tests import models
from tests.recipes.loops import SGD, Loop, linear, logged, on_every_strategy, on_one_or_two, v1


def watched(**options):
    def model(rows):
        hook = recipes.TrainingMetricsHook(
            lambda: {"mean": v1.metrics.mean(rows)}, every_n_batches=2, **options
        )
        return {"train_op": linear(SGD(1.0))(rows), "hooks": [hook]}

    return model


@on_every_strategy
@pytest.mark.parametrize(("cumulative", "second"), [(False, 10), (True, 7)])
def test_metrics_cover_every_batch_of_every_replica(tmp_path, strategy, cumulative, second):
    model = watched(cumulative=cumulative, output_dir=tmp_path)
    with logged() as log, Loop(model, strategy) as loop:
        for one, other in (1, 3), (5, 7), (10, 10), (0, 20), (99, 99):
            loop.run([[one, one], [other, other]])
    assert loop.first["hooks"][0].latest == {"mean": second}
    assert "at step 2: mean = 4.0" in log()
    written = [(e.step, v.simple_value) for e in models.events(tmp_path) for v in e.summary.value]
    assert written == [(2, 4), (4, second)]


def test_metrics_stay_off_the_parameter_servers():
    setter = v1.train.replica_device_setter(1, worker_device="/job:worker/task:1")
    with tf.Graph().as_default(), v1.device(setter):
        watched()(tf.ones([1, 2]))
        assert {variable.device for variable in v1.local_variables()} == {"/job:worker/task:1"}


def test_a_file_stops_an_estimator_with_a_checkpoint(tmp_path):
    flag = tmp_path / "STOP[1]"
    stop = recipes.stop_when_file_exists(flag, every_secs=0)
    model = models.make(tmp_path).train(
        models.ones, [models.AtRun(3, lambda _: flag.touch()), stop]
    )
    assert models.saved_steps(tmp_path) == [0, 3]
    flag.unlink()
    assert model.train(models.ones, [stop], steps=2).get_variable_value("global_step") == 5


def test_the_file_is_looked_for_only_so_often(tmp_path):
    stop = recipes.stop_when_file_exists(tmp_path / "STOP", every_secs=10)
    with Loop(lambda rows: {"train_op": linear(SGD(1.0))(rows), "hooks": [stop]}) as loop:
        for now, stopped in (100, False), (109, False), (110, True):
            with mock.patch.object(time, "monotonic", return_value=now):
                loop.run([[1, 1]])
            (tmp_path / "STOP").touch()
            assert loop.session.should_stop() == stopped


@on_one_or_two
@pytest.mark.parametrize("relative", [True, False])
def test_a_deadline_stops_a_bare_loop_with_a_checkpoint(tmp_path, strategy, relative):
    hour, start = datetime.timedelta(hours=1), time.time()
    loop = Loop(linear(SGD(1.0)), strategy, tmp_path)
    deadline = hour if relative else datetime.datetime.now(datetime.timezone.utc) + hour
    loop.first["hooks"] = [recipes.stop_at_deadline(deadline, strategy=loop.strategy)]
    with loop:
        for later in 0, 3500, 7200:
            assert not loop.session.should_stop()
            with mock.patch.object(time, "time", return_value=start + later):
                loop.run([[1, 1], [1, 1]])
        assert loop.session.should_stop()
    assert models.saved_steps(tmp_path)[-1] == 3


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: recipes.stop_at_deadline(3600), TypeError, "timedelta"),
        (lambda: recipes.stop_when_file_exists(None), TypeError, "PathLike"),
        (lambda: recipes.stop_when_file_exists("x", every_secs=-1), ValueError, "0 or more"),
        (lambda: recipes.TrainingMetricsHook({}), TypeError, "a function"),
        (lambda: recipes.TrainingMetricsHook(lambda: {"m": 1.0}), TypeError, "update_op"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with tf.Graph().as_default(), pytest.raises(error, match=message):
        make()
