"""A model that differs from its checkpoint."""

import pytest
import tensorflow as tf

from tests import models
from tests.checkpoints import damage
from tests.models import make, ones, serving_input, summing

v1 = tf.compat.v1


def with_weights(**shapes):
    def model_fn(features, mode):
        for name, shape in shapes.items():
            models.weight(name, shape)
        return summing(features, mode)

    return model_fn


def test_one_error_lists_every_difference_and_there_is_no_fallback(tmp_path):
    new = with_weights(encoder_kernels=[2], bias=[4], extra=[])
    make(tmp_path, new).train(ones, steps=1)  # An older checkpoint that would fit.
    (tmp_path / "checkpoint").unlink()
    make(tmp_path, with_weights(encoder_kernel=[2], bias=[3])).train(ones, steps=2)
    before, model = damage.contents(tmp_path), make(tmp_path, new)
    for use in (
        lambda: model.train(ones, steps=1),
        lambda: model.evaluate(ones, steps=1),
        lambda: next(model.predict(ones)),
        lambda: model.export_saved_model(tmp_path / "export", serving_input),
    ):
        with pytest.raises((tf.errors.NotFoundError, ValueError)) as caught:
            use()
        message = str(caught.value)
        assert "bias is float32 (4,) in the model, but float32 (3,) in the checkpoint" in message
        assert "encoder_kernels was not found" in message
        assert "(the checkpoint has encoder_kernel)" in message
        assert "missing: extra" in message
    assert damage.contents(tmp_path) == before


@pytest.mark.parametrize("partitioner", [None, v1.fixed_size_partitioner(2)])
def test_a_reshaped_variable_alone_is_an_error(tmp_path, partitioner):
    def model(rows):
        def model_fn(features, mode):
            v1.get_variable("table", [rows, 2], partitioner=partitioner)
            return summing(features, mode)

        return make(tmp_path, model_fn)

    model(6).train(ones, steps=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"table is float32 \(4, 2\)"):
        model(4).train(ones, steps=1)


def test_state_of_a_new_feature_does_not_block_a_resume(trained):
    model = make(trained, checkpoint_input=True).train(ones, steps=1)
    assert model.get_variable_value("w") == 31
    assert make(trained).train(ones, steps=1).get_variable_value("w") == 32
