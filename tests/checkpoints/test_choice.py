"""Which checkpoint is used when some are damaged."""

import os
from pathlib import Path

import mock
import pytest
import tensorflow as tf

from tests import models
from tests.checkpoints import damage
from tests.models import make, ones, serving_input


def exported_weight(model, **arguments):
    path = model.export_saved_model(f"{model.model_dir}/export", serving_input, **arguments)
    return tf.train.load_variable(f"{path.decode()}/variables/variables", "w")


# Each returns the weight that it started from.
USES = {
    "evaluate": lambda model, **given: -model.evaluate(ones, steps=1, **given)["loss"],
    "predict": lambda model, **given: next(model.predict(ones, **given))["y"][0],
    "export": exported_weight,
}


@pytest.mark.parametrize("kind", damage.KINDS)
def test_every_use_falls_back_with_a_warning_and_deletes_nothing(trained, kind, warnings_logged):
    damage.KINDS[kind](trained / "model.ckpt-30")
    before = damage.contents(trained)
    model = make(trained)
    for use in USES.values():
        warnings_logged.clear()
        assert use(model) == 20
        assert sum("model.ckpt-30 is damaged" in text for text in warnings_logged) == 1
    assert model.train(ones, steps=2).get_variable_value("w") == 22
    assert damage.contents(trained).items() >= before.items()


@pytest.mark.parametrize("kind", ["flipped weight", "short data"])
def test_a_damaged_checkpoint_at_max_steps_is_trained_again(trained, kind):
    damage.KINDS[kind](trained / "model.ckpt-30")
    model = make(trained).train(ones, max_steps=30)
    assert model.latest_checkpoint() == str(trained / "model.ckpt-30")
    assert tf.train.load_variable(str(trained), "w") == 30


def test_several_damaged_checkpoints_are_passed_over(trained):
    damage.KINDS["flipped weight"](trained / "model.ckpt-30")
    damage.KINDS["no index"](trained / "model.ckpt-20")
    assert USES["evaluate"](make(trained)) == make(trained).get_variable_value("w") == 10


@pytest.mark.parametrize("content", [b"", b"\0\xff\0", b'model_checkpoint_path: "model.c'])
def test_an_unreadable_checkpoint_file(trained, content, warnings_logged):
    (trained / "checkpoint").write_bytes(content)
    assert USES["evaluate"](make(trained)) == 30
    assert any(str(trained / "checkpoint") in text for text in warnings_logged)
    assert make(trained).train(ones, steps=1).get_variable_value("w") == 31
    assert models.saved_steps(trained) == [0, 10, 20, 30, 31]


def test_no_sound_checkpoint_is_an_error(trained):
    for step, kind in zip((0, 10, 20, 30), damage.KINDS.values(), strict=False):
        kind(trained / f"model.ckpt-{step}")
    before = damage.contents(trained)
    trainings = [lambda m: m.train(ones, steps=1), lambda m: m.train(ones, max_steps=5)]
    for use in (*USES.values(), *trainings):
        with pytest.raises(tf.errors.DataLossError, match="no sound checkpoint"):
            use(make(trained))
    assert damage.contents(trained) == before


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_named_checkpoint_is_never_swapped(trained, use):
    assert use(make(trained), checkpoint_path=trained / "model.ckpt-10") == 10
    damage.KINDS["flipped weight"](trained / "model.ckpt-20")
    with pytest.raises(tf.errors.DataLossError, match=r"model\.ckpt-20 is damaged"):
        use(make(trained), checkpoint_path=trained / "model.ckpt-20")
    for absent in (trained / "model.ckpt-15", trained):
        with pytest.raises(ValueError, match="Expected a prefix"):
            use(make(trained), checkpoint_path=absent)


def test_an_edited_checkpoint_file_rolls_back(trained, warnings_logged):
    state = trained / "checkpoint"
    state.write_text(state.read_text().replace("model.ckpt-30", "model.ckpt-10", 1))
    assert make(trained).train(ones, steps=1).get_variable_value("w") == 11
    assert not [text for text in warnings_logged if "checkpoint" in text and "From" not in text]


