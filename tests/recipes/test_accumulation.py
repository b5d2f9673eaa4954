import numpy as np
import pytest
import tensorflow as tf

from estimator import recipes
from tests.recipes.loops import (
    SGD,
    Loop,
    close,
    linear,
    linear_loss,
    lookup_loss,
    on_every_strategy,
    on_one_or_two,
    v1,
    weights,
)

BAD = [[1, 1], [np.inf, 1]]  # With two replicas, only the second overflows.
GOOD = [[1, 2], [1, 2]]


def network(*first_pieces):
    def model(rows):
        random = np.random.default_rng(0)
        table = weights("table", random.normal(size=(6, 3)))
        kernel = weights("kernel", random.normal(size=(3, 1)), regularizer=tf.nn.l2_loss)
        hidden = tf.tanh(tf.nn.embedding_lookup(table, tf.cast(rows[:, 0], tf.int64)))
        return recipes.minimize(
            v1.losses.mean_squared_error(rows[:, 1:], hidden @ kernel),
            *first_pieces,
            recipes.clip_by_global_norm(0.5),
            recipes.for_variables("table", recipes.LazyAdamOptimizer(0.1)),
            v1.train.AdamOptimizer(recipes.warm_up(0.1, 3)),
            recipes.MovingAverage(0.9, warm_up=True),
        )

    return model


@on_every_strategy
def test_micro_batches_on_any_replicas_equal_one_large_batch(strategy):
    random = np.random.default_rng(1)
    batches = np.stack([random.integers(0, 6, (5, 6)), random.normal(size=(5, 6))], -1)
    pieces = recipes.dynamic_loss_scale(growth_interval=2), recipes.accumulate(3)
    with Loop(network()) as large, Loop(network(*pieces), strategy) as small:
        for batch in batches:
            large.run(batch)
            for micro_batch in np.split(batch, 3):
                small.run(micro_batch)
        assert small["global_step"] == 5
        for name in large.names():
            close(small[name], large[name])


@pytest.mark.parametrize(("before", "after"), [("mirrored", "plain"), ("plain", "mirrored")])
def test_a_run_resumes_between_two_micro_batches(tmp_path, before, after):
    def model(rows):
        return recipes.minimize(
            linear_loss(rows) + lookup_loss(rows), recipes.accumulate(2), SGD(1.0)
        )

    with Loop(model, before, tmp_path) as loop:
        for rows in [[0, 0], [0, 0]], [[0, 0], [0, 0]], [[1, 4], [3, 8]]:
            loop.run(rows)
    with Loop(model, after, tmp_path) as loop:
        assert loop["global_step"] == 1
        loop.run([[1, 4], [3, 0]])
        assert loop["global_step"] == 2
        close(loop["w"], [-2, -4])
        close(loop["table"][:, 0], [0, -2, 0, -2])
    with tf.Graph().as_default():  # Nothing inside a branch has leaked into the collections.
        v1.train.import_meta_graph(loop_graph(model))
        assert len(v1.get_collection(v1.GraphKeys.TRAIN_OP)) == 1


def loop_graph(model):
    return v1.train.export_meta_graph(graph=Loop(model).graph)


def test_partitioned_tables():
    def model(rows):
        loss = lookup_loss(rows, partitioner=v1.fixed_size_partitioner(2))
        return recipes.minimize(
            loss, recipes.accumulate(2), recipes.for_variables("^table$", SGD(1))
        )

    with Loop(model) as loop:
        loop.run([[0, 4], [0, 4]])
        loop.run([[3, 4], [2, 8]])
        close([loop["table/part_0"][:, 0], loop["table/part_1"][:, 0]], [[-2, 0], [-2, -1]])


