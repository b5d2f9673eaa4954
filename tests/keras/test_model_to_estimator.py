"""`model_to_estimator` trains a Keras 3 model as `fit` does, and refuses bad input for either."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.keras.data import (
    WEIGHTS,
    X,
    Y,
    batches,
    central,
    config,
    mirrored,
    saved,
    served,
    serving,
)

both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
convert = tf.keras.estimator.model_to_estimator
convert_v1 = tf.compat.v1.keras.estimator.model_to_estimator


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-5)


def sequential(library=keras, *middle, optimizer="adam", **metrics):
    layers = library.layers
    first = layers.Dense(4, "tanh", name="h", kernel_regularizer="l2")
    model = library.Sequential([library.Input([3]), first, *middle, layers.Dense(1, name="out")])
    model.compile(optimizer, "mse", **metrics or {"metrics": ["mae"]})
    return model


def fit(model, x, y, weights=None, size=4):
    model.run_eagerly = True
    model.fit(x, y, size, sample_weight=weights, shuffle=False, verbose=0)


def predicted(estimator, data, name="out"):
    return [row[name] for row in estimator.predict(data)]


@pytest.mark.parametrize("function", [convert, convert_v1])
def test_it_trains_resumes_evaluates_and_exports_as_the_model_does(function, tmp_path):
    middle = keras.layers.BatchNormalization(momentum=0.5), keras.layers.Dropout(0.25, seed=1)
    model = sequential(keras, *middle)
    estimator = function(model, config=config(tmp_path))
    close(predicted(estimator, batches()), model(X))
    estimator.train(batches(X[:8], Y[:8]))
    estimator = function(model, config=config(tmp_path)).train(batches(X[8:], Y[8:]))
    fit(model, X, Y)
    close(predicted(estimator, batches()), model(X))
    results = estimator.evaluate(batches())
    assert results.pop("global_step") == 4
    assert results == pytest.approx(model.evaluate(X, Y, 4, 0, return_dict=True), abs=1e-5)
    path = estimator.export_saved_model(tmp_path, serving("h_input"))
    close(served(path)["serving_default"]["out"], model(X[:2]))
    by_name = "global_step" in estimator.get_variable_names()
    assert by_name == hasattr(estimator, "export_savedmodel") == (function is convert_v1)


@pytest.mark.parametrize("function", [convert, convert_v1])
def test_checkpoints_hold_one_optimizer_and_need_no_seed_state(function, tmp_path):
    def with_dropout(rate):
        model = keras.Sequential([keras.Input([3]), keras.layers.Dropout(rate)], name="net")
        model.add(keras.layers.Dense(1, name="out"))
        model.compile("adam", "mse")
        return function(model, model_dir=tmp_path).train(batches(), steps=1)

    # Two weights, two moments of each, the learning rate and two counts of steps.
    assert len(saved(with_dropout(0.0))) == 9
    assert len(saved(with_dropout(0.5))) == 10


@both
def test_a_model_whose_layers_add_the_loss_needs_no_labels(library, tmp_path):
    layer = library.layers.Dense(1, use_bias=False, kernel_regularizer=library.regularizers.L2(1))
    model = library.Sequential([library.Input([3]), layer])
    model.compile(library.optimizers.SGD(0.25))
    estimator = convert(model, model_dir=tmp_path).train(lambda: tf.constant(X), steps=1)
    results = estimator.evaluate(lambda: tf.constant(X), steps=1)
    close(results["loss"], np.sum(np.square(layer.kernel / 2)))


def test_an_object_checkpoint_restores_into_the_model(tmp_path):
    model = sequential()
    estimator = convert(model, model_dir=tmp_path).train(batches())
    tf.train.Checkpoint(model).restore(estimator.latest_checkpoint()).expect_partial()
    close(model(X), predicted(estimator, batches()))


@pytest.mark.parametrize(("form", "strategy"), [("checkpoint", mirrored), ("saver", central)])
def test_two_replicas_equal_one_at_twice_the_batch(form, strategy, tmp_path):
    model = sequential()
    convert(model, config=config(tmp_path), checkpoint_format=form).train(batches(X[:8], Y[:8], 8))
    two = convert(model, config=config(tmp_path, strategy), checkpoint_format=form)
    results = two.train(batches(X[8:], Y[8:])).evaluate(batches())
    fit(model, X, Y, size=8)
    assert results.pop("global_step") == 2
    assert results == pytest.approx(model.evaluate(X, Y, 4, 0, return_dict=True), abs=1e-5)


def test_several_inputs_and_outputs_with_weights_and_names(tmp_path):
    a, b = keras.Input([3], name="a"), keras.Input([3], name="b")
    shared = keras.layers.Dense(2, "tanh")
    hidden = keras.layers.Lambda(lambda pair: pair[0] - tf.square(pair[1]))([shared(a), shared(b)])
    model = keras.Model([a, b], [keras.layers.Dense(1, name=name)(hidden) for name in "qp"])
    model.compile("sgd", ["mse", "mae"], loss_weights=[1, 2], weighted_metrics=[["mae"], ["mse"]])
    estimator = convert(
        model,
        model_dir=tmp_path,
        metric_names_map={"q_mae": "first", "p_mse": "second"},
        export_outputs={"p": tf.estimator.export.PredictOutput},
    )
    features = {"features": {"a": X, "b": -X}, "sample_weights": {"q": WEIGHTS}}
    data = batches(features, {"q": Y, "p": 1 - Y})
    results = estimator.train(data).evaluate(data)
    arrays = [X, -X], [Y, 1 - Y], [WEIGHTS, np.ones(16)]
    fit(model, *arrays)
    expected = model.evaluate(*arrays[:2], 4, 0, arrays[2], return_dict=True)
    close(
        [results[key] for key in ("loss", "first", "second")],
        [expected[key] for key in ("loss", "q_mae", "p_mse")],
    )
    signatures = served(estimator.export_saved_model(tmp_path, serving("a", "b")))
    close(signatures["p"]["output"], model([X[:2], X[:2]])[1])


def test_keras_2_weighs_the_metrics_and_the_outputs_that_have_weights(tmp_path):
    x = tf_keras.Input([3])
    sums = [tf_keras.layers.Dense(1, kernel_initializer="ones", name=name)(x) for name in "pq"]
    model = tf_keras.Model(x, sums)
    model.compile("sgd", "mse", weighted_metrics=["mse"])
    data = batches({"features": X, "sample_weights": {"p": WEIGHTS}}, (Y, Y))
    results = convert(model, model_dir=tmp_path).evaluate(data)
    errors = (X.sum(axis=1) - Y[:, 0]) ** 2
    close(results["p_mse"], np.average(errors, weights=WEIGHTS))
    close(results["loss"], np.mean(errors * WEIGHTS) + errors.mean())


class Own(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.first, self.last = keras.layers.Dense(2), keras.layers.Dense(1)

    def call(self, features):
        return {"y": self.last(self.first(features["x"]))}


@pytest.mark.parametrize("function", [convert, convert_v1])
def test_a_subclass_keeps_its_weights_and_frozen_layers(function, tmp_path):
    model = Own()
    model({"x": X})
    model.first.trainable = False
    model.compile("sgd", {"y": "mse"})
    estimator = function(model, model_dir=tmp_path).train(batches({"x": X}, {"y": Y}))
    fit(model, {"x": X}, {"y": Y})
    close(predicted(estimator, batches({"x": X}), "y"), model({"x": X})["y"])


@both
def test_weights_that_are_excluded_from_decay_stay_so(library, tmp_path):
    layers = [library.layers.Dense(1, bias_initializer="ones", name=name) for name in ("h", "out")]
    model = library.Sequential([library.Input([3]), *layers])
    optimizer = library.optimizers.SGD(0.05, weight_decay=2.0)
    optimizer.exclude_from_weight_decay([layers[0].kernel], ["bias"])
    model.compile(optimizer, "mse")
    estimator = convert(model, model_dir=tmp_path).train(batches())
    fit(model, X, Y)
    close(predicted(estimator, batches()), model(X))


def test_what_was_set_on_a_weight_itself_is_copied(tmp_path):
    model = sequential(optimizer="sgd")
    first, last = model.layers
    first.kernel.trainable = False
    last.kernel.regularizer = keras.regularizers.L1(1.0)
    last.bias.constraint = keras.constraints.UnitNorm()
    estimator = convert(model, model_dir=tmp_path).train(batches())
    fit(model, X, Y)
    close(predicted(estimator, batches()), model(X))


def test_an_unbuilt_model_starts_from_the_seed(tmp_path):
    model = keras.Sequential([keras.layers.Dense(2), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    first, again = (convert(model, config=config(tmp_path / n)).train(batches()) for n in "ab")
    np.testing.assert_equal(saved(first), saved(again))


@pytest.mark.parametrize(
    ("library", "name"), [(keras, "m.keras"), (tf_keras, "m.h5")], ids=["keras3", "keras2"]
)
def test_a_saved_model_with_custom_objects(library, name, tmp_path):

    class Doubled(library.layers.Layer):
        def call(self, x):
            return 2 * x

    model = sequential(library, Doubled())
    model.save(tmp_path / name)
    estimator = convert(None, tmp_path / name, {"Doubled": Doubled}, tmp_path / "run")
    close(predicted(estimator, batches()), model(X))


def test_bad_arguments_are_refused(tmp_path):
    model = sequential()
    for error, text, arguments in [
        (ValueError, "exactly one", {}),
        (ValueError, "exactly one", {"keras_model": model, "keras_model_path": "m.keras"}),
        (ValueError, "checkpoint_format", {"keras_model": model, "checkpoint_format": "h5"}),
        (ValueError, "compile", {"keras_model": keras.Sequential([keras.layers.Dense(1)])}),
        (TypeError, "must be a Keras model", {"keras_model": "m.keras"}),
        (OSError, "There is none", {"keras_model_path": tmp_path / "m.keras"}),
    ]:
        with pytest.raises(error, match=text):
            convert(model_dir=tmp_path, **arguments)
    with tf.Graph().as_default(), pytest.raises(ValueError, match="--legacy"):
        convert(model, model_dir=tmp_path)


@both
def test_names_that_the_model_lacks_are_reported(library, tmp_path):
    model = sequential(library)
    weighted = {"features": X, "sample_weights": {"other": WEIGHTS}}
    for error, text, data, arguments in [
        (KeyError, "features lack", batches({"other": X}), {}),
        (KeyError, r"labels lack \['out'\]", batches(X, {"other": Y}), {}),
        (KeyError, "sample_weights", batches(weighted), {}),
        (KeyError, "export_outputs", batches(), {"export_outputs": {"other": None}}),
        (ValueError, "metric_names_map", batches(), {"metric_names_map": {"other": "x"}}),
    ]:
        with pytest.raises(error, match=text):
            convert(model, model_dir=tmp_path, **arguments).evaluate(data)


def test_a_vocabulary_is_copied_or_else_asked_for(tmp_path):
    def model_of(lookup):
        words = keras.Input([1], dtype="string", name="word")
        model = keras.Model(words, keras.layers.Dense(1, name="out")(lookup(words)))
        model.compile("sgd", "mse")
        return model

    words = np.array([["a"], ["b"], ["c"]])
    adapted = keras.layers.StringLookup(output_mode="one_hot")
    adapted.adapt(words[:2])
    with pytest.raises(ValueError, match="get_vocabulary"):
        convert(model_of(adapted), model_dir=tmp_path)
    model = model_of(type(adapted)(vocabulary=adapted.get_vocabulary(), output_mode="one_hot"))
    estimator = convert(model, model_dir=tmp_path)
    close(predicted(estimator, batches(words, words)), model(tf.constant(words)))


@both
def test_adapted_normalization_is_carried_over(library, tmp_path):
    normalization = library.layers.Normalization()
    normalization.adapt(X)
    model = library.Sequential(
        [library.Input([3]), normalization, library.layers.Dense(1, name="out")]
    )
    model.compile("sgd", "mse")
    estimator = convert(model, model_dir=tmp_path).train(batches())
    fit(model, X, Y)
    close(predicted(estimator, batches()), model(X))


@pytest.mark.parametrize(
    ("function", "strategy", "scaled"), [(convert, None, True), (convert_v1, mirrored, False)]
)
def test_averaged_weights_are_used_as_after_fit(
    function, strategy, scaled, tmp_path, warnings_logged
):
    optimizer = keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.8)
    optimizer = keras.optimizers.LossScaleOptimizer(optimizer) if scaled else optimizer
    model = sequential(keras, keras.layers.Dense(4, trainable=False), optimizer=optimizer)
    estimator = function(model, config=config(tmp_path, strategy))
    estimator.train(batches(X[:8], Y[:8])).train(batches(X[8:], Y[8:]))
    close(
        next(estimator.predict(batches(), checkpoint_path=tmp_path / "model.ckpt-0"))["out"],
        model(X)[0],
    )
    fit(model, X, Y, size=8 if strategy else 4)
    close(estimator.evaluate(batches())["mae"], model.evaluate(X, Y, verbose=0)[1])
    path = estimator.export_saved_model(tmp_path, serving("h_input"))
    close(served(path)["serving_default"]["out"], model(X[:2]))
    assert not any("use_ema" in text for text in warnings_logged)
