"""Keras 3 inside a model_fn trains as the same model does eagerly."""

import subprocess
import sys
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.keras.data import X, Y, batches, central, config, mirrored, saved
from tests.models import events

v1 = tf.compat.v1
close = np.testing.assert_allclose


def network(dropout=0.25, seed=3):
    def start(seed):
        return keras.initializers.GlorotUniform(seed)

    return keras.Sequential(
        [
            keras.layers.Dense(4, "tanh", kernel_initializer=start(1), name="h"),
            keras.layers.BatchNormalization(momentum=0.5, name="norm"),
            keras.layers.Dropout(dropout, seed=seed),
            keras.layers.Dense(1, kernel_initializer=start(2), name="out"),
        ],
        name="net",
    )


def squared_error(labels, outputs):
    return tf.reduce_mean(tf.square(outputs - labels))


def descend(loss, variables=None):
    optimizer = v1.train.GradientDescentOptimizer(0.1)
    return optimizer.minimize(loss, v1.train.get_global_step(), variables)


def estimator_of(make_model, settings, loss_of=squared_error):
    def model_fn(features, labels, mode):
        model = make_model()
        outputs = model(features, training=mode == "train")
        if mode == "infer":
            return tf.estimator.EstimatorSpec(mode, outputs)
        loss = loss_of(labels, outputs)
        train_op = descend(loss, model.trainable_variables) if mode == "train" else None
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return tf.estimator.Estimator(model_fn, config=settings)


def train_eagerly(model, size=4):
    optimizer = keras.optimizers.SGD(0.1)
    for x, y in batches(size=size)():
        with tf.GradientTape() as tape:
            loss = squared_error(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return model


def assert_same_weights(estimator, model):
    for weight in model.weights:
        close(estimator.get_variable_value(weight.path), weight.numpy(), atol=1e-5)


def test_training_in_two_calls_matches_eager_with_batch_norm_and_dropout(tmp_path):
    estimator = estimator_of(network, config(tmp_path))
    estimator.train(batches(X[:8], Y[:8])).train(batches(X[8:], Y[8:]))
    model = train_eagerly(network())
    assert_same_weights(estimator, model)
    close(list(estimator.predict(batches())), model(X), atol=1e-5)


def test_a_layer_called_twice_updates_twice_and_in_order(tmp_path):
    class Twice(keras.Model):
        def __init__(self):
            super().__init__(name="twice")
            self.net = network()

        def call(self, x, training):
            return self.net(x, training=training) - self.net(2 * x, training=training) / 2

    estimator = estimator_of(Twice, config(tmp_path)).train(batches())
    assert_same_weights(estimator, train_eagerly(Twice()))


def test_an_inner_layer_sees_what_its_wrapper_wrote_and_equality_is_by_value(tmp_path):
    class Halving(keras.layers.Wrapper):
        def call(self, x):
            self.layer.kernel.assign(self.layer.kernel / 2)
            return self.layer(tf.where(tf.sign(x) == 1, x, 0))

    def halving():
        dense = keras.layers.Dense(1, kernel_initializer="ones", name="inner")
        return keras.Sequential([Halving(dense, name="outer")], name="net")

    estimator = estimator_of(halving, config(tmp_path)).train(batches())
    assert_same_weights(estimator, train_eagerly(halving()))


def recurrent():
    start = {"kernel_initializer": "ones", "recurrent_initializer": "identity"}
    layers = [
        keras.layers.Masking(X[0, 0]),
        keras.layers.Dropout(0.25, seed=1),
        keras.layers.SimpleRNN(1, recurrent_dropout=0.25, seed=2, name="rnn", **start),
    ]
    return keras.Sequential([keras.layers.Reshape([3, 1]), *layers], name="net")


def test_a_mask_outlives_a_layer_that_writes(tmp_path):
    estimator = estimator_of(recurrent, config(tmp_path)).train(batches())
    assert_same_weights(estimator, train_eagerly(recurrent()))


class Counter(keras.Layer):
    """Counts, in a branch, the batches whose first value is above 1."""

    def build(self, shape):
        self.count = self.add_weight(initializer="zeros", trainable=False, name="count")
        self.count.assign(10.0)

    def call(self, x):
        tf.cond(x[0, 0] > 1, lambda: (self.count.assign_add(1.0), 0.0)[1], lambda: 0.0)
        return x


def counting():
    return keras.Sequential([Counter(name="counter"), keras.layers.Dense(1)], name="net")


def test_a_write_in_build_happens_once_and_one_in_a_branch_when_it_is_taken(tmp_path):
    estimator = estimator_of(counting, config(tmp_path)).train(batches(size=1))
    assert estimator.get_variable_value("net/counter/count") == 10 + np.sum(X[:, 0] > 1)


def test_v1_control_flow_runs_keras_loops_but_refuses_a_write_in_a_nested_branch(tmp_path):
    def in_a_branch(labels, outputs):
        counter = Counter()
        counter.build(outputs.shape)
        return tf.cond(labels[0, 0] > 0, lambda: counter(outputs), lambda: outputs)

    v1.disable_control_flow_v2()
    try:
        estimator = estimator_of(recurrent, config(tmp_path / "loop")).train(batches())
        with pytest.raises(ValueError, match="enable_control_flow_v2"):
            estimator_of(network, config(tmp_path), in_a_branch).train(batches())
    finally:
        v1.enable_control_flow_v2()
    assert_same_weights(estimator, train_eagerly(recurrent()))


class Scanning(keras.Model):
    def __init__(self):
        super().__init__(name="scanning")
        self.dense = keras.layers.Dense(1, kernel_initializer="ones", name="dense")
        self.dropout = keras.layers.Dropout(0.25, seed=1)

    def call(self, x, training):
        def step(total, scale):
            return total + self.dropout(scale * outputs, training=training)

        outputs = self.dense(x) / 10
        return tf.scan(step, tf.constant([1.0, 2.0]), outputs)[-1]


def test_a_loop_that_writes_can_be_differentiated(tmp_path):
    estimator = estimator_of(Scanning, config(tmp_path)).train(batches())
    assert_same_weights(estimator, train_eagerly(Scanning()))


def test_the_iterations_of_a_loop_around_a_layer_write_in_turn(tmp_path):
    def model_fn(features, mode):
        norm = keras.layers.BatchNormalization(momentum=0.5, name="norm")
        norm.build([None, 3])
        loss = tf.reduce_sum(tf.map_fn(lambda row: norm(row[None], training=True), features))
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=descend(loss))

    estimator = tf.estimator.Estimator(model_fn, tmp_path).train(lambda: tf.constant(X), steps=1)
    close(estimator.get_variable_value("norm/moving_mean"), 0.5 ** np.arange(16, 0, -1) @ X, 1e-5)
    v1.disable_control_flow_v2()
    try:
        with pytest.raises(ValueError, match="enable_control_flow_v2"):
            estimator.train(lambda: tf.constant(X), steps=1)
    finally:
        v1.enable_control_flow_v2()


