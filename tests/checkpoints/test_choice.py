"""Which checkpoint is used when some are damaged."""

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
