"""Savers that the program supplies."""

import mock
import pytest
import tensorflow as tf

from tests import models
from tests.models import make, ones, serving_input, summing_with

v1 = tf.compat.v1


def with_saver(make_saver):
    return summing_with(lambda spec: {"scaffold": v1.train.Scaffold(saver=make_saver())})


def test_a_stand_in_for_a_saver_gets_the_calls_that_2_15_makes(tmp_path):
    stand_ins = []

    def stand_in():
        real = v1.train.Saver()
        stand_ins.append(mock.Mock(wraps=real, saver_def=real.saver_def))
        return stand_ins[-1]

    model = make(tmp_path, with_saver(stand_in)).train(ones, steps=2).train(ones, steps=1)
    assert model.evaluate(ones, steps=1)["loss"] == -3
    model.export_saved_model(tmp_path / "export", serving_input)
    assert [[call[0] for call in saver.method_calls] for saver in stand_ins] == [
        ["build", "save", "save"],
        ["build", "restore", "recover_last_checkpoints", "save", "save"],
        ["build", "restore"],
        ["restore", "save", "export_meta_graph"],
    ]


def test_a_tool_that_wraps_saver_save_sees_each_save(tmp_path):
    original, seen = v1.train.Saver.save, []

    def save(*args, **kwargs):
        seen.append(original(*args, **kwargs))
        return seen[-1]

    with mock.patch.object(v1.train.Saver, "save", save):
        make(tmp_path).train(ones, steps=2)
    assert seen == [f"{tmp_path}/model.ckpt-{step}" for step in (0, 2)]


def mirrored():
    return {"train_distribute": tf.distribute.MirroredStrategy(models.CPUS)}


def test_a_saver_of_a_dict_saves_and_restores_all_replicas(tmp_path):
    def model_fn(features, mode):
        on_read = tf.VariableSynchronization.ON_READ
        rows = tf.Variable(
            0.0, False, synchronization=on_read, aggregation=tf.VariableAggregation.SUM
        )
        spec = models.summing(features, mode)
        (w,), step = v1.trainable_variables(), v1.train.get_global_step()
        saver = v1.train.Saver({"renamed": w, "rows": rows, "global_step": step})
        train_op = tf.group(spec.train_op, rows.assign_add(1.0))
        return spec._replace(train_op=train_op, scaffold=v1.train.Scaffold(saver=saver))

    model = make(tmp_path, model_fn, **mirrored()).train(ones, steps=2)
    after_two = model.get_variable_value("renamed")
    model.train(ones, steps=2)
    assert models.variables(model) == {"renamed": 2 * after_two, "rows": 8, "global_step": 4}
    assert after_two > 0


def test_a_saver_of_a_dict_in_an_init_fn_reaches_all_replicas(trained, tmp_path):
    seen = []

    def model_fn(features, mode):
        spec = models.summing(features, mode)
        (w,) = v1.trainable_variables()
        saver = v1.train.Saver({"w": w})

        def init_fn(scaffold, session):
            saver.restore(session, f"{trained}/model.ckpt-30")
            seen.extend(session.run(list(w.values)))

        return spec._replace(scaffold=v1.train.Scaffold(init_fn=init_fn))

    make(tmp_path / "new", model_fn, **mirrored()).train(ones, steps=1)
    assert seen == [30, 30]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(tf.float16, 1.0), (tf.float16, -6e4), (tf.float32, 3e38), (tf.float64, 1e300)],
)
def test_finite_weights_whose_sum_would_overflow_are_not_taken_for_infinite(tmp_path, dtype, value):
    def fill_table(spec):
        table = v1.get_variable("table", [70_000], dtype, v1.zeros_initializer())
        v1.get_variable("empty", [0], dtype, v1.zeros_initializer())
        filled = table.assign(tf.fill([70_000], tf.constant(value, dtype)))
        return {"train_op": tf.group(spec.train_op, filled)}

    model = make(
        tmp_path, summing_with(fill_table), save_checkpoints_steps=1, keep_checkpoint_max=2
    )
    model.train(ones, steps=3)
    assert models.saved_steps(tmp_path) == [2, 3]


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32])
@pytest.mark.parametrize("value", ["nan", "-inf"])
def test_one_bad_weight_among_many_keeps_the_checkpoint_before_it(tmp_path, dtype, value):
    def spoil_table(spec):
        table = v1.get_variable("table", [1000], dtype, v1.zeros_initializer())
        bad = tf.constant([0.0] * 500 + [float(value)] + [0.0] * 499, dtype)
        return {"train_op": tf.group(spec.train_op, table.assign(bad))}

    make(tmp_path, summing_with(spoil_table), keep_checkpoint_max=1).train(ones, steps=1)
    assert models.saved_steps(tmp_path) == [0, 1]
