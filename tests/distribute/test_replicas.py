"""Training and evaluation on the replicas of one machine. No test gives a `session_config`."""

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.distribute.replica_programs import STRATEGIES
from tests.dropin.processes import program
from tests.models import CPUS, classifier, make, numbers, ones, summing, summing_with, table

v1 = tf.compat.v1

TWO_REPLICAS = ["mirrored", "mirrored_v1", "central", "central_v1"]


def assert_same_weights(model, other):
    ours, theirs = models.variables(model), models.variables(other)
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], atol=1e-5, err_msg=name)


def started(directory, **config):
    """A classifier whose initial weights are the same under any strategy."""

    def model_fn(features, labels, mode, params):
        initializer = lambda shape, **_: np.sin(np.arange(12, dtype=np.float32)).reshape(shape)  # noqa: E731
        with v1.variable_scope("", initializer=initializer):
            return classifier(features, labels, mode, params)

    return make(directory, model_fn, **config)


@pytest.mark.parametrize("name", TWO_REPLICAS)
def test_two_replicas_equal_one_at_twice_the_batch(tmp_path, name):
    one = started(tmp_path / "one").train(table(batch=8), steps=6)
    two = started(tmp_path / "two", distribute=STRATEGIES[name]()).train(table(batch=4), steps=6)
    assert_same_weights(one, two)


@pytest.mark.parametrize("name", ["mirrored", "central"])
def test_a_warm_start_reaches_the_replicas(tmp_path, name):
    source = make(tmp_path / "source").train(ones, steps=5).latest_checkpoint()

    def loading(features, mode):
        spec = summing(features, mode)
        v1.train.init_from_checkpoint(source, {"w": "w"})
        return spec

    for model_fn, warm_start_from in ((summing, source), (loading, None)):
        strategy = STRATEGIES[name]()
        config = tf.estimator.RunConfig(train_distribute=strategy, eval_distribute=strategy)
        model = tf.estimator.Estimator(
            model_fn, tmp_path / model_fn.__name__, config, warm_start_from=warm_start_from
        )
        assert model.evaluate(ones, steps=1)["loss"] == -5
        assert model.train(ones, steps=1).get_variable_value("w") > 5


def test_checkpoints_move_between_replica_counts(tmp_path):
    for name, batch in (("mirrored", 4), (None, 8), ("central", 4), ("one_device", 8)):
        strategy = STRATEGIES[name]() if name else None
        moved = started(tmp_path / "moved", train_distribute=strategy)
        moved.train(table(batch=batch), steps=4)
    assert_same_weights(moved, started(tmp_path / "plain").train(table(batch=8), steps=16))


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("count", [1, 5])
def test_evaluation_counts_the_batches_left_over(tmp_path, name, count):
    def model_fn(features, mode):
        metrics = {"mean": v1.metrics.mean(features)}
        return summing(features, mode)._replace(
            loss=tf.reduce_sum(features), eval_metric_ops=metrics
        )

    results = make(tmp_path, model_fn, eval_distribute=STRATEGIES[name]()).evaluate(numbers(count))
    assert results["mean"] == results["loss"] == (count + 1) / 2


def test_a_batch_left_over_gets_what_hooks_feed(tmp_path):
    scales = []

    def model_fn(features, mode):
        scales.append(v1.placeholder_with_default(1000.0, []))
        return tf.estimator.EstimatorSpec(mode, loss=scales[-1] * features[0])

    model = make(tmp_path, model_fn, eval_distribute=STRATEGIES["mirrored"]())
    hook = tf.estimator.FeedFnHook(lambda: dict.fromkeys(scales, 2.0))
    assert model.evaluate(numbers(3), hooks=[hook])["loss"] == 4


def test_sparse_batches_are_left_over_too(tmp_path):
    def model_fn(features, mode):
        return tf.estimator.EstimatorSpec(mode, loss=tf.sparse.reduce_sum(features["x"]))

    def input_fn():
        return numbers(3)().map(lambda x: {"x": tf.sparse.from_dense(x), "name": "text"})

    model = make(tmp_path, model_fn, eval_distribute=STRATEGIES["mirrored"]())
    assert model.evaluate(input_fn)["loss"] == 2


def test_training_drops_the_batch_left_over_and_says_so(tmp_path, warnings_logged):
    model = make(tmp_path, train_distribute=STRATEGIES["mirrored"]()).train(numbers(5))
    assert model.get_variable_value("global_step") == 2
    assert any("last 1 batch(es) were not trained on" in text for text in warnings_logged)


@pytest.mark.parametrize("method", ["train", "evaluate"])
def test_input_must_be_a_dataset(tmp_path, method):
    strategy = STRATEGIES["mirrored"]()
    model = make(tmp_path, train_distribute=strategy, eval_distribute=strategy)
    with pytest.raises(ValueError, match=r"must return a tf\.data\.Dataset"):
        getattr(model, method)(lambda: tf.ones([1]), steps=1)


def test_model_fn_runs_once_for_each_replica_and_the_first_has_the_hooks(tmp_path):
    seen = []

    def change(spec):
        seen.append([])
        return {"training_hooks": [models.Watch(spec.loss, seen[-1])]}

    make(tmp_path, summing_with(change), distribute=STRATEGIES["mirrored"]()).train(ones, steps=2)
    assert [len(losses) for losses in seen] == [2, 0]


def test_distribute_is_another_name_for_train_distribute():
    strategy = STRATEGIES["one_device"]()
    assert tf.estimator.RunConfig(distribute=strategy).train_distribute is strategy
    assert tf.estimator.RunConfig().replace(distribute=strategy).train_distribute is strategy
    with pytest.raises(ValueError, match="different strategies"):
        tf.estimator.RunConfig(distribute=strategy, train_distribute=STRATEGIES["mirrored"]())


def test_two_cpus_need_no_set_up_even_after_another_estimator_has_run(tmp_path):
    source = f"""
        import tensorflow as tf
        from tests.models import make, numbers

        make("model").train(numbers(), steps=1)
        model = make("model", train_distribute=tf.distribute.MirroredStrategy({CPUS}))
        print(model.train(numbers(4)).get_variable_value("w"))
    """
    assert program(tmp_path, source, PYTHONPATH=models.ROOT) == [str(1 + 1.5 + 3.5)]
