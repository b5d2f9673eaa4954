"""What the ready-made models do where 2.15 is no guide: it failed, or had no Keras 3."""

import inspect
import runpy
import tempfile
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.canned import models_programs, table
from tests.canned.models_programs import SDCA, V1, V2, both, central, create, dnn, linear, mirrored
from tests.canned.table import FEATURES, LABELS, keras2, legacy, rows, variables

v1, fc = tf.compat.v1, tf.feature_column


def weights(model):
    return {k: v for k, v in variables(model).items() if k.startswith(("dnn", "linear", "global"))}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def by_name(tmp_path_factory):
    """The weights after three steps on eight rows, at the rates 0.005 and 0.001."""
    options = both(linear_optimizer="SGD", dnn_optimizer="Adagrad")
    model = create(V2.DNNLinearCombinedRegressor, options, tmp_path_factory.mktemp("by_name"))
    return weights(model.train(eights, steps=3))


def eights(batch=8):
    return rows("number")().take(2).unbatch().batch(batch).repeat()


@pytest.mark.parametrize(
    "optimizers",
    [
        pytest.param(lambda: tf.keras.optimizers, id="keras_3"),
        pytest.param(lambda: keras2().optimizers, id="keras_2"),
        pytest.param(legacy, id="keras_2_legacy"),
    ],
)
def test_an_instance_or_a_function_trains_as_the_name_does(optimizers, by_name, tmp_path):
    module = optimizers()
    options = both(
        linear_optimizer=lambda: module.SGD(0.005), dnn_optimizer=module.Adagrad(0.001, 0.1)
    )
    model = create(V2.DNNLinearCombinedRegressor, options, tmp_path)
    assert_same(weights(model.train(eights, steps=2).train(eights, steps=1)), by_name)


@pytest.mark.parametrize("strategy", [mirrored, central])
def test_two_replicas_continue_from_one_device(strategy, by_name, tmp_path):
    options = both(linear_optimizer="SGD", dnn_optimizer="Adagrad")
    alone = create(V2.DNNLinearCombinedRegressor, options, tmp_path).train(eights, steps=1)
    names = alone.get_variable_names()
    model = create(V2.DNNLinearCombinedRegressor, options, tmp_path, train_distribute=strategy())
    assert_same(weights(model.train(lambda: eights(batch=4), steps=2)), by_name)
    assert model.get_variable_names() == names


def test_keras_3_optimizer_follows_its_schedule_on_two_replicas(tmp_path):
    rates = tf.keras.optimizers.schedules.ExponentialDecay(0.25, 1, 0.5)
    options = {"optimizer": tf.keras.optimizers.SGD(rates)}
    model = create(V2.BaselineRegressor, options, tmp_path, train_distribute=mirrored())
    model.train(eights, steps=1).train(eights, steps=1)
    assert model.get_variable_value("global_step") == 2
    # The steps close a half and then a quarter of the gap to the mean.
    expected = (1 - 0.5 * 0.75) * LABELS["number"][:8].mean()
    np.testing.assert_allclose(model.get_variable_value("baseline/bias"), [expected], rtol=1e-5)


def test_accuracy_baseline_counts_every_replica(tmp_path):
    model = create(V2.BaselineClassifier, {}, tmp_path, eval_distribute=mirrored())
    share = LABELS["binary"].mean()
    # The fifth batch has no partner.
    metrics = model.evaluate(lambda: rows("binary", 2, 1)().take(4).concatenate(last_four()))
    assert metrics["accuracy_baseline"] == pytest.approx(max(share, 1 - share))


def last_four():
    return rows("binary", 4, 1)().skip(2)


def test_sdca_finds_the_ridge_solution(tmp_path):
    optimizer = SDCA("id", num_table_shards=2, symmetric_l2_regularization=4.0)
    model = V2.LinearRegressor([fc.numeric_column("size", [2])], tmp_path, optimizer=optimizer)
    found = variables(model.train(rows("number", table.ROWS), steps=50))
    inputs = np.c_[FEATURES["size"], np.ones(table.ROWS)]
    expected = np.linalg.solve(inputs.T @ inputs + 4 * np.eye(3), inputs.T @ LABELS["number"])
    slopes, bias = (found[f"linear/linear_model/{key}"] for key in ("size/weights", "bias_weights"))
    np.testing.assert_allclose([*slopes[:, 0], *bias], expected, atol=1e-3)


def test_sdca_refuses_replicas(tmp_path):
    options = linear(optimizer=SDCA("id"))
    model = create(V2.LinearClassifier, options, tmp_path, train_distribute=mirrored())
    with pytest.raises(RuntimeError, match="Remove train_distribute"):
        model.train(rows("binary"), steps=1)


def test_an_untrained_shared_embedding_is_reported(tmp_path, warnings_logged):
    model = create(V2.DNNClassifier, dnn(feature_columns=table.shared(2)), tmp_path)
    next(model.predict(rows("binary")))
    assert any("do not train the shared embedding" in line for line in warnings_logged)


