"""Recurrent models that open a checkpoint of 2.15, evaluate, predict and train on."""

import tensorflow as tf

from tests.canned.table import keras2, variables
from tests.reference.suite import Suite

fc = tf.feature_column
experimental = tf.estimator.experimental
suite = Suite("rnn")

PRICES = fc.sequence_numeric_column("prices")
WORDS = fc.sequence_categorical_column_with_identity("words", 3)
SEQUENCES = [fc.embedding_column(WORDS, 2), PRICES]
CONTEXT = [
    fc.numeric_column("age"),
    fc.embedding_column(fc.categorical_column_with_identity("shop", 2), 2),
]


def sparse(rows, dtype=None):
    return tf.ragged.constant(rows, dtype).to_sparse()


def features():
    return {
        "prices": sparse([[1.0, -2.0, 0.5], [0.25], []]),
        "words": sparse([[0, 2, 2], [1], []]),
        "age": tf.constant([[0.5], [-1.0], [2.0]]),
        "shop": tf.constant([[1], [0], [1]]),
        "weight": tf.constant([[300.0], [1.0], [2.0]]),  # Large enough for gradients to be clipped.
        "step_weights": tf.constant([[1.0, 2.0, 3.0], [4.0, 9.0, 9.0], [9.0, 9.0, 9.0]]),
    }


def resumed(name, make, labels, predicts=False):
    def input_fn():
        return features(), labels()

    def run(directory):
        model = make(directory)
        figures = {"evaluation": model.evaluate(input_fn, steps=1)}
        if predicts:
            once = model.predict(features, yield_single_examples=False)
            figures["predictions"] = next(once)
            once.close()
        model.train(input_fn, steps=2)
        saved = variables(model).items()  # Each cell of Keras 3 has a seed among its variables.
        return figures | {key: value for key, value in saved if "seed_generator" not in key}

    suite.add(name, run, prepare=lambda directory: make(directory).train(input_fn, steps=2))


def classifier(name, labels=lambda: tf.constant([[1], [0], [1]]), predicts=False, **options):
    def make(directory):
        return experimental.RNNClassifier(SEQUENCES, model_dir=directory, **options)

    resumed(name, make, labels, predicts)


classifier("simple", context_feature_columns=CONTEXT, units=[2], weight_column="weight")
classifier(
    "stacked_lstm",
    lambda: tf.constant(["c", "a", "b"]),
    units=[2, 1],
    cell_type="lstm",
    n_classes=3,
    label_vocabulary=["a", "b", "c"],
    optimizer="Adam",
)
classifier(
    "gru_at_every_step",
    lambda: sparse([[1, 0, 1], [0], []]),
    predicts=True,
    units=2,
    cell_type="gru",
    return_sequences=True,
    weight_column="step_weights",
    optimizer="SGD",
)
classifier(
    "keras_cells",
    rnn_cell_fn=lambda: [
        tf.keras.layers.LSTMCell(1, kernel_regularizer="l2"),
        tf.keras.layers.GRUCell(2, name="top"),
    ],
)
resumed(
    "keras2_cell_and_optimizer",
    lambda directory: experimental.RNNEstimator(
        tf.estimator.RegressionHead(),
        [PRICES, fc.indicator_column(WORDS)],
        units=[2],
        cell_type=keras2().layers.GRUCell,
        optimizer=keras2().optimizers.legacy.RMSprop(0.01),
        model_dir=directory,
    ),
    lambda: tf.constant([1.0, 20.0, -3.0]),
)
