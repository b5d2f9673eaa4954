import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_estimator.python.estimator.head.sequential_head import SequentialHeadWrapper

from tests.canned.rnn_programs import CONTEXT, PRICES, SEQUENCES, WORDS, features, sparse, suite
from tests.canned.table import variables

v1 = tf.compat.v1
RNNClassifier = tf.estimator.experimental.RNNClassifier
RNNEstimator = tf.estimator.experimental.RNNEstimator


def labelled():
    return features(), tf.constant([1, 0, 1])


@pytest.mark.parametrize("name", suite.programs)
def test_matches_reference(name, tmp_path):
    suite.check(name, tmp_path)


def test_starts_as_keras_would_and_serves_without_keras_2(tmp_path):
    config = tf.estimator.RunConfig(tf_random_seed=1)
    spec = tf.feature_column.make_parse_example_spec([PRICES])
    with mock.patch.dict(sys.modules, tf_keras=None):
        model = RNNClassifier([PRICES], None, [3], "lstm", model_dir=tmp_path, config=config)
        model.train(labelled, steps=1)
        receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
        served = tf.saved_model.load(model.export_saved_model(tmp_path / "export", receiver))

    start = tf.train.load_checkpoint(f"{tmp_path}/model.ckpt-0").get_tensor
    recurrent = start("rnn_model/rnn/lstm_cell/recurrent_kernel")
    np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(3), atol=1e-5)
    assert start("rnn_model/rnn/lstm_cell/bias").tolist() == [0] * 3 + [1] * 3 + [0] * 6

    assert set(served.signatures) == {"serving_default", "classification", "regression", "predict"}
    no_steps = tf.constant([tf.train.Example().SerializeToString()])
    logits = served.signatures["predict"](examples=no_steps)["logits"]
    assert logits.numpy().tolist() == [model.get_variable_value("rnn_model/logits/bias").tolist()]


def test_two_replicas_train_as_one_with_both_batches(tmp_path):
    def trained(name, repeats, strategy=None):
        config = tf.estimator.RunConfig(
            tmp_path / name, tf_random_seed=1, train_distribute=strategy
        )
        model = RNNClassifier(SEQUENCES, units=[2], config=config)
        return variables(
            model.train(lambda: tf.data.Dataset.from_tensors(labelled()).repeat(repeats))
        )

    one = trained("one", 2)
    two = trained("two", 4, tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]))
    assert one.keys() == two.keys()
    for name in ("global_step", "rnn_model/logits/kernel", "rnn_model/rnn/simple_rnn_cell/kernel"):
        np.testing.assert_allclose(two[name], one[name], atol=1e-5)


def test_keras_3_cell_with_dropout_and_keras_3_optimizer(tmp_path):
    model = RNNClassifier(
        [PRICES],
        rnn_cell_fn=lambda: tf.keras.layers.GRUCell(4, dropout=0.1),
        optimizer=tf.keras.optimizers.Adam(0.1),
        model_dir=tmp_path,
        config=tf.estimator.RunConfig(tf_random_seed=1),
    )
    result = model.train(labelled, steps=30).evaluate(labelled, steps=1)
    assert result["global_step"] == 30
    assert result["loss"] < 0.3


def step_metrics(labels, **more):
    model = RNNClassifier([PRICES], units=[1], return_sequences=True)
    with tf.Graph().as_default(), v1.Session() as session:
        spec = model.model_fn(features() | more, labels(), "eval", model.config)
        session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
        value, update = spec.eval_metric_ops["label/mean"]
        session.run(update)
        return session.run(value)


def test_padding_and_masked_steps_do_not_count():
    labels = [[1, 0, 1], [0, 9, 9], [9, 9, 9]]
    assert step_metrics(lambda: labels) == 0.5
    assert step_metrics(lambda: labels, sequence_mask=[[1, 0, 1], [0, 0, 0], [0, 0, 0]]) == 1


@pytest.mark.parametrize(
    "labels", [lambda: sparse([[1, 0], [0, 1], []]), lambda: tf.constant([[1], [0], [1]])]
)
def test_labels_that_do_not_fit_the_steps(labels):
    with pytest.raises(tf.errors.InvalidArgumentError, match="Expected labels for"):
        step_metrics(labels)


def test_wrapped_head_scores_each_real_step():
    head = SequentialHeadWrapper(tf.estimator.RegressionHead(weight_column="w"), "mask", "w")
    inputs = {"mask": [[1, 1], [1, 0]], "w": sparse([[1.0, 2.0], [3.0]])}
    logits, labels = tf.zeros([2, 2, 1]), tf.constant([[1.0, 2.0], [3.0, 99.0]])
    assert head.loss(logits, labels, inputs) == (1 + 2 * 4 + 3 * 9) / 3
    metrics = head.update_metrics(head.metrics(), inputs, logits, labels)
    assert metrics["average_loss"].result() == (1 + 2 * 4 + 3 * 9) / 6
    with pytest.raises(ValueError, match="'mask'"):
        head.loss(logits, labels, {})
    with pytest.raises(ValueError, match="SequentialHeadWrapper"):
        RNNEstimator(head.static_head, [PRICES], units=[1], return_sequences=True)


def test_sequences_of_different_lengths(tmp_path):
    def input_fn():
        return features() | {"words": sparse([[0, 2, 2], [1, 1], []])}

    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in length"):
        next(RNNClassifier(SEQUENCES, units=[1], model_dir=tmp_path).predict(input_fn))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"units": None}, TypeError, "Give units"),
        ({"units": [0]}, ValueError, "positive"),
        ({"cell_type": "basic_rnn"}, ValueError, "basic_rnn"),
        ({"rnn_cell_fn": list}, ValueError, "not both"),
        ({"units": None, "rnn_cell_fn": lambda: 1}, ValueError, "Keras RNN cell"),
        ({"sequence_feature_columns": [WORDS]}, ValueError, r"\['words'\]"),
        ({"sequence_feature_columns": CONTEXT[:1]}, ValueError, r"\['age'\]"),
        ({"context_feature_columns": [PRICES]}, ValueError, r"\['prices'\]"),
        ({"return_sequences": True, "weight_column": CONTEXT[0]}, TypeError, "keys"),
        ({"optimizer": v1.train.AdamOptimizer()}, ValueError, "Keras optimizer"),
    ],
)
def test_bad_arguments(options, error, message, tmp_path):
    defaults = {"sequence_feature_columns": [PRICES], "units": [1], "model_dir": tmp_path}
    with pytest.raises(error, match=message):
        RNNClassifier(**defaults | options).train(labelled, steps=1)
