"""The speed options work on steps with reference variables and v1 control flow."""

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.models import Watch, make, numbers, summing, summing_with, table, weight
from tests.speed.test_fused_steps import (
    COMPILED,
    FUSED,
    Halves,
    Steps,
    assert_trains_alike,
    both_ways,
    mirrored,
    of,
    sum_to,
)

v1 = tf.compat.v1

CALLS_OF_TEN_STEPS = [1, 5, 9, 10]


@pytest.fixture(autouse=True)
def tensorflow_1_graphs():
    v1.disable_resource_variables()
    v1.disable_control_flow_v2()
    yield
    v1.enable_resource_variables()
    v1.enable_control_flow_v2()


@pytest.fixture
def fallbacks(warnings_logged):
    return lambda: [warning for warning in warnings_logged if warning.startswith("Training")]


def after(ops, build):
    with tf.control_dependencies(tf.nest.flatten(ops)):
        return build()


def advance():
    return v1.assign_add(v1.train.get_global_step(), 1).op


def written_out(features, labels, mode):
    """A branch in the schedule, checks on shapes, moving averages and explicit assignments."""
    step = v1.train.get_global_step()
    hidden = features["x"] @ v1.get_variable("in", [3, 3])
    hidden += tf.gather(v1.get_variable("table", [3, 3]), labels)
    mean = v1.get_variable("mean", [3], trainable=False)
    average = v1.assign_sub(mean, 0.1 * (mean - tf.reduce_mean(hidden, 0)))
    logits = tf.tanh(hidden) @ v1.get_variable("out", [3, 3], use_resource=True)
    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits, tf.abs(features["x"][:, 0]))
    rate = tf.cond(step < 3, lambda: 0.1 * tf.cast(step, tf.float32), lambda: 0.25)
    weights = v1.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(after(average, lambda: tf.gradients(loss, weights)), 1.0)
    updates = [
        variable.assign(0.99 * variable - rate * tf.convert_to_tensor(gradient))
        for variable, gradient in zip(weights, gradients, strict=True)
    ]
    assert step.op.type == "VariableV2"
    return tf.estimator.EstimatorSpec(mode, None, loss, after(updates, advance))


@both_ways
@pytest.mark.parametrize("model_fn", [written_out, models.classifier])
def test_weights_are_the_ordinary_loops(tmp_path, fallbacks, fast, model_fn):
    assert assert_trains_alike(tmp_path, of(model_fn), table(), fast) == CALLS_OF_TEN_STEPS
    assert not fallbacks()


def test_mirrored_steps_are_fused(tmp_path, fallbacks):
    build = of(models.classifier, train_distribute=mirrored)
    assert assert_trains_alike(tmp_path, build, table(), FUSED, steps=4) == [1, 4]
    assert not fallbacks()


def test_xla_computes_the_model(tmp_path, fallbacks):
    """Only XLA takes an index that is out of range."""

    def model_fn(features, mode):
        spec = summing(features, mode)
        index = tf.cast(-spec.loss, tf.int32)
        return spec._replace(loss=spec.loss + tf.gather(weight("rows", [1]), index))

    model = make(tmp_path, model_fn, jit_compile=True, save_summary_steps=0)
    assert model.train(numbers(), steps=4).get_variable_value("w") == sum_to(4)
    assert not fallbacks()
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        make(tmp_path, model_fn, **FUSED).train(numbers(), steps=1)


def test_loops_and_their_gradients_are_fused_but_not_compiled(tmp_path, fallbacks):
    def model_fn(features, labels, mode):
        kernel, step = v1.get_variable("w", [3, 3]), v1.train.get_global_step()
        squash = tf.function(tf.tanh)
        rows = tf.scan(lambda state, row: squash(state @ kernel + row), features["x"][:, None])
        logits = tf.cond(step % 2 > 0, lambda: rows[:, 0] ** 2, lambda: rows[:, 0])
        loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
        train_op = v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss, step)
        return tf.estimator.EstimatorSpec(mode, None, loss, train_op)

    calls = assert_trains_alike(tmp_path, of(model_fn), table(), COMPILED, tolerance=0)
    assert calls == CALLS_OF_TEN_STEPS
    (warning,) = fallbacks()
    assert "`jit_compile`" in warning and "Enter op" in warning