def test_a_write_in_build_that_needs_a_variable_is_refused(tmp_path):
    class Copying(keras.layers.Dense):
        def build(self, shape):
            super().build(shape)
            self.bias.assign(self.kernel[0])

    with pytest.raises(ValueError, match="initializer instead"):
        estimator_of(lambda: Copying(1), config(tmp_path)).train(batches())


def test_set_weights_frozen_layers_constraints_and_scopes_hold_with_a_v1_optimizer(tmp_path):
    table = np.arange(6, dtype="float32").reshape(2, 3)

    def model_fn(features, labels, mode):
        with v1.variable_scope("tower"):
            x = keras.layers.Embedding(2, 3, weights=[table], trainable=False)(labels[:, 0])
            dense = keras.layers.Dense(1, kernel_constraint=keras.constraints.UnitNorm())
            loss = squared_error(labels, keras.layers.Dense(1)(dense(x) + dense(features)))
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=descend(loss))

    values = saved(tf.estimator.Estimator(model_fn, tmp_path).train(batches(), steps=1))
    dense = {
        f"tower/{layer}/{name}" for layer in ("dense", "dense_1") for name in ("kernel", "bias")
    }
    assert values.keys() == dense | {"global_step", "tower/embedding/embeddings"}
    close(values["tower/embedding/embeddings"], table)
    close(np.linalg.norm(values["tower/dense/kernel"]), 1, atol=1e-5)


def test_assign_returns_a_tensor_that_writes(tmp_path):
    def model_fn(features, labels, mode):
        total = keras.Variable(0.0, name="total", trainable=False)
        with tf.control_dependencies([total.assign_add(tf.reduce_sum(labels))]):
            train_op = v1.assign_add(v1.train.get_global_step(), 1)
        return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=train_op)

    estimator = tf.estimator.Estimator(model_fn, tmp_path).train(batches())
    assert estimator.get_variable_value("total") == Y.sum()


def test_set_weights_takes_tensors_and_a_scheduled_write_is_no_initial_value(tmp_path):
    def model_fn(features, mode):
        dense = keras.layers.Dense(1, name="d")
        loss = tf.reduce_sum(dense(features))
        dense.set_weights([tf.fill([3, 1], 2.0), tf.ones([1])])
        with tf.control_dependencies([descend(loss)]):
            return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=dense.bias.assign([7.0]))

    estimator = tf.estimator.Estimator(model_fn, tmp_path)
    assert estimator.evaluate(lambda: tf.ones([1, 3]), steps=1)["loss"] == 7
    values = saved(estimator.train(lambda: tf.ones([1, 3]), steps=1))
    close([*values["d/kernel"][0], *values["d/bias"]], [1.9, 7], atol=1e-6)


