"""`steps_per_execution` and `jit_compile` train as the ordinary loop does."""

import os
import signal
import time

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.function import Defun

from estimator import recipes
from tests import models
from tests.models import AtRun, Watch, make, numbers, saved_steps, summing, summing_with, table

v1 = tf.compat.v1

FUSED = {"steps_per_execution": 4}
COMPILED = {"steps_per_execution": 4, "jit_compile": True}
both_ways = pytest.mark.parametrize("fast", [FUSED, COMPILED], ids=["fused", "compiled"])


class Steps(tf.estimator.SessionRunHook):
    """Notes the global step after each call."""

    def __init__(self):
        self.seen = []

    def after_run(self, run_context, run_values):
        self.seen.append(run_context.session.run("global_step/add:0"))


def sum_to(n):
    return n * (n + 1) / 2


def assert_trains_alike(tmp_path, build, input_fn, fast, steps=10, tolerance=None):
    """Compares every variable with the ordinary loop's. Returns the steps at which calls ended."""
    plain, quick = (
        build(tmp_path / name, tf.estimator.RunConfig(tf_random_seed=1, **settings))
        for name, settings in (("plain", {}), ("quick", fast))
    )
    calls = Steps()
    expected = models.variables(plain.train(input_fn, steps=steps))
    found = models.variables(quick.train(input_fn, [calls], steps))
    assert found.keys() == expected.keys()
    if tolerance is None:
        tolerance = 1e-5 if fast.get("jit_compile") else 0
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, tolerance, tolerance, err_msg=name)
    return calls.seen


def of(model_fn, **changes):
    def build(directory, config):
        settings = {name: make_value() for name, make_value in changes.items()}
        return tf.estimator.Estimator(model_fn, directory, config.replace(**settings))

    return build


def mirrored():
    return tf.distribute.MirroredStrategy(models.CPUS)


@pytest.mark.parametrize(
    ("fast", "ends"),
    [(FUSED, [1, 5, 9, 10]), (COMPILED, [1, 5, 9, 10]), ({"jit_compile": True}, [*range(1, 11)])],
)
def test_weights_are_the_ordinary_loops(tmp_path, warnings_logged, fast, ends):
    assert assert_trains_alike(tmp_path, of(models.classifier), table(), fast) == ends
    assert not warnings_logged


def test_mirrored_steps_are_fused_but_not_compiled(tmp_path, warnings_logged):
    build = of(models.classifier, train_distribute=mirrored)
    assert assert_trains_alike(tmp_path, build, table(), COMPILED, tolerance=0) == [1, 5, 9, 10]
    (warning,) = warnings_logged
    assert "`jit_compile`" in warning and "CPU:1" in warning


def test_replicas_that_meet_inside_a_keras_layer(tmp_path):
    def model_fn(features, labels, mode):
        norm = tf.keras.layers.BatchNormalization(synchronized=True, name="norm")
        return models.classifier({"x": norm(features["x"], training=True)}, labels, mode, {})

    def patient():  # So that a deadlock fails the test.
        return v1.ConfigProto(device_count={"CPU": 2}, operation_timeout_in_ms=20_000)

    build = of(model_fn, train_distribute=mirrored, session_config=patient)
    assert assert_trains_alike(tmp_path, build, table(), FUSED, steps=4) == [1, 4]


def test_mirrored_input_ends_between_replicas(tmp_path, warnings_logged):
    model = make(tmp_path, train_distribute=mirrored(), **FUSED).train(numbers(7))
    assert model.get_variable_value("global_step") == 3
    assert model.get_variable_value("w") == sum_to(6) / 2
    (warning,) = warnings_logged
    assert "last 1 batch" in warning


@both_ways
def test_saves_summaries_and_limits_fall_on_their_steps(tmp_path, fast):
    model = make(tmp_path, save_checkpoints_steps=6, save_summary_steps=9, **fast)
    model.train(numbers(), max_steps=15)
    assert saved_steps(tmp_path) == [0, 6, 12, 15]
    assert models.summary_steps(tmp_path)["loss"] == [1, 10]
    assert tf.train.load_variable(str(tmp_path / "model.ckpt-12"), "w") == sum_to(12)
    model.train(numbers(), [tf.estimator.StopAtStepHook(num_steps=3)])
    assert model.get_variable_value("w") == sum_to(15) + sum_to(3)