def test_a_fallback_never_undoes_a_rollback(trained):
    (trained / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-20"')
    damage.KINDS["short data"](trained / "model.ckpt-20")
    assert USES["evaluate"](make(trained)) == 10


def test_no_checkpoint_file_starts_afresh_with_a_warning(trained, warnings_logged):
    (trained / "checkpoint").unlink()
    assert make(trained).train(ones, steps=1).get_variable_value("w") == 1
    assert any("no `checkpoint` file" in t and "model.ckpt-30" in t for t in warnings_logged)


@pytest.mark.parametrize("use", ["evaluate", "predict"])
def test_no_checkpoint_warns_and_names_the_folder(tmp_path, use, warnings_logged):
    assert USES[use](make(tmp_path)) == 0
    assert any(f"no checkpoint in {tmp_path}" in text for text in warnings_logged)


def test_nor_does_it_return_to_the_run_that_was_rolled_back(trained):
    state = trained / "checkpoint"
    state.write_text(state.read_text().replace("model.ckpt-30", "model.ckpt-10", 1))
    make(trained).train(ones, max_steps=35)
    damage.KINDS["short data"](trained / "model.ckpt-35")
    assert USES["evaluate"](make(trained)) == 10


def test_a_flip_of_any_byte_of_the_index_is_harmless_or_passed_over(trained):
    index, model = damage.index(trained / "model.ckpt-30"), make(trained)
    for position in range(index.stat().st_size):
        damage.flip(index, position)
        assert model.get_variable_value("w") in (20, 30)
        damage.flip(index, position)


def test_damage_in_a_late_block_of_a_large_index(tmp_path):
    names = [f"{number}/{'x' * 1000}" for number in range(1000)]
    for step in (1, 2):
        prefix = f"{tmp_path}/model.ckpt-{step}"
        tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=names, shape_and_slices=[""] * 1000, tensors=[0.0] * 1000
        )
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-2"')
    assert make(tmp_path).latest_checkpoint() == prefix
    damage.flip(damage.index(prefix), 900_000)
    assert make(tmp_path).latest_checkpoint() == f"{tmp_path}/model.ckpt-1"


def partitioned(features, mode):
    """Adagrad saves the slot of each part as a lone slice."""
    v1 = tf.compat.v1
    table = v1.get_variable("table", [1000, 1000], partitioner=v1.fixed_size_partitioner(2))
    loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [0, 1]))
    train_op = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


@pytest.mark.parametrize("position", [100, 3_000_000, 5_000_000, -1])
def test_damage_in_each_slice(tmp_path, position):
    model = make(tmp_path, partitioned).train(ones, steps=1)
    damage.flip(damage.data(tmp_path / "model.ckpt-1"), position)
    assert model.evaluate(ones, steps=1)["global_step"] == 0


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="counts bytes as Linux reports")
def test_a_sound_checkpoint_is_read_once(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    model = make(tmp_path, partitioned).train(ones, steps=1)
    model.evaluate(ones, steps=1)
    for use in (lambda: model.evaluate(ones, steps=1), lambda: model.train(ones, max_steps=2)):
        before = bytes_read()
        use()
        assert 1 <= (bytes_read() - before) / 8e6 < 1.9


def test_an_outage_is_not_taken_for_damage(trained):
    outage = tf.errors.UnavailableError(None, None, "The store is busy.")
    train = tf.compat.v1.train
    flaky = mock.Mock(wraps=train.NewCheckpointReader, side_effect=[outage, *[mock.DEFAULT] * 99])
    with mock.patch.object(train, "NewCheckpointReader", flaky):
        assert make(trained).train(ones, steps=1).get_variable_value("w") == 31


def test_a_rerun_at_max_steps_reads_no_weights(trained):
    model = make(trained, lambda features: pytest.fail("built"))
    with (
        mock.patch.object(tf.compat.v1.train, "NewCheckpointReader") as reader,
        mock.patch.object(tf.raw_ops, "RestoreV2") as read_op,
    ):
        model.train(ones, max_steps=30)
    assert not (reader.called or read_op.called)


def test_the_step_in_the_name_of_a_checkpoint_is_not_believed(trained):
    for path in trained.glob("model.ckpt-10.*"):
        path.rename(trained / path.name.replace("10", "1000", 1))
    (trained / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-1000"')
    assert make(trained).train(ones, max_steps=12).get_variable_value("w") == 12
