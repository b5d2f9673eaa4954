"""Heads with Keras 3, heads of one's own, and what their errors say."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_estimator.python.estimator.canned import head as v1_heads

from tests.heads.heads_programs import BAD_ARGUMENTS, BAD_BATCHES, bad_batch, suite

v1, E = tf.compat.v1, tf.estimator


def input_fn():
    return {"x": tf.constant([[1.0], [3.0]])}, tf.constant([[2.0], [6.0]])


def test_trains_the_variables_of_a_keras_3_layer(tmp_path):
    def model_fn(features, labels, mode):
        layer = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="line")
        logits = layer(features["x"])
        optimizer = tf.keras.optimizers.SGD(0.05)
        optimizer.iterations = v1.train.get_global_step()
        return E.RegressionHead().create_estimator_spec(
            features, mode, logits, labels, optimizer, layer.trainable_variables
        )

    model = E.Estimator(model_fn, tmp_path).train(input_fn, steps=2)
    # Each step closes half of the gap to a slope of 2.
    np.testing.assert_allclose(model.get_variable_value("line/kernel"), [[1.5]])
    assert model.evaluate(input_fn, steps=1)["average_loss"] == pytest.approx(0.25 * 5)


def test_a_subclass_adds_a_keras_metric(tmp_path):
    class WithAbsoluteError(E.RegressionHead):
        def metrics(self, regularization_losses=None):
            return super().metrics() | {"error": tf.keras.metrics.MeanAbsoluteError()}

        def update_metrics(self, eval_metrics, features, logits, labels, **more):
            eval_metrics["error"].update_state(labels, logits)
            return super().update_metrics(eval_metrics, features, logits, labels, **more)

    metrics = E.BaselineEstimator(WithAbsoluteError(), tmp_path).evaluate(input_fn, steps=2)
    assert (metrics["error"], metrics["average_loss"]) == (4, 20)


class AbsoluteHead(v1_heads._Head):
    name, logits_dimension = None, 1

    def create_loss(self, features, mode, logits, labels):
        losses = abs(labels - logits)
        return v1_heads.LossSpec(tf.reduce_sum(losses), losses, 1.0, labels)

    def create_estimator_spec(self, features, mode, logits, labels=None, optimizer=None):
        loss = self.create_loss(features, mode, logits, labels).training_loss
        step = optimizer.minimize(loss, v1.train.get_global_step())
        return E.EstimatorSpec(mode, logits, loss, step)


def test_a_v1_model_takes_a_head_of_ones_own(tmp_path):
    optimizer = v1.train.GradientDescentOptimizer(0.25)
    model = v1.estimator.BaselineEstimator(AbsoluteHead(), tmp_path, optimizer)
    assert model.train(input_fn, steps=2).evaluate(input_fn, steps=1)["loss"] == 1 + 5


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("logits_width", r"\[batch, \.\.\., 3\].*\(2, 1\)"),
        ("no_labels", r"must return \(features, labels\)"),
        ("one_hot_labels", "not one-hot"),
        ("string_ids", "label_vocabulary"),
        ("id_too_high", r"\[0, 2\].* from\W+0\W+to\W+3"),
        ("unknown_name", "outside label_vocabulary"),
        ("not_multi_hot", "multi-hot"),
        ("reduced_loss_fn", "unreduced losses"),
        ("weights_too_few", r"weights \W+w\W+ to have shape"),
    ],
)
@pytest.mark.parametrize("style", ["eager", "known_shapes"])
def test_errors_say_what_was_expected(style, case, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        bad_batch(style, *BAD_BATCHES[case])


# For each refusal whose type is compared with 2.15's, the argument that its message must name.
ARGUMENT_AT_FAULT = {
    "Head": "abstract",
    "thresholds": "threshold",
    "label_vocabulary": "vocabulary_type vocabulary_size ids_with_vocabulary",
    "loss_reduction": """reduction_none reduction_of_v1 v1_reduction_none v1_reduction_of_v2
        mixed_reductions""",
    "n_classes": "no_classes one_class two_classes v1_two_classes one_label",
    "label_dimension": "no_dimension",
    "loss_fn": "loss_fn_lacks_logits loss_fn_takes_more reduced_loss_fn",
    "classes_for_class_based_metrics": "watched_id watched_name",
    "heads": "no_heads nameless_head",
    "head_weights": "head_weights",
    "keys": "prediction_key",
    "weight_column": "weight_column_type weights_missing weights_strings",
    "weights": "weights_too_few weights_per_class",
    "train_op_fn": "no_way_to_train two_ways_to_train v1_no_way_to_train",
    "trainable_variables": "no_variables",
    "optimizer": "v1_optimizer",
    "logits": "logits_lack_a_head logits_too_narrow logits_width logits_rank",
    "labels": """labels_not_by_head labels_lack_a_head no_labels one_hot_labels too_few_labels
        float_ids string_ids id_too_high id_negative unknown_name binary_too_high
        binary_unknown_name binary_third_name not_multi_hot logistic_too_high""",
}


def refused(program):
    """The cases of a recorded program for which 2.15 raised an error."""
    return [case for case, result in suite.expected(program).items() if result != "accepted"]


def assert_names_the_argument(case, attempt):
    [argument] = [name for name, cases in ARGUMENT_AT_FAULT.items() if case in cases.split()]
    with pytest.raises(Exception, match=rf"\b{argument}\b"):
        attempt()


@pytest.mark.parametrize("case", refused("bad_arguments"))
def test_a_bad_argument_is_named(case):
    assert_names_the_argument(case, BAD_ARGUMENTS[case])


@pytest.mark.parametrize("case", refused("bad_batches_eager"))
def test_the_bad_part_of_a_batch_is_named(case):
    assert_names_the_argument(case, lambda: bad_batch("eager", *BAD_BATCHES[case]))


def test_a_fed_n_classes_is_checked_against_the_logits():
    with tf.Graph().as_default(), v1.Session() as session:
        n_classes = v1.placeholder(tf.int64, [])
        predictions = E.MultiClassHead(n_classes).predictions(tf.zeros([1, 3]))
        with pytest.raises(tf.errors.InvalidArgumentError, match="n_classes"):
            session.run(predictions, {n_classes: 4})


def test_a_dict_of_labels_points_to_multi_head():
    with pytest.raises(TypeError, match="MultiHead"):
        E.RegressionHead().loss({"price": tf.ones([2, 1])}, tf.ones([2, 1]))


def test_a_vocabulary_of_another_length_is_reported(warnings_logged):
    E.BinaryClassHead(label_vocabulary=["ant", "bee", "cat"])
    assert any("3 entries for 2 classes" in line for line in warnings_logged)
