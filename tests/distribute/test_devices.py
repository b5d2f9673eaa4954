"""What several devices need, checked on logical CPUs and on the structure of the graph."""

import gc
import itertools

import numpy as np
import pytest
import tensorflow as tf

from estimator.graphs import reachable
from tests import models
from tests.dropin.processes import python
from tests.models import CPUS, make
from tools import gpu_check

v1 = tf.compat.v1
NCCL = tf.distribute.experimental.CommunicationOptions(implementation="NCCL")


def growing_ids():
    """Batches of 0 to 11 ids, so that no two replicas and no two steps have the same number."""
    return tf.data.Dataset.range(12).map(lambda n: tf.range(n) % 5)


def test_sparse_gradients_of_any_length_are_summed(tmp_path):
    def model_fn(features, mode):
        loss = -tf.reduce_sum(tf.gather(models.weight("table", [5, 2]), features))
        v1.losses.compute_weighted_loss(loss, reduction=v1.losses.Reduction.SUM)
        train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    model = make(tmp_path, model_fn, train_distribute=tf.distribute.MirroredStrategy(CPUS))
    counts = np.bincount(np.concatenate(list(growing_ids())))
    assert model.train(growing_ids).get_variable_value("table").T.tolist() == [list(counts)] * 2


@pytest.mark.parametrize(
    "strategy", [tf.distribute.MirroredStrategy, tf.distribute.experimental.CentralStorageStrategy]
)
def test_a_ready_made_model_with_embeddings_trains_as_on_one_device(tmp_path, strategy):
    with gpu_check.prefetching_to_cpus():
        gpu_check.ready_made_embeddings(tmp_path, strategy(CPUS))


def test_gpu_options_reach_the_first_session_of_a_process(tmp_path):
    done = python(
        gpu_check.__file__, "--group", "first-session", "--folder", tmp_path, cwd=tmp_path
    )
    assert done.stdout.startswith("passed")


def test_batches_are_prefetched_unless_the_position_is_saved(tmp_path, warnings_logged):
    devices = []

    def model_fn(features, mode):
        source = features.op.inputs[0].op
        assert source.device == features.device
        devices.append(tf.DeviceSpec.from_string(source.device).device_index)
        return models.summing(features, mode)

    model = make(tmp_path, model_fn, train_distribute=tf.distribute.MirroredStrategy(CPUS))
    gc.collect()  # The hooks of earlier tests would turn prefetching off.
    with gpu_check.prefetching_to_cpus():
        model.train(models.numbers(5))
        model.train(models.numbers(2), [tf.data.experimental.CheckpointInputPipelineHook(model)])
    assert devices == [0, 1, 0, 0]
    assert model.get_variable_value("w") == (1 + 2) / 2 + (3 + 4) / 2 + (1 + 2) / 2
    assert any("its last 1 batch(es) were not trained on" in text for text in warnings_logged)


def test_each_device_launches_its_nccl_ops_in_one_order(tmp_path):
    graphs = []

    def model_fn(features, mode):
        graphs.append(v1.get_default_graph())
        x, context = tf.cast(tf.size(features), tf.float32), tf.distribute.get_replica_context()
        rows = tf.IndexedSlices(tf.cast(features, tf.float32), features, tf.constant([5]))
        results = [context.all_reduce("SUM", [rows, x * n], NCCL) for n in (1, 2)]
        loss = sum(tf.reduce_sum(sparse.values) + dense for sparse, dense in results)
        loss *= models.weight()
        train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    strategy = tf.distribute.MirroredStrategy(CPUS)
    make(tmp_path, model_fn, train_distribute=strategy).train(growing_ids, steps=2)
    for device in strategy.extended.worker_devices:
        ops = [op for op in graphs[0].get_operations() if op.device == device]
        launches = [op for op in ops if 's: "NCCL"' in str(op.node_def) or op.type == "If"]
        assert len(launches) >= 4  # Each sparse sum gathers lengths, and then rows in a branch.
        for earlier, later in itertools.pairwise(launches):
            assert earlier in reachable([later])
