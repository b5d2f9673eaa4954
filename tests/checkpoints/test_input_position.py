"""With the input's position in checkpoints, a resumed run equals an uninterrupted one."""

import os

import numpy as np
import pytest
import tensorflow as tf

from estimator.checkpoints.input_position import InputPosition
from tests import models
from tests.checkpoints import damage, position_programs
from tests.models import CPUS, AtRun, classifier, make, numbers, table

v1 = tf.compat.v1


def shuffled():
    rows = table(batch=1)().unbatch().shuffle(16)
    return rows.map(lambda x, y: ({"x": x["x"] * 2}, y), num_parallel_calls=2).batch(4).prefetch(3)


def crash(context):
    raise ConnectionError


@pytest.mark.parametrize("replicas", [1, 2])
def test_an_interrupted_run_ends_bit_for_bit(tmp_path, replicas):
    def model(name):
        return make(
            tmp_path / name,
            classifier,
            tf_random_seed=1,
            checkpoint_input=True,
            save_checkpoints_steps=4,
            train_distribute=tf.distribute.MirroredStrategy(CPUS) if replicas > 1 else None,
        )

    for run in (2, 6):
        with pytest.raises(ConnectionError):
            model("broken").train(shuffled, [AtRun(run, crash)], max_steps=15)
    broken = model("broken").train(shuffled, max_steps=9).train(shuffled, max_steps=15)
    whole = model("whole").train(shuffled, max_steps=15)
    np.testing.assert_equal(models.variables(broken), models.variables(whole))


def test_positions_are_side_files_that_go_with_their_checkpoint(tmp_path):
    model = make(tmp_path, checkpoint_input=True, keep_checkpoint_max=1).train(numbers(), steps=3)
    assert model.get_variable_names() == ["global_step", "w"]
    assert sorted(name for name in os.listdir(tmp_path) if "input" in name) == [
        "model.ckpt-3.input-0-of-1.data-00000-of-00001",
        "model.ckpt-3.input-0-of-1.index",
    ]


def test_a_fallback_takes_the_older_position(tmp_path):
    model = make(tmp_path, checkpoint_input=True, save_checkpoints_steps=2)
    model.train(numbers(), steps=4)
    damage.KINDS["short data"](tmp_path / "model.ckpt-4")
    assert model.train(numbers(), max_steps=5).get_variable_value("w") == 15


@pytest.mark.parametrize("kind", ["short data", "flipped weight", "no index"])
def test_a_damaged_position_restarts_the_input_with_a_warning(tmp_path, kind, warnings_logged):
    model = make(tmp_path, checkpoint_input=True).train(numbers(), steps=2)
    damage.KINDS[kind](tmp_path / "model.ckpt-2.input-0-of-1")
    assert model.train(numbers(), steps=1).get_variable_value("w") == 1 + 2 + 1
    assert any("input restarts" in text for text in warnings_logged)


def test_another_pipeline_restarts_with_a_warning(tmp_path, warnings_logged):
    model = make(tmp_path, checkpoint_input=True).train(numbers(), steps=2)
    model.train(lambda: numbers()().skip(9), steps=1)
    assert model.get_variable_value("w") == 1 + 2 + 10
    assert any("does not fit" in text for text in warnings_logged)


def test_other_data_in_the_same_pipeline_restarts_with_a_warning(tmp_path, warnings_logged):
    def rows(value):
        return lambda: tf.data.Dataset.from_tensor_slices([value] * 9).shuffle(9).batch(1)

    model = make(tmp_path, checkpoint_input=True).train(rows(1.0), steps=2)
    assert model.train(rows(100.0), steps=2).get_variable_value("w") == 202
    assert any("does not fit" in text for text in warnings_logged)


def test_a_position_whose_keys_have_no_sizes_still_resumes(tmp_path, monkeypatch):
    def save_as_version_1(position, session, prefix):
        position._version_1_saver.save(
            session, prefix + position.suffix, write_meta_graph=False, write_state=False
        )

    model = make(tmp_path, checkpoint_input=True)
    with monkeypatch.context() as patch:
        patch.setattr(InputPosition, "save", save_as_version_1)
        model.train(numbers(), steps=2)
    assert model.train(numbers(), steps=1).get_variable_value("w") == 1 + 2 + 3


def in_a_function(rows, size):
    return tf.data.Dataset.range(1).flat_map(lambda _: rows.shuffle(size, seed=1))


RESIZABLE = {
    "shuffle": lambda rows, size: rows.shuffle(size, seed=1),
    "shuffle in a function": in_a_function,
    "map and batch": lambda rows, size: rows.map(abs, 2).batch(size).map(lambda x: x[0]),
    "interleave": lambda rows, size: rows.interleave(tf.data.Dataset.from_tensors, size, 1, 2),
}


@pytest.mark.parametrize("stage", RESIZABLE)
def test_a_stage_of_another_size_restarts_with_a_warning(tmp_path, stage, warnings_logged):
    def resized(size):
        return lambda: RESIZABLE[stage](numbers()(), size)

    model = make(tmp_path, checkpoint_input=True).train(resized(2), steps=3)
    before = model.get_variable_value("w")
    start = sum(float(row[0]) for row in resized(6)().take(3))
    assert model.train(resized(6), steps=3).get_variable_value("w") == before + start
    assert any("does not fit" in text for text in warnings_logged)


def test_an_automatic_interleave_restarts_on_a_machine_with_other_cores(tmp_path, monkeypatch):
    def interleaved():
        return numbers()().interleave(tf.data.Dataset.from_tensors)

    model = make(tmp_path, checkpoint_input=True)
    for cores in (64, 64, 3):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=cores: range(n), raising=False)
        model.train(interleaved, steps=2)
    assert model.get_variable_value("w") == (1 + 2) + (3 + 4) + (1 + 2)


def from_generator():
    signature = tf.TensorSpec([1], tf.float32)
    return tf.data.Dataset.from_generator(lambda: iter([[1.0]]), output_signature=signature)


@pytest.mark.parametrize("input_fn", [from_generator, lambda: tf.ones([1])])
def test_input_that_cannot_be_saved_is_refused_before_the_first_step(tmp_path, input_fn):
    with pytest.raises(ValueError, match="cannot be saved"):
        make(tmp_path, checkpoint_input=True).train(input_fn, [AtRun(1, crash)])
    assert models.saved_steps(tmp_path) == []


def test_the_hook_s_policy_on_state_outside_the_iterator(tmp_path):
    def noisy():
        return numbers()().map(lambda x: x + 0 * tf.random.uniform([]))

    model, hook = make(tmp_path), tf.data.experimental.CheckpointInputPipelineHook
    with pytest.raises(ValueError, match="cannot be saved"):
        model.train(noisy, [hook(model, "fail"), AtRun(1, crash)])
    for policy in ("ignore", None):
        model.train(noisy, [hook(model, policy)], steps=2)
    assert model.get_variable_value("w") == 10


@pytest.mark.parametrize("name", position_programs.suite.programs)
def test_the_hook_as_on_2_15(tmp_path, name):
    position_programs.suite.check(name, tmp_path)
