"""Jobs with parameter servers, with real processes. Their programs are in `tasks.py`."""

import signal

import tensorflow as tf

from tests import models
from tests.distribute.clusters import Cluster, wait_until


def test_a_restarted_worker_is_waited_for_and_then_every_task_exits(tmp_path):
    with Cluster(tmp_path, "slow_worker", chief=1, worker=1, ps=2) as cluster:
        cluster.start().start("evaluator0")
        assert cluster.wait("worker0") == {"worker0": -signal.SIGTERM}
        wait_until((tmp_path / "chief_is_done").exists)
        assert set(cluster.start("worker0").wait().values()) == {0}

    # The chief reads 1 to 5, and the worker 1 to 10, in two lives.
    model = models.make(tmp_path / "model")
    assert model.get_variable_value("global_step") == 15
    assert list(model.get_variable_value("total")) == [15 + 55] * 4
    assert sorted(cluster.report("chief0")["devices"]) == ["/job:ps/task:0", "/job:ps/task:1"]
    assert models.summary_steps(model.eval_dir())["loss"][-1] == 15
    (export,) = (tmp_path / "model/export/final").iterdir()
    assert tf.train.load_variable(str(export / "variables/variables"), "global_step") == 15
    assert cluster.report("evaluator0")["returned"]
    assert not (tmp_path / "ps0.json").exists()  # The code after the call did not run there.


def test_a_chief_that_stops_ends_a_parameter_server_strategy_job(tmp_path):
    with Cluster(tmp_path, "chief_stops", chief=1, worker=1, ps=1) as cluster:
        assert set(cluster.start().wait().values()) == {0}

    chief, worker = cluster.report("chief0"), cluster.report("worker0")
    assert (chief["shard"], worker["shard"]) == ([0, 2], [1, 2])
    step = models.make(tmp_path / "model").get_variable_value("global_step")
    assert step == chief["runs"] + worker["runs"] == worker["step"]
    assert chief["predicted"] == 1  # After the other tasks have gone.


def test_a_stuck_worker_does_not_hold_back_the_last_checkpoint_for_ever(tmp_path):
    with Cluster(tmp_path, "stuck_worker", chief=1, worker=1, ps=1) as cluster:
        assert set(cluster.start().wait().values()) == {0}

    assert "without a last word from ['worker:0']" in cluster.log("chief0")
    model = models.make(tmp_path / "model")
    assert model.get_variable_value("w") == model.get_variable_value("global_step") == 2
    assert model.get_variable_value("signal_early_stopping/STOP")


def test_a_server_that_never_starts_ends_the_other_tasks(tmp_path):
    with Cluster(tmp_path, "impatient", chief=1, worker=1, ps=1) as cluster:
        assert cluster.start("chief0", "worker0").wait() == {"chief0": 1, "worker0": 1}
    assert "['ps:0'] did not answer for 3 s" in cluster.log("chief0")
    assert "The chief has not answered for 3 s" in cluster.log("worker0")
    assert "parameter server" in cluster.log("worker0")


def test_the_heartbeat_outlives_a_storage_outage_and_notices_a_dead_chief(tmp_path):
    with Cluster(tmp_path, "chief_dies_in_an_outage", chief=1, worker=1, ps=1) as cluster:
        cluster.start()
        wait_until((tmp_path / "worker0_trains").exists)
        cluster.processes["chief0"].kill()
        assert cluster.wait("worker0") == {"worker0": 1}
    _, after_outage = cluster.log("worker0").split("an outage", 1)
    assert "Exiting: The chief has not answered for 8 s" in after_outage


def test_sync_replicas_end_with_the_shortest_input_and_the_master_evaluates(tmp_path):
    with Cluster(tmp_path, "sync_replicas", master=1, worker=1, ps=1) as cluster:
        assert set(cluster.start().wait().values()) == {0}

    model = models.make(tmp_path / "model")
    step, w = map(model.get_variable_value, ["global_step", "w"])
    assert step >= 3 and step <= w <= 3 * step  # Each step adds a mean of ones and threes.
    assert models.summary_steps(model.eval_dir())["loss"][-1] == step


def test_servers_that_a_launcher_has_started_and_a_worker_that_the_chief_does_not_list(tmp_path):
    with Cluster(tmp_path, "started_by_others", chief=1, worker=1, ps=1) as cluster:
        assert cluster.start("chief0", "worker0").wait() == {"chief0": 0, "worker0": 0}

    assert list(models.make(tmp_path / "model").get_variable_value("total")) == [1 + 10] * 4
    assert (tmp_path / "model/worker.input-4-of-5.index").exists()