def test_half_precision_weights_get_a_float32_sum_and_no_average():
    def model(rows, *last):
        w = tf.cast(weights(dtype=tf.bfloat16), tf.float32)
        return recipes.minimize(tf.reduce_sum(rows * w), recipes.accumulate(4), SGD(1.0), last)

    with Loop(model) as loop:
        for gradient in 256, 1, 1, -256:  # In bfloat16, 256 + 1 is 256.
            loop.run([[gradient, 0]])
        assert loop["w"][0] == -0.5
    with pytest.raises(ValueError, match="cannot follow w: half precision"):
        Loop(lambda rows: model(rows, recipes.MovingAverage(0.999)))


def test_reference_variables_need_the_old_control_flow():
    def model(rows):
        loss = linear_loss(rows, use_resource=False) + lookup_loss(rows, use_resource=False)
        return recipes.minimize(
            loss, recipes.accumulate(2), recipes.LazyAdamOptimizer(1.0), recipes.MovingAverage(0.5)
        )

    with pytest.raises(ValueError, match="w, table, which are reference variables"):
        Loop(model)
    v1.disable_control_flow_v2()
    try:
        loop = Loop(model)
    finally:
        v1.enable_control_flow_v2()
    with loop:
        for _ in range(3):
            loop.run(GOOD)
        close(loop["w"], [-1, -1])
        close(loop["table/ExponentialMovingAverage"][:, 0], [0, -0.5, 0, 0])


@on_every_strategy
def test_all_replicas_skip_an_overflow_and_the_scale_adapts(strategy):
    pieces = recipes.dynamic_loss_scale(8, growth_interval=2), v1.train.MomentumOptimizer(1.0, 0.0)
    with Loop(linear(*pieces, recipes.MovingAverage(0.5)), strategy) as loop:
        seen = []
        for rows in GOOD, BAD, GOOD, GOOD, BAD, BAD, BAD, BAD:
            loop.run(rows)
            seen.append((loop["global_step"], loop["loss_scale/scale"]))
        assert seen == [(1, 8), (1, 4), (2, 4), (3, 8), (3, 4), (3, 2), (3, 1), (3, 1)]
        close(loop["w"], [-3, -6])
        close(loop["w/Momentum"], [1, 2])
        close(loop["w/ExponentialMovingAverage"], [-2.125, -4.25])


@on_one_or_two
@pytest.mark.parametrize(("scale_first", "steps"), [(True, [0, 0, 1, 1]), (False, [0, 0, 0, 1])])
def test_an_overflow_costs_a_micro_batch_or_an_update_by_the_order(strategy, scale_first, steps):
    pieces = [recipes.dynamic_loss_scale(8), recipes.accumulate(2)]
    with Loop(linear(pieces if scale_first else pieces[::-1], SGD(1.0)), strategy) as loop:
        for rows, step in zip([GOOD, BAD, GOOD, GOOD], steps, strict=True):
            loop.run(rows)
            assert loop["global_step"] == step
        close(loop["w"], [-1, -2])
        assert loop["loss_scale/scale"] == 4


@pytest.mark.parametrize(("pieces", "moved"), [([], 0), ([recipes.fixed_loss_scale(2**14)], 1)])
def test_scaling_rescues_float16_gradients(pieces, moved):
    def model(rows):
        hidden = tf.cast(weights(), tf.float16) * tf.cast(rows, tf.float16)
        return recipes.minimize(
            tf.reduce_sum(tf.cast(hidden, tf.float32)) / 2**30, pieces, SGD(2**30)
        )

    with Loop(model) as loop:
        loop.run([[1, 1]])
        close(loop["w"], [-moved, -moved])


def test_a_fixed_scale_is_not_in_the_checkpoint():
    assert Loop(linear(recipes.fixed_loss_scale(8), SGD(1.0))).names() == {"w", "global_step"}


def test_gradients_that_stay_bad_end_the_run():
    with Loop(linear(recipes.fixed_loss_scale(8, max_skips=2), SGD(1.0))) as loop:
        for rows in BAD, BAD, GOOD, BAD, BAD:
            loop.run(rows)
        with pytest.raises(tf.errors.InvalidArgumentError, match="max_skips=2"):
            loop.run(BAD)
        close(loop["w"], [-1, -2])