@pytest.mark.parametrize(
    ("fast", "batches", "ends"),
    [(FUSED, 6, [4, 6]), (COMPILED, 6, [4, 6]), (FUSED, 4, [4]), (COMPILED, 0, [])],
)
def test_input_ends(tmp_path, fast, batches, ends):
    calls = Steps()
    model = make(tmp_path, save_summary_steps=0, **fast).train(numbers(batches), [calls])
    assert calls.seen == ends
    assert model.get_variable_value("global_step") == batches
    assert model.get_variable_value("w") == sum_to(batches)


def test_a_stop_that_is_requested_before_a_call_allows_one_step(tmp_path):
    class Stops(tf.estimator.SessionRunHook):
        def before_run(self, run_context):
            run_context.request_stop()

    model = make(tmp_path, save_summary_steps=0, **FUSED).train(numbers(), [Stops()])
    assert model.get_variable_value("global_step") == 1


def test_summaries_of_constant_input_are_from_before_the_update(tmp_path):
    make(tmp_path, save_summary_steps=3, **FUSED).train(lambda: tf.ones([1]), steps=8)
    values = [value for event in models.events(tmp_path) for value in event.summary.value]
    assert [value.simple_value for value in values if value.tag == "loss"] == [0, -3, -6]


def test_the_sessions_timeout_is_for_each_step_of_a_call(tmp_path):
    def slowly():
        time.sleep(0.02)
        return np.float32([1])

    config = v1.ConfigProto(operation_timeout_in_ms=2000)
    model = make(tmp_path, session_config=config, steps_per_execution=110, save_summary_steps=0)
    model.train(lambda: tf.numpy_function(slowly, [], tf.float32), steps=110)
    assert model.get_variable_value("w") == 110


@both_ways
def test_a_nan_loss_ends_the_call_at_its_step(tmp_path, fast):
    def spoiled():
        return numbers()().map(lambda x: tf.where(tf.equal(x, 7), np.nan, x))

    with pytest.raises(tf.estimator.NanLossDuringTrainingError) as error:
        make(tmp_path, save_checkpoints_steps=5, **fast).train(spoiled, steps=20)
    assert "at step 7." in error.value.args[0]
    assert saved_steps(tmp_path) == [0, 5]


def test_an_error_in_the_input_is_not_taken_for_one_of_xla(tmp_path):
    def failing():
        return numbers()().map(lambda x: tf.debugging.check_numerics(x / (x - 3), "bad row"))

    with pytest.raises(tf.errors.InvalidArgumentError, match="bad row"):
        make(tmp_path, **COMPILED).train(failing, steps=5)


def test_a_signal_saves_between_calls_and_the_input_resumes(tmp_path):
    model = make(tmp_path, checkpoint_input=True, **FUSED)
    with pytest.raises(KeyboardInterrupt):
        model.train(numbers(), [AtRun(2, lambda _: os.kill(os.getpid(), signal.SIGINT))], 20)
    assert saved_steps(tmp_path) == [0, 5]
    assert model.train(numbers(), max_steps=12).get_variable_value("w") == sum_to(12)


@both_ways
@pytest.mark.parametrize("nested", [False, True], ids=["in the graph", "in a function"])
def test_dropout_draws_a_fresh_mask_at_every_step(tmp_path, warnings_logged, fast, nested):
    def model_fn(features, mode):
        masks, step = models.weight("masks", [12, 64]), v1.train.get_global_step()

        def draw():
            return tf.nn.dropout(tf.ones([64]), 0.5)

        mask = tf.function(draw)() if nested else draw()
        with tf.control_dependencies([v1.scatter_update(masks, [step.read_value()], [mask])]):
            return tf.estimator.EstimatorSpec(mode, None, tf.zeros([]), step.assign_add(1).op)

    model = make(tmp_path, model_fn, tf_random_seed=1, save_summary_steps=6, **fast)
    masks = model.train(numbers(), steps=12).get_variable_value("masks")
    assert len(np.unique(masks, axis=0)) == 12
    assert np.mean(masks == 0) == pytest.approx(0.5, abs=0.15)
    assert not warnings_logged


def test_hooks_get_the_values_of_a_calls_last_step(tmp_path):
    losses, batches = [], []

    def watched(spec):
        return {
            "training_hooks": [Watch({"loss": spec.loss, "w": v1.global_variables()[1]}, losses)]
        }

    def model_fn(features, mode):
        w = models.weight()
        with tf.control_dependencies([w.assign_add(features[0])]):
            train_op = v1.train.get_global_step().assign_add(1)
        spec = tf.estimator.EstimatorSpec(mode, None, features[0] * 10, train_op)
        return spec._replace(**watched(spec))

    settings = {"save_summary_steps": 0, **FUSED}
    make(tmp_path / "read", model_fn, **settings).train(numbers(), steps=9)
    assert losses == [{"loss": 10 * step, "w": sum_to(step)} for step in (4, 8, 9)]

    model = make(tmp_path / "run", **settings)
    model.train(numbers(10), [Watch("IteratorGetNext:0", batches)])
    assert batches == [4, 8]
    assert model.get_variable_value("w") == sum_to(10)


