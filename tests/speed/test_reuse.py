"""`reuse_graphs` builds a model once, and never answers from an earlier call's state."""

import copy
import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.models import Watch, make, numbers, summing

v1 = tf.compat.v1


class Counted:
    """A model with `w` = 3, and the graphs that it has built for evaluation and prediction."""

    def __init__(self, directory, model_fn=summing, **config):
        self.graphs = []

        def counting(features, mode):
            if mode != "train":
                self.graphs.append(weakref.ref(v1.get_default_graph()))
            return model_fn(features, mode)

        self.model = make(directory, counting, reuse_graphs=True, **config).train(numbers(2))

    def loss(self, input_fn, **options):
        return self.model.evaluate(input_fn, **options)["loss"]

    def predict(self, input_fn, **options):
        return [row["y"] for row in self.model.predict(input_fn, **options)]


@pytest.fixture
def counted(tmp_path):
    return Counted(tmp_path)


def test_one_graph_serves_other_data_limits_and_checkpoints(counted, warnings_logged):
    first = counted.model.latest_checkpoint()
    assert counted.loss(numbers(3)) == -3 * 2
    assert counted.loss(numbers(5)) == -3 * 3
    assert counted.loss(numbers(5), steps=1) == -3
    assert counted.predict(numbers(2)) == [3, 6]
    counted.model.train(numbers(1))
    assert counted.model.evaluate(numbers(3)) == {"loss": -4 * 2, "global_step": 3}
    assert counted.predict(numbers(3)) == [4, 8, 12]
    assert counted.loss(numbers(3), checkpoint_path=first) == -3 * 2
    assert len(counted.graphs) == 2
    assert not warnings_logged


@pytest.mark.parametrize("source", ["constants", "generator"])
def test_one_input_fn_whose_data_changes(counted, source):
    rows = [1.0, 2.0]

    def input_fn():
        if source == "constants":
            return tf.data.Dataset.from_tensor_slices(rows).batch(1)
        now = list(rows)
        return tf.data.Dataset.from_generator(lambda: now, tf.float32, []).batch(1).prefetch(1)

    assert counted.predict(input_fn) == [3, 6]
    rows[:] = [5.0]
    gc.collect()
    assert counted.predict(input_fn) == [15]
    assert len(counted.graphs) == 1


def test_a_seeded_pipeline_gives_the_batches_of_a_new_graph(tmp_path):
    def input_fn():
        return numbers(9)().cache().shuffle(9).map(lambda x: x + tf.random.uniform([])).take(4)

    counted = Counted(tmp_path, tf_random_seed=5)
    expected = [row["y"] for row in make(tmp_path, tf_random_seed=5).predict(input_fn)]
    assert [counted.predict(input_fn) for _ in range(2)] == [expected] * 2
    assert len(counted.graphs) == 1


def test_other_batches_or_hooks_get_a_new_graph_and_the_old_is_freed(counted):
    first, second = [], []
    hooks = [Watch("IteratorGetNext:0", first)]
    for _ in range(2):
        counted.loss(numbers(1), hooks=hooks)
    assert len(counted.graphs) == 1
    counted.loss(numbers(2), hooks=[Watch("IteratorGetNext:0", second)])
    assert (first, second) == ([1, 1], [1, 2])
    assert counted.loss(lambda: models.ones().take(1)) == -3
    gc.collect()
    assert [graph() is None for graph in counted.graphs] == [True, True, False]

    size = counted.graphs[-1]().version
    counted.loss(lambda: models.ones().take(2))
    assert counted.graphs[-1]().version == size
    assert copy.deepcopy(counted.model).evaluate(numbers(1))["loss"] == -3
    del counted.model
    gc.collect()
    assert not any(graph() for graph in counted.graphs)


def test_predictions_that_overlap_or_are_abandoned(counted):
    assert counted.predict(numbers(1)) == [3]
    one, other = (counted.model.predict(numbers()) for _ in range(2))
    assert [next(rows)["y"] for rows in (one, other, one, other)] == [3, 3, 6, 6]
    one.close()
    other.close()
    assert counted.predict(numbers(2)) == [3, 6]
    assert len(counted.graphs) == 2


def test_a_failed_call_leaves_nothing_behind(counted):
    def failing():
        return numbers()().map(lambda x: tf.debugging.check_numerics(x / (x - 2), "bad row"))

    with pytest.raises(tf.errors.InvalidArgumentError, match="bad row"):
        counted.loss(failing)
    assert counted.loss(numbers(3)) == -6