def test_columns_may_come_from_a_generator(tmp_path):
    model = V1.LinearClassifier((column for column in table.few()), tmp_path)
    assert model.train(rows("binary"), steps=1).evaluate(rows("binary"), 1)["global_step"] == 1


class OwnSchedule(tf.keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (V2.DNNClassifier, dnn(feature_columns=table.wide()[:1]), r"\['words'\] are not dense"),
        (V2.DNNClassifier, dnn(feature_columns=table.few() * 2), "'size', 'words_embedding'"),
        (V2.DNNClassifier, dnn(optimizer="adam"), "'adam'. Choose from .*'Adam'"),
        (V2.DNNClassifier, dnn(optimizer=v1.train.AdamOptimizer), "tf.compat.v1.estimator"),
        (V1.DNNClassifier, dnn(optimizer=tf.keras.optimizers.Adam), "tf.compat.v1.train.Optim"),
        (V2.DNNClassifier, dnn(optimizer=tf.keras.optimizers.SGD(OwnSchedule())), "lambda: SGD"),
        (V2.DNNLinearCombinedClassifier, both(dnn_hidden_units=None), "dnn_hidden_units"),
    ],
)
def test_errors_name_the_fault(kind, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        create(kind, options, tmp_path).train(rows("binary"), steps=1)


# For each refusal whose type is compared with 2.15's, the argument that its message must name.
ARGUMENT_AT_FAULT = {
    "feature_columns": """no_columns v1_no_columns not_columns columns_in_a_dict repeated_columns
        sparse_column_in_dnn v1_column_in_v2""",
    "features": "feature_missing features_not_a_dict",
    "n_classes": "one_class sdca_classes",
    "linear_feature_columns": "no_part",
    "dnn_hidden_units": "no_hidden_units",
    "optimizer": "optimizer_name optimizer_of_v1 optimizer_of_v2",
    "dnn_optimizer": "synced",
    "dropout": "dropout",
    "label_dimension": "sdca_labels",
    "sparse_combiner": "sdca_mean",
    "symmetric_l2_regularization": "sdca_l2",
    "example_id_column": "sdca_id",
    "label_key": "label_is_a_feature",
    "weight_column": "weight_is_the_label weight_not_numeric",
    "logit_fn": "logit_fn_result",
    "units": "units",
}


@pytest.mark.parametrize("case", models_programs.suite.expected("bad_arguments"))
def test_a_bad_argument_is_named(case, tmp_path):
    [argument] = [name for name, cases in ARGUMENT_AT_FAULT.items() if case in cases.split()]
    with pytest.raises(Exception, match=rf"\b{argument}\b"):
        models_programs.bad_attempts(tmp_path)[case]()


def test_replicas_share_the_optimizer_instance(tmp_path):
    optimizer = legacy().SGD(0.25)
    options = {"optimizer": optimizer}
    model = create(V2.BaselineRegressor, options, tmp_path, train_distribute=mirrored())
    model.train(eights, steps=1).train(eights, steps=1)
    assert model.get_variable_value(optimizer.iterations.name) == 2
    # Each step closes half of the gap to the mean.
    expected = 0.75 * LABELS["number"][:8].mean()
    np.testing.assert_allclose(model.get_variable_value("baseline/bias"), [expected], rtol=1e-5)


def test_the_rate_of_an_optimizer_instance_can_be_changed_for_the_next_model(tmp_path):
    optimizer = legacy().SGD(0.25)
    V2.BaselineRegressor(tmp_path / "first", optimizer=optimizer).train(eights, steps=1)
    optimizer.learning_rate = 0.125
    model = V2.BaselineRegressor(tmp_path / "second", optimizer=optimizer).train(eights, steps=1)
    expected = 2 * 0.125 * LABELS["number"][:8].mean()
    np.testing.assert_allclose(model.get_variable_value("baseline/bias"), [expected], rtol=1e-5)


def test_an_optimizer_that_cannot_be_copied_trains_once(tmp_path):
    optimizer = legacy().SGD()
    optimizer.lock = threading.Lock()
    model = V2.BaselineRegressor(tmp_path, optimizer=optimizer).train(eights, steps=1)
    with pytest.raises(RuntimeError, match="lambda: SGD"):
        model.train(eights, steps=1)


@pytest.mark.parametrize("api", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    "name", ["BaselineRegressor", "LinearEstimator", "DNNClassifier", "DNNLinearCombinedRegressor"]
)
def test_the_example_in_a_docstring_runs(api, name, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    example = inspect.getdoc(getattr(api, name)).partition("Example:")[2]
    exec(textwrap.dedent(example), {"tf": tf})
    assert np.isfinite(float(capsys.readouterr().out.splitlines()[0]))


def test_wide_and_deep_example_beats_the_mean(tmp_path, capsys):
    example = Path(__file__).parents[2] / "examples" / "wide_and_deep.py"
    runpy.run_path(str(example))["main"](str(tmp_path))
    of_mean, of_model, path = (line.split()[-1] for line in capsys.readouterr().out.splitlines())
    assert float(of_model) < 0.85 * float(of_mean)
    assert tf.saved_model.contains_saved_model(path)
