"""Which weights a converted model starts from, given what is in `model_dir/keras`."""

import json
import os
import shutil
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
convert = tf.keras.estimator.model_to_estimator


def times(factor, library=keras, units=1, name=None):
    """A model that multiplies by `factor`. Without `name`, each one's layer has another name."""
    layer = library.layers.Dense(units, use_bias=False, name=name)
    model = library.Sequential([library.Input([1]), layer], name="net")
    model.set_weights([np.full([1, units], factor, "float32")])
    model.compile("sgd", "mse")
    return model


def factor_of(estimator):
    (row,) = estimator.predict(lambda: tf.data.Dataset.from_tensors([[1.0]]))
    return next(iter(row.values()))[0]


@both
@pytest.mark.parametrize("form", ["checkpoint", "saver"])
def test_two_conversions_in_one_folder_each_keep_their_weights(library, form, tmp_path):
    first = convert(times(2, library), model_dir=tmp_path, checkpoint_format=form)
    second = convert(times(3, library), model_dir=tmp_path, checkpoint_format=form)
    assert (factor_of(first), factor_of(second)) == (2, 3)


@pytest.mark.parametrize(
    ("library", "save"),
    [
        (tf_keras, lambda model, prefix: model.save_weights(prefix)),
        (tf_keras, lambda model, prefix: tf.train.Checkpoint(model=model).save(prefix)),
        (keras, lambda model, prefix: tf.train.Checkpoint(model).save(prefix)),
    ],
)
def test_it_starts_from_a_checkpoint_that_the_user_saved(library, save, tmp_path, warnings_logged):
    save(times(7, library), str(tmp_path / "keras" / "mine"))
    before = sorted(os.listdir(tmp_path / "keras"))
    assert factor_of(convert(times(1, library), model_dir=tmp_path)) == 7
    assert sorted(os.listdir(tmp_path / "keras")) == before
    assert any("not from the Keras model's present weights" in text for text in warnings_logged)
    with pytest.raises(ValueError, match=r"mine.*does not have the trainable weights.*\(1, 2\)"):
        convert(times(1, library, units=2), model_dir=tmp_path)


@pytest.fixture
def copied(tmp_path):
    """A model folder into which the `keras` folder of another conversion has been copied."""
    convert(times(7, name="d"), model_dir=tmp_path / "other", checkpoint_format="saver")
    shutil.copytree(tmp_path / "other" / "keras", tmp_path / "run" / "keras")
    return tmp_path / "run"


def test_another_conversions_checkpoint_is_used_if_it_fits(copied, warnings_logged):
    assert factor_of(convert(times(1, name="d"), model_dir=copied)) == 7
    assert factor_of(convert(times(1, name="d", units=2), model_dir=copied)) == 1
    assert any("Starting from the model's own weights" in text for text in warnings_logged)


@pytest.mark.parametrize(
    "absent", ["checkpoint", "keras_model.ckpt.index", "keras_model.ckpt.data-00000-of-00001"]
)
def test_half_of_a_folder_is_not_taken_for_the_whole(copied, absent):
    (copied / "keras" / absent).unlink()
    assert factor_of(convert(times(1, name="d"), model_dir=copied)) == 1


def test_half_of_a_users_checkpoint_is_an_error(tmp_path):
    tf.train.Checkpoint(times(7)).save(tmp_path / "keras" / "mine")
    (tmp_path / "keras" / "mine-1.index").unlink()
    with pytest.raises(tf.errors.DataLossError, match="mine-1"):
        convert(times(1), model_dir=tmp_path)


def test_no_folder_is_renamed_and_no_checkpoint_is_named_until_it_is_whole(tmp_path):
    rename, folder, moved = tf.io.gfile.rename, tmp_path / "keras", []

    def watched(source, target, overwrite=False):
        assert os.path.isfile(source) and not (folder / "checkpoint").exists()
        moved.append(os.path.basename(target))
        rename(source, target, overwrite)

    with mock.patch.object(tf.io.gfile, "rename", watched):
        convert(times(2), model_dir=tmp_path)
    assert moved[-2:] == ["keras_model.ckpt.index", "checkpoint"]
    assert sorted(moved) == sorted(os.listdir(folder))


def test_the_tasks_of_a_cluster_start_from_the_first_that_saved(tmp_path, monkeypatch):
    cluster = {"chief": ["localhost:1"], "worker": ["localhost:2"]}
    estimators = []
    for factor, task in (2, "worker"), (3, "chief"):
        monkeypatch.setenv(
            "TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": task, "index": 0}})
        )
        estimators.append(convert(times(factor, name="d"), model_dir=tmp_path))
    for estimator in estimators:
        start = estimator._warm_start_settings.ckpt_to_initialize_from
        (key,) = (key for key, shape in tf.train.list_variables(start) if shape == [1, 1])
        assert tf.train.load_variable(start, key) == 2
