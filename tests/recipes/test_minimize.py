import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.api._v1.keras.__internal__.legacy import layers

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

ROWS = [[6, 0], [0, 8]]  # The gradient is (3, 4), of norm 5.


@on_every_strategy
def test_clipping_follows_the_reduction(strategy):
    with Loop(linear(recipes.clip_by_global_norm(1.0), SGD(1.0)), strategy) as loop:
        loop.run(ROWS)
        close(loop["w"], [-0.6, -0.8])
        loop.run([[0.1, 0], [0.3, 0]])
        close(loop["w"], [-0.8, -0.8])
        loop.run([[0, 0], [0, 0]])
        close(loop["w"], [-0.8, -0.8])
        assert loop["global_step"] == 3


@on_every_strategy
def test_sparse_gradients_stay_sparse_and_repeated_rows_add_up_before_the_norm(strategy):
    kinds = []

    def watch(pairs):
        kinds.extend(type(gradient) for gradient, _ in pairs)
        return pairs

    def model(rows):
        return recipes.minimize(
            lookup_loss(rows),
            recipes.fixed_loss_scale(8),
            recipes.accumulate(2),
            recipes.multiply_gradients("table", 2.0),
            recipes.clip_by_global_norm(1.0),
            recipes.transform_gradients(watch),
            SGD(1.0),
        )

    with Loop(model, strategy) as loop:
        for update in (1, 2):
            loop.run([[1, 2], [1, 2]])
            loop.run([[1, 2], [3, 8]])
            close(loop["table"][:, 0], np.array([0, -0.6, 0, -0.8]) * update)
    assert kinds == [tf.IndexedSlices]


@on_every_strategy
@pytest.mark.parametrize("how", ["argument", "losses"])
def test_a_summed_loss_adds_up_over_replicas(strategy, how):
    def model(rows):
        terms = rows * weights()
        if how == "argument":
            return recipes.minimize(tf.reduce_sum(terms), SGD(1.0), reduction="sum")
        loss = v1.losses.compute_weighted_loss(terms, reduction=v1.losses.Reduction.SUM)
        return recipes.minimize(loss, SGD(1.0))

    with Loop(model, strategy) as loop:
        loop.run(ROWS)
        close(loop["w"], [-6, -8])


@on_every_strategy
def test_groups_multipliers_and_freezing_make_one_step(strategy):
    def model(rows):
        return recipes.minimize(
            sum(linear_loss(rows, name) for name in ["a", "b", "c", "frozen"]),
            recipes.multiply_gradients(["^a$", "^b$"], 10.0),
            recipes.for_variables("^a$", recipes.clip_by_global_norm(5.0), SGD(2.0)),
            [v1.train.MomentumOptimizer(1.0, 0.5), recipes.freeze("frozen")],
        )

    with Loop(model, strategy) as loop:
        loop.run(ROWS)
        close(
            [loop[n] for n in ["a", "b", "c", "frozen"]], [[-6, -8], [-30, -40], [-3, -4], [0, 0]]
        )
        assert loop["global_step"] == 1
        assert {name for name in loop.names() if "/" in name} == {"b/Momentum", "c/Momentum"}


class Doubling(SGD):
    def apply_gradients(self, grads_and_vars, global_step=None, name=None):
        return super().apply_gradients([(2 * g, v) for g, v in grads_and_vars], global_step, name)


@on_one_or_two
@pytest.mark.parametrize(
    "optimizer", [lambda: Doubling(1.0), lambda: tf_keras.optimizers.legacy.SGD(2.0, momentum=0.5)]
)
def test_optimizers_with_an_apply_gradients_of_their_own(strategy, optimizer):
    with Loop(lambda rows: linear(recipes.accumulate(2), optimizer())(rows), strategy) as loop:
        loop.run(ROWS)
        close(loop["w"], [0, 0])
        loop.run(ROWS)
        close(loop["w"], [-6, -8])
        assert loop["global_step"] == 1


@pytest.mark.parametrize(("before", "after"), [("central", "plain"), ("plain", "mirrored")])
def test_a_keras_optimizer_saves_each_slot_once(tmp_path, before, after):
    def model(rows):
        return linear(tf_keras.optimizers.legacy.SGD(1.0, momentum=0.5))(rows)

    for strategy, total in (before, 1), (after, 2.5):
        with Loop(model, strategy, tmp_path) as loop:
            loop.run(ROWS)
            close(loop["w"], [-3 * total, -4 * total])