def test_a_hook_that_feeds_gets_every_step(tmp_path, warnings_logged):
    def model_fn(features, mode):
        return summing(features * v1.placeholder_with_default(1.0, [], "scale"), mode)

    feed = tf.estimator.FeedFnHook(lambda: {"scale:0": 2.0})
    model = make(tmp_path, model_fn, **FUSED).train(numbers(), [feed], 12)
    assert model.get_variable_value("w") == 2 * sum_to(12)
    (warning,) = warnings_logged
    assert "FeedFnHook must take part in every step" in warning


def test_a_hook_that_runs_an_update_gets_every_step(tmp_path):
    def counted(spec):
        return {"training_hooks": [Watch(models.weight("count").assign_add(1.0).op, [])]}

    model = make(tmp_path, summing_with(counted), **COMPILED).train(numbers(), steps=7)
    assert model.get_variable_value("count") == 7


@pytest.mark.parametrize("method", ["before_run", "after_run"])
def test_a_hook_that_does_the_training_gets_every_step(tmp_path, warnings_logged, method):
    def in_a_hook(spec):
        def train(self, run_context, *_):
            run_context.session.run(spec.train_op)

        hook = type("Trains", (tf.estimator.SessionRunHook,), {method: train})()
        count = models.weight("runs").assign_add(1.0)
        return {"train_op": count.op, "loss": tf.zeros([]), "training_hooks": [hook]}

    model = make(tmp_path, summing_with(in_a_hook), **FUSED).train(numbers(), steps=12)
    steps = model.get_variable_value("global_step")
    assert model.get_variable_value("runs") == steps >= 12
    assert model.get_variable_value("w") == sum_to(steps)
    assert "must take part in every step" in warnings_logged[0]


class Halves(tf.estimator.SessionRunHook):
    """Halves `w` after the steps that are multiples of `every`."""

    def __init__(self, every):
        self.every = every

    def begin(self):
        (w,) = v1.trainable_variables()
        self.ops = {"halve": [w.assign(w / 2)]}

    def after_run(self, run_context, run_values):
        if run_context.session.run(v1.train.get_global_step()) % self.every == 0:
            run_context.session.run(self.ops)


@pytest.mark.parametrize(("fast", "every", "w"), [(FUSED, 1, 63 / 64), (COMPILED, 3, 2.25)])
def test_a_hook_that_holds_an_update_misses_no_step(tmp_path, warnings_logged, fast, every, w):
    model = make(tmp_path, save_summary_steps=0, **fast).train(models.ones, [Halves(every)], 6)
    assert model.get_variable_value("w") == w
    assert "Halves must take part in every step" in warnings_logged[0]


def test_a_hook_that_looks_its_update_up_misses_no_step(tmp_path):
    class RunsCollection(tf.estimator.SessionRunHook):
        def after_run(self, run_context, run_values):
            run_context.session.run(v1.get_collection("updates"))

    def with_update(spec):
        v1.add_to_collection("updates", models.weight("calls").assign_add(1.0))

    model = make(tmp_path, summing_with(with_update), save_summary_steps=0, **FUSED)
    assert model.train(models.ones, [RunsCollection()], 6).get_variable_value("calls") == 6


@pytest.mark.parametrize("loss", [tf.reduce_mean, lambda x: x[0], lambda x: tf.constant(1.0)])
def test_a_loss_that_needs_no_weight_is_compiled(tmp_path, warnings_logged, loss):
    def model_fn(features, mode):
        return summing(features, mode)._replace(loss=loss(features))

    model = make(tmp_path, model_fn, **COMPILED).train(numbers(), steps=6)
    assert model.get_variable_value("w") == sum_to(6)
    assert not warnings_logged


def test_what_cannot_be_fused_trains_the_ordinary_way(tmp_path, warnings_logged):
    def model_fn(features, mode):
        return summing(features * v1.placeholder(tf.float32, [], "scale"), mode)

    feed = tf.estimator.FeedFnHook(lambda: {"scale:0": 2.0})
    model = make(tmp_path, model_fn, **COMPILED).train(numbers(), [feed], 6)
    assert model.get_variable_value("w") == 2 * sum_to(6)
    (warning,) = warnings_logged
    assert "Placeholder op 'scale'" in warning and "needs it fed" in warning


