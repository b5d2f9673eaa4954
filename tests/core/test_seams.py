"""The private methods and fields that programs for 2.15 use."""

import os
import signal

import pytest
import tensorflow as tf

from estimator.distribute import cluster
from tests.core.seams_programs import OwnGraph, suite
from tests.models import CPUS, AtRun, make, numbers, saved_steps, summing


@pytest.mark.parametrize("name", suite.programs)
def test_same_as_2_15(name, tmp_path):
    suite.check(name, tmp_path)


def test_a_subclass_with_its_own_graph_saves_on_a_signal_and_survives_damage(tmp_path):
    model = OwnGraph(summing, tmp_path)
    interrupt = AtRun(2, lambda context: os.kill(os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.train(numbers(), [interrupt], steps=10)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert saved_steps(tmp_path) == [0, 2]
    assert model.get_variable_value("w") == 2 * (1 + 2)

    (tmp_path / "model.ckpt-2.data-00000-of-00001").write_bytes(b"")
    assert model.train(numbers(), steps=1).get_variable_value("global_step") == 1


@pytest.mark.parametrize("owner", ["estimator", "config"])
def test_a_strategy_that_is_written_to_a_private_field_is_used(tmp_path, owner):
    config = make(tmp_path).config
    model, other = (tf.estimator.Estimator(summing, config=config) for _ in range(2))
    strategy = tf.distribute.MirroredStrategy(CPUS, tf.distribute.ReductionToOneDevice())
    if owner == "estimator":
        model._train_distribution = strategy
        assert other.config.train_distribute is None
    else:
        model._config._train_distribute = strategy
    assert model.train(numbers(), steps=1).get_variable_value("w") == (1 + 2) / 2


def test_a_cluster_that_is_written_to_the_config_is_the_one_in_use(tmp_path):
    config = tf.estimator.RunConfig(train_distribute=tf.distribute.OneDeviceStrategy(CPUS[0]))
    config._cluster_spec = tf.train.ClusterSpec({"worker": ["localhost:1", "localhost:2"]})
    config._task_id, config._num_worker_replicas = 1, 2
    assert cluster.training_shard(config) == (1, 2)
    with pytest.raises(ValueError, match=r"one machine.*localhost:2"):
        tf.estimator.Estimator(summing, tmp_path, config).train(numbers())


def test_graphs_are_not_reused_under_a_subclass_that_adds_to_them(tmp_path, warnings_logged):
    class Extended(tf.estimator.Estimator):
        def _evaluate_build_graph(self, *args):
            scaffold, update_op, values, hooks = super()._evaluate_build_graph(*args)
            return scaffold, update_op, {**values, "doubled": 2 * values["loss"]}, hooks

    model = Extended(summing, tmp_path, tf.estimator.RunConfig(reuse_graphs=True))
    model.train(numbers(1))
    assert [model.evaluate(numbers(count))["doubled"] for count in (1, 3)] == [-2, -4]
    assert sum("`_evaluate_build_graph` is overridden" in text for text in warnings_logged) == 1