def half_square(tensor):
    return tf.reduce_sum(tf.square(tensor)) / 2


def by_get_variable(rows):
    return linear_loss(rows, value=[1.0, 2.0], regularizer=half_square)


def by_layer(rows):
    start = v1.constant_initializer([1.0, 2.0])
    dense = layers.Dense(
        1, use_bias=False, kernel_initializer=start, kernel_regularizer=half_square, name="dense"
    )
    return tf.reduce_mean(dense(rows))


def by_hand(rows):
    w = weights(value=[1.0, 2.0])
    v1.add_to_collection(v1.GraphKeys.REGULARIZATION_LOSSES, half_square(w))
    return tf.reduce_mean(tf.reduce_sum(rows * w, 1))


@on_every_strategy
@pytest.mark.parametrize("build", [by_get_variable, by_layer, by_hand])
def test_regularization_is_added_once(strategy, build):
    with Loop(lambda rows: recipes.minimize(build(rows), SGD(1.0)), strategy) as loop:
        loop.run(ROWS)
        close(loop["dense/kernel" if build is by_layer else "w"].ravel(), [-3, -4])


@on_one_or_two
@pytest.mark.parametrize("build", [by_get_variable, by_layer, by_hand])
def test_regularization_already_in_the_loss_keeps_its_weight(strategy, build):
    def model(rows):
        return recipes.minimize(build(rows) + 0.5 * v1.losses.get_regularization_loss(), SGD(1.0))

    with Loop(model, strategy) as loop:
        loop.run(ROWS)
        close(loop["dense/kernel" if build is by_layer else "w"].ravel(), [-2.5, -3])


@on_every_strategy
def test_a_penalty_counts_once_in_a_sum_over_replicas_and_micro_batches(strategy):
    def model(rows):
        loss = tf.reduce_sum(rows * weights(value=[1.0, 2.0], regularizer=half_square))
        return recipes.minimize(loss, recipes.accumulate(2), SGD(1.0), reduction="sum")

    with Loop(model, strategy) as loop:
        loop.run(ROWS)
        loop.run(ROWS)
        close(loop["w"], [-12, -16])


@on_one_or_two
def test_penalties_on_a_table_and_on_a_variable_outside_the_loss(strategy):
    def model(rows):
        weights("unused", [3.0], regularizer=half_square)
        weights("idle", [3.0])
        return recipes.minimize(lookup_loss(rows, regularizer=tf.reduce_sum), SGD(0.5))

    with Loop(model, strategy) as loop:
        loop.run([[0, 4], [2, 8]])
        close(loop["table"][:, 0], [-1.5, -0.5, -2.5, -0.5])
        close([loop["unused"], loop["idle"]], [[1.5], [3]])


@on_one_or_two
def test_update_ops_run_with_every_batch(strategy):
    def model(rows):
        norm = layers.BatchNormalization(momentum=0.5, name="norm")
        loss = linear_loss(norm(rows, training=True))
        return recipes.minimize(loss, recipes.accumulate(2), SGD(1.0))

    with Loop(model, strategy) as loop, loop.graph.as_default():
        (mean,) = (v for v in v1.global_variables() if "moving_mean" in v.name)
        loop.run(ROWS)
        parts = loop.raw.run(list(getattr(mean, "values", [mean])))
        close(np.mean(parts, 0), [1.5, 2])


def test_two_train_ops_can_share_a_step():
    def model(rows):
        count = weights("count", 0.0, trainable=False)
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, count.assign_add(1.0))
        loss = linear_loss(rows, "a") + linear_loss(rows, "b")
        a, b = v1.trainable_variables()
        return [
            recipes.minimize(loss, SGD(1.0), var_list=[a], advance_global_step=False),
            recipes.minimize(loss, SGD(2.0), var_list=[b], update_ops=[]),
        ]

    with Loop(model) as loop:
        loop.run(ROWS)
        close([loop["a"], loop["b"]], [[-3, -4], [-6, -8]])
        assert (loop["global_step"], loop["count"]) == (1, 1)


