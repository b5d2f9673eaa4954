"""What several devices need, checked on logical CPUs and on the structure of the graph."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from estimator.graphs import reachable
from tests import models
from tests.models import CPUS, make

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
    "strategy",
    [
        lambda: tf.distribute.MirroredStrategy(CPUS),
        lambda: tf.distribute.experimental.CentralStorageStrategy(CPUS),
    ],
    ids=["mirrored", "central"],
)
def test_a_ready_made_model_with_embeddings(tmp_path, strategy):
    def input_fn():
        return growing_ids().skip(1).take(4).map(lambda ids: ({"id": ids[None]}, [[1.0]]))

    ids = tf.feature_column.categorical_column_with_identity("id", 5)
    model = tf.estimator.DNNLinearCombinedRegressor(
        tmp_path,
        linear_feature_columns=[ids],
        dnn_feature_columns=[tf.feature_column.embedding_column(ids, 2)],
        dnn_hidden_units=[2],
        config=tf.estimator.RunConfig(train_distribute=strategy()),
    )
    weights = model.train(input_fn).get_variable_value("linear/linear_model/id/weights")
    assert (weights[:, 0] > 0).tolist() == [True, True, True, True, False]  # No batch has id 4.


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