def test_where_tensorflow_needs_its_own_variable_the_error_says_so(tmp_path):
    def averaged():
        return tf.train.ExponentialMovingAverage(0.5).apply([keras.Variable(0.0)])

    with pytest.raises(AttributeError, match=r"pass variable\.value"):
        estimator_of(averaged, config(tmp_path)).train(batches())


def test_tf_random_seed_decides_initial_weights_and_masks(tmp_path):
    def unseeded():
        layers = [keras.layers.Dense(4), keras.layers.Dropout(0.5), keras.layers.Dense(1)]
        return keras.Sequential(layers)

    first, again, other = (
        saved(estimator_of(unseeded, config(tmp_path / name, seed=seed)).train(batches()))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    np.testing.assert_equal(first, again)
    assert not np.allclose(first["sequential/dense/kernel"], other["sequential/dense/kernel"])


def test_seed_state_does_not_block_a_restore(tmp_path):
    estimator_of(lambda: network(dropout=0.0), config(tmp_path)).train(batches(), steps=1)
    with_dropout = estimator_of(network, config(tmp_path))
    assert with_dropout.evaluate(batches())["global_step"] == 1
    assert saved(with_dropout.train(batches(), steps=1))["global_step"] == 2


@pytest.mark.parametrize("strategy", [None, mirrored, central])
def test_every_step_and_replica_draws_a_new_mask(strategy, tmp_path):
    masks = []

    def model_fn(features, labels, mode):
        ones = tf.ones([64])
        drawn = keras.layers.Dropout(0.5)(ones, training=True), keras.random.dropout(ones, 0.5)
        note = tf.numpy_function(lambda *rows: masks.extend(map(tuple, rows)), drawn, [])
        train_op = tf.group(note, v1.assign_add(v1.train.get_global_step(), 1))
        return tf.estimator.EstimatorSpec(mode, loss=tf.reduce_sum(labels), train_op=train_op)

    estimator = tf.estimator.Estimator(model_fn, config=config(tmp_path, strategy))
    estimator.train(batches(), steps=2 if strategy else 4)
    assert len(masks) == len(set(masks)) == 8


@pytest.mark.parametrize("strategy", [mirrored, central])
def test_two_replicas_average_their_statistics_under_the_names_of_one(strategy, tmp_path):
    def normalizing():
        norm = keras.layers.BatchNormalization(momentum=0.5, name="norm")
        return keras.Sequential(
            [norm, keras.layers.Dropout(0.1), keras.layers.Dense(1)], name="net"
        )

    two = estimator_of(normalizing, config(tmp_path, strategy)).train(batches())
    expected = X[:8].mean(axis=0) / 4 + X[8:].mean(axis=0) / 2
    close(two.get_variable_value("net/norm/moving_mean"), expected, atol=1e-5)
    assert not any("replica" in name for name in two.get_variable_names())
    one = estimator_of(normalizing, config(tmp_path))
    close(one.evaluate(batches())["loss"], two.evaluate(batches())["loss"], atol=1e-5)


@pytest.mark.parametrize("optimizer", ["v1", "keras"])
@pytest.mark.parametrize(("reduction", "kernel"), [("mean", 0.7), ("sum", 0.3)])
def test_two_replicas_minimize_a_keras_loss_and_its_penalty(optimizer, reduction, kernel, tmp_path):
    def model_fn(features, mode):
        penalty = keras.regularizers.L2(0.5) if reduction == "mean" else keras.regularizers.L2(0.75)
        dense = keras.layers.Dense(1, None, False, "ones", kernel_regularizer=penalty, name="d")
        outputs = dense(features)
        keras.losses.MeanAbsoluteError()(outputs, outputs)  # Reported at most.
        loss = keras.losses.MeanSquaredError(reduction)(0 * outputs, outputs) + sum(dense.losses)
        if optimizer == "v1":
            return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=descend(loss))
        sgd = keras.optimizers.SGD(0.1)
        sgd.iterations = v1.train.get_global_step()
        step = sgd.apply_gradients([(tf.gradients(loss, dense.kernel)[0], dense.kernel)])
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    # On each replica the error's gradient is 2, and the penalty's is 1 or 1.5.
    estimator = tf.estimator.Estimator(model_fn, config=config(tmp_path, mirrored))
    estimator.train(lambda: tf.data.Dataset.from_tensors([[1.0]]).repeat(), steps=1)
    close(estimator.get_variable_value("d/kernel"), kernel, atol=1e-6)
    values = [value for event in events(tmp_path) for value in event.summary.value]
    reported = {value.simple_value for value in values if value.tag == "loss"}
    assert reported == {1.5 if reduction == "mean" else 3.5}