def test_horovod_in_a_branch_trains_the_ordinary_way(tmp_path, warnings_logged):
    def model_fn(features, mode):
        # The ops that call a `Defun` have its name as their type.
        @Defun(tf.float32, func_name="HorovodAllreduce")
        def allreduce(value):
            return 2 * value

        is_cluster = v1.placeholder_with_default(True, [])
        return summing(tf.cond(is_cluster, lambda: allreduce(features), lambda: features), mode)

    model = make(tmp_path, model_fn, **FUSED).train(numbers(), steps=6)
    assert model.get_variable_value("w") == 2 * sum_to(6)
    (warning,) = warnings_logged
    assert "the ordinary way" in warning and "Horovod" in warning


def test_sparse_updates_follow_the_compiled_step(tmp_path, warnings_logged):
    def model_fn(features, labels, mode):
        logits = features["x"] * tf.gather(v1.get_variable("table", [3, 3]), labels)
        loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
        train_op = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op)

    assert assert_trains_alike(tmp_path, of(model_fn), table(), COMPILED) == [1, 5, 9, 10]
    assert not [warning for warning in warnings_logged if "deprecated" not in warning]


def test_a_sparse_lookup_under_jit_compile_alone_trains_the_ordinary_way(tmp_path, warnings_logged):
    def model_fn(features, mode):
        ids = tf.SparseTensor([[0, 0]], tf.cast(features, tf.int64), [1, 1])
        loss = -tf.reduce_sum(tf.nn.embedding_lookup_sparse(models.weight("w", [4, 1]), ids, None))
        train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op)

    names = []
    note = AtRun(3, lambda run: names.extend(op.name for op in run.session.graph.get_operations()))
    model = make(tmp_path, model_fn, jit_compile=True).train(numbers(), [note], 3)
    assert model.get_variable_value("w").tolist() == [[0], [1], [1], [1]]
    assert names and not [name for name in names if name.startswith("fused_steps")]
    (warning,) = [warning for warning in warnings_logged if "deprecated" not in warning]
    assert "`jit_compile`" in warning and "SparseSegmentMean op" in warning


def test_what_xla_refuses_loses_no_batch(tmp_path, warnings_logged):
    def model_fn(features, mode):
        one = tf.numpy_function(lambda step: np.float32(1), [v1.train.get_global_step()], "float32")
        return summing(features * one, mode)

    calls = Steps()
    model = make(tmp_path, model_fn, **COMPILED).train(numbers(), [calls], 10)
    assert model.get_variable_value("w") == sum_to(10)
    assert calls.seen == [1, 2, 6, 10]
    (warning,) = warnings_logged
    assert "`jit_compile`" in warning and "XLA lacks the PyFunc op 'PyFunc'" in warning


def test_a_loop_over_the_input_is_compiled(tmp_path, warnings_logged):
    def model_fn(features, mode):
        rows = tf.TensorArray(tf.float32, 1, element_shape=[]).unstack(features)
        step = tf.cast(v1.train.get_global_step(), tf.int32)
        _, total = tf.while_loop(
            lambda index, _: index < 1,
            lambda index, total: (index + 1, total + rows.read(index)),
            [tf.minimum(step, 0), 0.0],
        )
        return summing(total, mode)

    model = make(tmp_path, model_fn, **COMPILED).train(numbers(), steps=6)
    assert model.get_variable_value("w") == sum_to(6)
    assert not warnings_logged


def test_branches_loops_and_schedules(tmp_path):
    def model_fn(features, labels, mode):
        step, logits = v1.train.get_global_step(), features["x"] @ v1.get_variable("w", [3, 3])
        logits = tf.map_fn(tf.tanh, tf.cond(step % 2 > 0, lambda: logits**2, lambda: logits))
        loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
        rate = v1.train.exponential_decay(0.5, step, 2, 0.5)
        train_op = v1.train.MomentumOptimizer(rate, 0.9).minimize(loss, step)
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op)

    assert len(assert_trains_alike(tmp_path, of(model_fn), table(), COMPILED)) < 6


def test_queues_and_tables_stay_outside_xla(tmp_path, warnings_logged):
    def model_fn(features, mode):
        worth = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 10.0])
        return summing(tf.lookup.StaticHashTable(worth, 0.0).lookup(features["word"]), mode)

    words = {"word": np.array(list("aababbb"))}
    input_fn = v1.estimator.inputs.numpy_input_fn(words, batch_size=1, shuffle=False)
    assert make(tmp_path, model_fn, **COMPILED).train(input_fn).get_variable_value("w") == 43
    assert not [warning for warning in warnings_logged if "deprecated" not in warning]


