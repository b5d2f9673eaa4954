"""A step that looks rows up in an embedding table must not touch the whole table."""

import keras
import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1
ROWS = 1000


class LargestTensor(v1.train.SessionRunHook):
    """Notes the most elements of any tensor that an op of a step puts out."""

    size = 0

    def before_run(self, run_context):
        return v1.train.SessionRunArgs(None, options=v1.RunOptions(trace_level="FULL_TRACE"))

    def after_run(self, run_context, run_values):
        for device in run_values.run_metadata.step_stats.dev_stats:
            for output in (output for node in device.node_stats for output in node.output):
                shape = output.tensor_description.shape
                self.size = max(self.size, np.prod([dimension.size for dimension in shape.dim]))


PLACES = {
    "plain": lambda look_up, features: look_up(),
    "function": lambda look_up, features: tf.function(look_up)(),
    "cond": lambda look_up, features: tf.cond(features[0, 0] > 0, look_up, lambda: -look_up()),
}


def model_fn(features, mode, params):
    table = v1.get_variable("table", [ROWS, 4], initializer=v1.ones_initializer())
    sparse = tf.sparse.from_dense(features)
    sums = PLACES[params["place"]](
        lambda: tf.nn.embedding_lookup_sparse(table, sparse, None, "sum"), features
    )
    loss = tf.reduce_sum(sums)
    step = v1.train.get_global_step()
    train_op = v1.train.GradientDescentOptimizer(0.25).minimize(loss, step)
    return tf.estimator.EstimatorSpec(mode, sums / 2, loss, train_op)


def ids():
    return tf.data.Dataset.from_tensors([[3, 7], [7, 7]])


@pytest.mark.parametrize("mode", ["train", "evaluate", "predict"])
@pytest.mark.parametrize("place", PLACES)
def test_no_op_reads_the_whole_table(tmp_path, place, mode):
    model = tf.estimator.Estimator(model_fn, tmp_path, params={"place": place}).train(ids)
    hook = LargestTensor()
    result = getattr(model, mode)(ids, hooks=[hook])
    if mode == "predict":
        # One step took 0.25 from row 3, and three times that from row 7.
        np.testing.assert_array_equal(list(result), [[0.5] * 4, [0.25] * 4])
    assert 0 < hook.size < ROWS


@pytest.mark.parametrize("dtype", [tf.int64, tf.float32])
def test_a_keras_3_embedding_reads_only_its_rows(tmp_path, dtype):
    def keras_model_fn(features, mode):
        rows = keras.layers.Embedding(ROWS, 1, "ones")(tf.cast(features, dtype))
        loss, step = tf.reduce_sum(rows), v1.train.get_global_step()
        train_op = v1.train.GradientDescentOptimizer(0.25).minimize(loss, step)
        return tf.estimator.EstimatorSpec(mode, rows[:, 0], loss, train_op)

    def input_fn():
        return tf.data.Dataset.from_tensors([3, -1, ROWS - 1])

    hook = LargestTensor()
    model = tf.estimator.Estimator(keras_model_fn, tmp_path).train(input_fn, [hook])
    assert list(model.predict(input_fn, hooks=[hook])) == [0.75, 0.5, 0.5]
    assert 0 < hook.size < ROWS
