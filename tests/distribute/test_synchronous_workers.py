"""MultiWorkerMirroredStrategy, with real processes. Their programs are in `tasks.py`."""

import os
import signal

import numpy as np
import pytest

from tests import models
from tests.distribute.clusters import Cluster
from tests.distribute.clusters_programs import suite
from tests.distribute.tasks import lookup, regression, rows


def saved(folder):
    return models.variables(models.make(folder, regression))


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-5, err_msg=name)


def test_a_chief_and_a_worker_through_many_calls(tmp_path, warnings_logged):
    with Cluster(tmp_path, "many_calls", chief=1, worker=1) as cluster:
        codes = cluster.start().wait()
    chief, worker = cluster.report("chief0"), cluster.report("worker0")

    # Training, with saving listeners on the chief alone.
    alone = models.make(tmp_path / "alone", regression)
    alone.train(rows(), steps=6).train(rows(), max_steps=10)
    assert_close(saved(tmp_path / "plain"), models.variables(alone))
    assert (chief.pop("saves"), worker.pop("saves")) == ([0, 4, 6], [])
    assert models.summary_steps(tmp_path / "plain")["mean_label"] == [1, 4, 7, 10]

    sparse = models.make(tmp_path / "sparse alone", lookup).train(rows(), steps=6)
    assert_close(saved(tmp_path / "sparse"), models.variables(sparse))

    # Evaluation, of shards with two batches and one.
    assert chief["metrics"]["label"] == pytest.approx(alone.evaluate(rows(9, 1))["label"], abs=1e-5)
    assert models.summary_steps(tmp_path / "plain/eval")["label"] == [10]

    # Each ending is at the same step for both, and saved before either returns.
    assert chief == worker
    del chief["metrics"]
    assert chief == {"step": 10, "unequal": 2, "stopped": 3, "early": 1, "slow": 1}
    assert "input left here, since that of ['worker:0'] has ended" in cluster.log("chief0")
    assert codes == {"chief0": -signal.SIGTERM, "worker0": -signal.SIGTERM}
    assert models.saved_steps(tmp_path / "signalled") == [0, 5]
    assert (tmp_path / "signalled/model.ckpt-5.input-1-of-2.index").exists()

    # Exact resume.
    np.testing.assert_equal(saved(tmp_path / "pieces"), saved(tmp_path / "whole"))
    positions = [name for name in os.listdir(tmp_path / "whole") if name.endswith("-of-2.index")]
    assert sorted(positions) == sorted(
        f"model.ckpt-{step}.input-{i}-of-2.index" for step in (4, 6, 8, 10, 12) for i in (0, 1)
    )
    models.make(tmp_path / "whole", regression, checkpoint_input=True).train(rows(), steps=1)
    assert any("restarts" in line and "saved by 2 worker(s)" in line for line in warnings_logged)


def test_a_silent_worker_ends_the_others_and_a_restart_loses_nothing(tmp_path):
    with Cluster(tmp_path, "restartable", worker=2, evaluator=1) as cluster:
        assert cluster.start().wait("worker0") == {"worker0": 138}
        assert "worker:1 has had no heartbeat for 8 s" in cluster.log("worker0")
        assert models.saved_steps(tmp_path / "model") == [0, 4]
        cluster.processes["worker1"].kill()
        cluster.wait("worker1")
        assert set(cluster.start("worker0", "worker1").wait().values()) == {0}

    alone = models.make(tmp_path / "alone", regression).train(rows(8), max_steps=12)
    assert_close(saved(tmp_path / "model"), models.variables(alone))
    assert models.summary_steps(tmp_path / "model/eval")["loss"] == [12]
    assert len(os.listdir(tmp_path / "model/export/final")) == 1


@pytest.mark.parametrize("name", suite.programs)
def test_same_as_2_15(name, tmp_path):
    suite.check(name, tmp_path)


def test_an_error_on_one_worker_ends_the_other(tmp_path):
    with Cluster(tmp_path, "failing", worker=2) as cluster:
        assert cluster.start().wait("worker0") == {"worker0": 138}
    assert "worker:1 has failed" in cluster.log("worker0")


def test_a_killed_chief_ends_the_worker(tmp_path):
    with Cluster(tmp_path, "killed", chief=1, worker=1) as cluster:
        assert cluster.start().wait() == {"chief0": -signal.SIGKILL, "worker0": 138}
    assert "Start all workers again" in cluster.log("worker0")