@both_ways
def test_an_update_inside_a_branch(tmp_path, fallbacks, fast):
    def model_fn(features, mode):
        w, total = weight(), weight("total")
        loss = -w * tf.reduce_sum(tf.map_fn(lambda x: 2 * x, features))
        added = v1.assign_sub(total, tf.gradients(loss, w)[0])

        def apply():
            return after(v1.assign_add(w, added), lambda: v1.assign(total, 0.0).op)

        update = after(added, lambda: tf.cond(tf.equal(features[0] % 3, 0), apply, tf.no_op))
        return tf.estimator.EstimatorSpec(mode, None, loss, after(update, advance))

    model = make(tmp_path, model_fn, **fast).train(numbers(), steps=8)
    assert model.get_variable_value("w") == 2 * sum_to(6)
    assert model.get_variable_value("total") == 2 * (7 + 8)
    assert not fallbacks()


@both_ways
def test_a_value_that_is_used_after_a_write_shows_it(tmp_path, fallbacks, fast):
    def model_fn(features, mode):
        w, seen = weight(), weight("seen")
        loss = -w * features[0]
        update = v1.assign_sub(w, tf.gradients(loss, w)[0] + 0 * loss)
        note = after(update, lambda: v1.assign_add(seen, 2 * w))
        return tf.estimator.EstimatorSpec(mode, None, loss, after(note, advance))

    model = make(tmp_path, model_fn, **fast).train(numbers(), steps=6)
    assert model.get_variable_value("seen") == 2 * sum(map(sum_to, range(1, 7)))
    assert not fallbacks()


def test_a_check_that_fails_stops_the_update_and_is_not_blamed_on_xla(tmp_path, fallbacks):
    def model_fn(features, mode):
        w = weight()
        total = w + features[0]
        loss = after(tf.Assert(total < 20, ["too much"]), lambda: tf.identity(total))
        note = v1.py_func(lambda value: written.append(float(value)), [v1.assign(w, loss)], [])
        return tf.estimator.EstimatorSpec(mode, None, loss, after(note, advance))

    written = []
    with pytest.raises(tf.errors.InvalidArgumentError, match="too much"):
        make(tmp_path, model_fn, **COMPILED).train(numbers(), steps=10)
    assert written == [1, 3, 6, 10, 15]
    assert not fallbacks()


def test_what_xla_refuses_loses_no_batch_and_repeats_no_write(tmp_path, fallbacks):
    def model_fn(features, mode):
        w, count = weight(), v1.assign_add(weight("count"), 1.0)
        one = tf.math.special.bessel_j0(0 * w * count)
        loss = w + features[0] * one
        return tf.estimator.EstimatorSpec(mode, None, loss, after(v1.assign(w, loss), advance))

    calls = Steps()
    model = make(tmp_path, model_fn, **COMPILED).train(numbers(), [calls], 10)
    assert model.get_variable_value("w") == sum_to(10)
    assert model.get_variable_value("count") == 10
    assert calls.seen == [1, 2, 6, 10]
    (warning,) = fallbacks()
    assert "XLA lacks the BesselJ0 op" in warning


@both_ways
def test_input_from_a_queue_ends(tmp_path, fast):
    rows, calls = np.arange(1, 7, dtype=np.float32), Steps()
    input_fn = v1.estimator.inputs.numpy_input_fn(rows, batch_size=1, shuffle=False)
    model = make(tmp_path, save_summary_steps=0, **fast).train(input_fn, [calls])
    assert calls.seen == [4, 6]
    assert model.get_variable_value("w") == sum_to(6)


@both_ways
def test_dropout_draws_a_fresh_mask_at_every_step(tmp_path, fallbacks, fast):
    def model_fn(features, mode):
        masks, step = weight("masks", [12, 64]), v1.train.get_global_step()
        mask = tf.nn.dropout(1 + weight("zeros", [64]), 0.5)
        update = v1.scatter_update(masks, [step.read_value()], [mask])
        return tf.estimator.EstimatorSpec(mode, None, tf.reduce_sum(mask), after(update, advance))

    model = make(tmp_path, model_fn, tf_random_seed=1, save_summary_steps=6, **fast)
    masks = model.train(numbers(), steps=12).get_variable_value("masks")
    assert len(np.unique(masks, axis=0)) == 12
    assert not fallbacks()


def test_a_hook_that_runs_an_update_gets_every_step(tmp_path):
    def counted(spec):
        return {"training_hooks": [Watch(v1.assign_add(weight("count"), 1.0), [])]}

    model = make(tmp_path, summing_with(counted), **FUSED).train(numbers(), steps=7)
    assert model.get_variable_value("count") == 7


def test_a_hook_that_holds_an_update_misses_no_step(tmp_path, fallbacks):
    model = make(tmp_path, save_summary_steps=0, **FUSED).train(models.ones, [Halves(1)], 6)
    assert model.get_variable_value("w") == 63 / 64
    assert "Halves must take part in every step" in fallbacks()[0]