def test_a_loss_of_ones_own_compares_by_value(tmp_path):
    class Positives(keras.Loss):
        def call(self, labels, outputs):
            return tf.where(labels == 1, 1.0, 0 * outputs)

    estimator = estimator_of(lambda: keras.layers.Dense(1), config(tmp_path), Positives())
    assert estimator.evaluate(batches())["loss"] == Y.mean()


def test_what_was_built_outside_the_model_fn_is_refused(tmp_path):
    model = network()
    model(X)
    with pytest.raises(ValueError, match="net/h/kernel was created outside"):
        estimator_of(lambda: model, config(tmp_path)).train(batches())


def test_names_of_keras_2_point_to_legacy_mode(tmp_path):
    for missing in (lambda: tf.keras.layers.DenseFeatures, lambda: network().updates):
        with pytest.raises(AttributeError, match="estimator run --legacy"):
            estimator_of(missing, config(tmp_path)).train(batches())
    with pytest.raises(AttributeError, match=r"'updates'$"):
        estimator_of(lambda: X.updates, config(tmp_path)).train(batches())


def test_keras_outside_the_graph_is_left_alone(tmp_path):
    def eager_work():
        layer = keras.layers.Dense(1, kernel_initializer="ones")
        return layer.name, layer(tf.ones([1, 2])).numpy().item(), layer.kernel.value.name

    elsewhere = []

    def model_with_a_thread():
        thread = threading.Thread(target=lambda: elsewhere.append(eager_work()))
        thread.start()
        thread.join()
        return keras.layers.Dense(1)

    keras.utils.clear_session(free_memory=False)
    assert eager_work() == ("dense", 2, "dense/kernel:0")
    estimator = estimator_of(model_with_a_thread, config(tmp_path)).train(batches(), steps=1)
    assert "dense/kernel" in estimator.get_variable_names()
    assert elsewhere == [("dense", 2, "dense/kernel:0")]
    assert eager_work() == ("dense_1", 2, "dense_1/kernel:0")
    with pytest.raises(AttributeError, match=r"iterations|set attribute"):
        keras.optimizers.SGD().iterations = tf.Variable(0)


FIRST_IMPORT = """
import sys
import tensorflow as tf

def model_fn(features, mode):
    assert "keras" not in sys.modules
    import keras
    loss = tf.reduce_sum(keras.layers.Dense(1, kernel_initializer="ones")(features))
    weights = tf.compat.v1.trainable_variables()
    optimizer = keras.optimizers.SGD(1.0)
    optimizer.iterations = tf.compat.v1.train.get_global_step()
    step = optimizer.apply_gradients(zip(tf.gradients(loss, weights), weights))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

estimator = tf.estimator.Estimator(model_fn, sys.argv[1])
estimator.train(lambda: tf.ones([1, 1]), steps=3)
print(estimator.get_variable_value("dense/kernel").item())
"""


def test_the_model_fn_can_be_the_first_to_import_keras(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")  # Or TensorFlow imports Keras 3 itself.
    command = [sys.executable, "-c", FIRST_IMPORT, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.split() == ["-2.0"], done.stderr


@pytest.mark.parametrize(
    "use",
    [
        lambda x: tf.keras.layers.Dropout(0.5)(x, training=tf.constant(True)),
        lambda x: tf.keras.Input(tensor=x),
        lambda x: tf.keras.Input([1], tensor=x),
    ],
)
def test_what_only_keras_2_takes_names_the_remedy(tmp_path, use):
    model = tf.estimator.Estimator(lambda features: use(features), tmp_path)
    with pytest.raises(ValueError, match="--legacy"):
        model.train(lambda: tf.data.Dataset.from_tensors([[1.0]]))


def test_replicas_that_meet_in_a_layer_leave_the_graph_as_it_was(tmp_path):
    """Afterwards, a branch again runs only what its result needs."""

    def model_fn(features, mode):
        norm = tf.keras.layers.BatchNormalization(synchronized=True)
        loss = tf.reduce_mean(norm(features, training=True))
        tf.distribute.get_replica_context().merge_call(lambda strategy: None)
        assert not tf.compat.v1.get_default_graph()._add_control_dependencies
        step = tf.compat.v1.train.get_global_step()
        train_op = tf.compat.v1.train.GradientDescentOptimizer(1).minimize(loss, step)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    config = tf.estimator.RunConfig(distribute=tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]))
    model = tf.estimator.Estimator(model_fn, tmp_path, config)
    model.train(lambda: tf.data.Dataset.from_tensors([[1.0]]).repeat(), steps=1)
    assert model.get_variable_value("global_step") == 1