class AddsOps(tf.estimator.SessionRunHook):
    def begin(self):
        v1.get_variable("mine", [], collections=[v1.GraphKeys.LOCAL_VARIABLES])


def through_a_table():
    same = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [1.0]), 0.0)
    return tf.data.Dataset.from_tensors([1]).map(same.lookup)


@pytest.mark.parametrize(
    ("reason", "model_fn", "input_fn", "hooks"),
    [
        ("returns tensors", summing, lambda: tf.ones([1]), []),
        ("HashTableV2", summing, through_a_table, []),
        ("adds ops", summing, numbers(), [AddsOps()]),
        (
            "makes hooks",
            models.summing_with(lambda spec: {"evaluation_hooks": [Watch(spec.loss, [])]}),
            numbers(),
            [],
        ),
    ],
    ids=["tensors", "table", "ops", "hooks"],
)
def test_what_cannot_be_reused_is_rebuilt(
    tmp_path, warnings_logged, reason, model_fn, input_fn, hooks
):
    counted = Counted(tmp_path, model_fn)
    assert [counted.loss(input_fn, steps=1, hooks=hooks) for _ in range(2)] == [-3, -3]
    assert len(counted.graphs) == 2
    (warning,) = warnings_logged
    assert "`reuse_graphs`" in warning and reason in warning


def second_input():
    return v1.data.make_one_shot_iterator(numbers()()).get_next()


def counting_table():
    visits = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, checkpoint=False)
    count = visits.lookup(tf.constant(["key"])) + 1
    with tf.control_dependencies([visits.insert(["key"], count)]):
        return tf.identity(count)


def table_of_the_step():
    step = tf.cast([v1.train.get_global_step()], tf.float32)
    filled = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], step), 0.0)
    return filled.lookup(tf.constant([1]))


@pytest.mark.parametrize(
    ("reason", "factor", "expected"),
    [
        ("OneShotIterator", second_input, [-3, -4]),
        ("LookupTableInsert", counting_table, [-3, -4]),
        ("variable 'global_step'", table_of_the_step, [-3 * 2, -4 * 3]),
    ],
    ids=["iterator", "mutable table", "table of weights"],
)
def test_state_that_a_restore_would_not_reset(tmp_path, warnings_logged, reason, factor, expected):
    def model_fn(features, mode):
        return summing(features * factor() if mode == "eval" else features, mode)

    counted = Counted(tmp_path, model_fn)
    first = counted.loss(numbers(), steps=1)
    counted.model.train(numbers(1))
    assert [first, counted.loss(numbers(), steps=1)] == expected
    (warning,) = (warning for warning in warnings_logged if "`reuse_graphs`" in warning)
    assert reason in warning


def test_mirrored_evaluation_counts_each_calls_leftovers(tmp_path):
    counted = Counted(tmp_path, eval_distribute=tf.distribute.MirroredStrategy(models.CPUS))
    assert [counted.loss(numbers(count)) for count in (3, 4, 5)] == [-6, -7.5, -9]
    assert len({graph() for graph in counted.graphs}) == 1


def test_a_ready_made_model_with_a_vocabulary(tmp_path, warnings_logged):
    def words(*rows):
        labels = [int(word == "a") for word in rows]
        return lambda: tf.data.Dataset.from_tensor_slices(({"word": [*rows]}, labels)).batch(2)

    column = tf.feature_column.categorical_column_with_vocabulary_list("word", ["a", "b"])
    plain, reusing = (
        tf.estimator.LinearClassifier([column], tmp_path, config=tf.estimator.RunConfig(**config))
        for config in ({}, {"reuse_graphs": True})
    )
    plain.train(words(*"abab"))
    reusing.evaluate(words(*"aab"))
    np.testing.assert_equal(reusing.evaluate(words(*"bba")), plain.evaluate(words(*"bba")))
    assert not [warning for warning in warnings_logged if "reuse_graphs" in warning]


def test_train_and_evaluate_builds_one_evaluation(tmp_path):
    counted = Counted(tmp_path, save_checkpoints_steps=2)
    specs = (
        tf.estimator.TrainSpec(numbers(), 8),
        tf.estimator.EvalSpec(numbers(1), None, throttle_secs=0),
    )
    tf.estimator.train_and_evaluate(counted.model, *specs)
    values = (v for event in models.events(tmp_path / "eval") for v in event.summary.value)
    assert [v.simple_value for v in values if v.tag == "loss"] == [-6, -13, -24]
    assert len(counted.graphs) == 1