@on_one_or_two
def test_norm_summaries_show_the_latest_whole_update(strategy):
    def model(rows):
        train_op = recipes.minimize(
            linear_loss(rows) + linear_loss(rows, "u"),
            recipes.summarize_gradients("micro"),
            recipes.accumulate(2),
            recipes.summarize_gradients(per_variable=True),
            SGD(1.0),
        )
        return {"train_op": train_op, "summary": v1.summary.merge_all()}

    def shown(rows):
        summary = v1.Summary.FromString(loop.run(rows, loop.first["summary"]))
        return {value.tag: value.simple_value for value in summary.value}

    with Loop(model, strategy) as loop:
        shown([[12, 0], [0, 0]])
        shown([[0, 0], [0, 16]])
        assert shown([[1, 1], [1, 1]]) == pytest.approx(
            {
                "micro/global": 2,
                "gradient_norm/global": 50**0.5,
                "gradient_norm/w": 5,
                "gradient_norm/u": 5,
            }
        )


class Private(SGD):
    def compute_gradients(self, *arguments, **options):
        return [(tf.sign(g), v) for g, v in super().compute_gradients(*arguments, **options)]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (lambda first: [recipes.dynamic_loss_scale(), SGD(1)], "before every optimizer"),
        (lambda first: [recipes.accumulate(2), SGD(1)], "before every optimizer"),
        (lambda first: [first], "AdamOptimizer is given twice"),
    ],
)
def test_mistakes_after_the_first_group_are_named(rest, message):
    def model(rows):
        first, loss = v1.train.AdamOptimizer(), linear_loss(rows, "a") + linear_loss(rows)
        return recipes.minimize(loss, recipes.for_variables("a", first), rest(first))

    with pytest.raises(ValueError, match=message):
        Loop(model)


def keras_with_a_loss_scale():
    return [tf_keras.mixed_precision.LossScaleOptimizer(tf_keras.optimizers.legacy.SGD())]


def keras_on_the_global_step():
    optimizer = tf_keras.optimizers.legacy.SGD()
    optimizer.iterations = v1.train.get_global_step()
    return [optimizer]


@pytest.mark.parametrize(
    ("pieces", "error", "message"),
    [
        (lambda: [], ValueError, "No optimizer was given for w"),
        (lambda: [SGD(1), recipes.clip_by_global_norm(1)], ValueError, "before the optimizer"),
        (lambda: [recipes.MovingAverage(0.5), SGD(1)], ValueError, "after the optimizers"),
        (lambda: [recipes.freeze("x"), SGD(1)], ValueError, "freeze.*'x' matches nothing.* w"),
        (lambda: [recipes.multiply_gradients("x", 2), SGD(1)], ValueError, "multiply.*nothing"),
        (lambda: [recipes.freeze("w"), SGD(1)], ValueError, "all are frozen"),
        (lambda: [recipes.freeze("*w")], ValueError, "no regular expression"),
        (lambda: [recipes.freeze(None)], TypeError, "regular expression in a str"),
        (lambda: [recipes.for_variables("w", recipes.accumulate(2))], ValueError, "whole step"),
        (lambda: [recipes.fixed_loss_scale(2)] * 2, ValueError, "one loss scale"),
        (lambda: [recipes.accumulate(0)], ValueError, "at least 1"),
        (lambda: [recipes.accumulate(1.5)], TypeError, "integer"),
        (lambda: [recipes.clip_by_global_norm(0)], ValueError, "above 0"),
        (lambda: [recipes.MovingAverage(1.0)], ValueError, "below 1"),
        (lambda: [SGD], TypeError, "an instance"),
        (lambda: ["adam"], TypeError, "Got 'adam'"),
        (lambda: [v1.train.SyncReplicasOptimizer(SGD(1), 2)], TypeError, "own minimize"),
        (lambda: [Private(1)], TypeError, "would bypass"),
        (keras_with_a_loss_scale, TypeError, "would bypass"),
        (keras_on_the_global_step, ValueError, "advance twice"),
    ],
)
def test_mistakes_in_the_pieces_are_named(pieces, error, message):
    with pytest.raises(error, match=message):
        Loop(lambda rows: linear(*pieces())(rows))


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (lambda rows: rows * weights(), {}, "scalar"),
        (lambda rows: tf.stop_gradient(linear_loss(rows)), {}, "depends on none of w"),
        (linear_loss, {"reduction": "average"}, "'mean', 'sum' or None"),
    ],
)
def test_mistakes_in_the_loss_are_named(loss, options, message):
    with pytest.raises(ValueError, match=message):
        Loop(lambda rows: recipes.minimize(loss(rows), SGD(1.0), **options))


def test_eager_execution_is_refused():
    with pytest.raises(RuntimeError, match="called eagerly"):
        recipes.minimize(tf.constant(1.0), SGD(1.0))