def test_a_mutable_table_is_one_for_fused_and_ordinary_steps(tmp_path):
    def model_fn(features, mode):
        key = tf.constant([1], tf.int64)
        visits = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2)
        count = visits.lookup(key) + 1
        with tf.control_dependencies([visits.insert(key, count)]):
            return summing(count + 0 * features, mode)

    model = make(tmp_path, model_fn, **FUSED).train(numbers(), steps=6)
    assert model.get_variable_value("w") == sum_to(6)


def test_a_remote_session_trains_the_ordinary_way(tmp_path, warnings_logged):
    server, model = tf.distribute.Server.create_local_server(), make(tmp_path, **COMPILED)
    model._config._master = server.target
    assert model.train(numbers(), steps=5).get_variable_value("w") == sum_to(5)
    (warning,) = warnings_logged
    assert "`steps_per_execution` or `jit_compile`: this task is part of a cluster" in warning


def test_v2_summaries_fall_on_their_steps(tmp_path):
    def model_fn(features, mode):
        tf.summary.scalar("batch", features[0])
        return summing(features, mode)

    make(tmp_path, model_fn, save_summary_steps=6, **COMPILED).train(numbers(), steps=14)
    events = models.events(tmp_path)
    values = [v.tensor for event in events for v in event.summary.value if v.tag == "batch"]
    assert [tf.make_ndarray(value) for value in values] == [1, 7, 13]


@both_ways
def test_accumulation_counts_updates_and_not_runs(tmp_path, warnings_logged, fast):
    def model_fn(features, mode):
        loss = -models.weight() * features[0]
        descent = v1.train.GradientDescentOptimizer(1.0)
        train_op = recipes.minimize(loss, recipes.accumulate(3), descent)
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op)

    model = make(tmp_path, model_fn, save_checkpoints_steps=2, **fast).train(numbers(), steps=5)
    assert model.get_variable_value("w") == pytest.approx(sum_to(15) / 3)
    assert saved_steps(tmp_path) == [0, 2, 4, 5]
    assert not warnings_logged


def test_a_global_step_that_stands_still_is_reported(tmp_path):
    model = make(
        tmp_path, summing_with(lambda spec: {"train_op": tf.no_op()}), steps_per_execution=777
    )
    with pytest.raises(RuntimeError, match="global step has stayed at 0"):
        model.train(models.ones, steps=1)


@both_ways
def test_keras_layers_and_optimizers(tmp_path, warnings_logged, fast):
    def model_fn(features, labels, mode):
        layers, start = tf.keras.layers, tf.keras.initializers.GlorotUniform(seed=1)
        network = tf.keras.Sequential(
            [
                layers.Dense(3, kernel_initializer=start, use_bias=False, name="dense"),
                layers.BatchNormalization(name="norm"),
                *[layers.Dropout(0.3, seed=2)] * (fast is FUSED),
            ]
        )
        loss = v1.losses.sparse_softmax_cross_entropy(labels, network(features["x"], training=True))
        weights = network.trainable_variables
        gradients = tf.gradients(loss, [weight.value for weight in weights])
        update = tf.keras.optimizers.Adam(0.05).apply_gradients(
            zip(gradients, weights, strict=True)
        )
        train_op = tf.group(update, v1.train.get_global_step().assign_add(1))
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op)

    assert assert_trains_alike(tmp_path, of(model_fn), table(), fast) == [1, 5, 9, 10]
    assert not warnings_logged


def test_a_ready_made_model_with_sparse_features(tmp_path):
    def build(directory, config):
        column = tf.feature_column.categorical_column_with_vocabulary_list("word", ["a", "b"])
        return tf.estimator.DNNLinearCombinedRegressor(
            directory,
            linear_feature_columns=[column],
            dnn_feature_columns=[tf.feature_column.embedding_column(column, 2)],
            dnn_hidden_units=[2],
            config=config,
        )

    def input_fn():
        rows = ({"word": ["a", "b", "a"]}, [1.0, 2.0, 3.0])
        return tf.data.Dataset.from_tensor_slices(rows).repeat().batch(2)

    assert len(assert_trains_alike(tmp_path, build, input_fn, COMPILED)) < 6


@pytest.mark.parametrize(
    "setting",
    [
        {"steps_per_execution": 0},
        {"steps_per_execution": 2.5},
        {"steps_per_execution": True},
        {"jit_compile": "auto"},
        {"reuse_graphs": 1},
    ],
    ids=str,
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=f"`{next(iter(setting))}` must be"):
        tf.estimator.RunConfig(**setting)
