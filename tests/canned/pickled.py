"""Heads and ready-made models to pickle, and what to compare once they are loaded."""

import tensorflow as tf
from tensorflow_estimator.python.estimator.head.sequential_head import SequentialHeadWrapper

from tests.canned import models_programs, table
from tests.heads import heads_programs

E, fc = tf.estimator, tf.feature_column

# Cases of `heads_programs` that a plain pickle can hold. They cover every class.
HEAD_CASES = """binary_options multi_class_options multi_label_options regression_options poisson
    logistic subclass_multi_class multi_head v1_binary_options v1_multi_class_options
    v1_regression_options""".split()  # noqa: SIM905


def heads():
    return {name: heads_programs.CASES[name][0]() for name in HEAD_CASES}


def head_figures(name, head):
    """What the recorded program `name` returns, with `head` in place of a new one."""
    return heads_programs.in_a_graph(lambda: head, *heads_programs.CASES[name][1:])


def models(directory):
    """One model for each model function of 2.15, with the arguments of `input_fn` for it."""
    found = {}
    for name in [
        "baseline",
        "linear",
        "dnn",
        "combined",
        "v1_baseline",
        "v1_linear_adam",
        "v1_dnn_named_head",
        "v1_combined",
    ]:
        kind, options, label = models_programs.RESUMED[name]
        model = models_programs.create(kind, options, f"{directory}/{name}")
        found[name] = model, ("table", label)
    sdca = models_programs.linear(optimizer=models_programs.SDCA("id", 1, None, 0.1, 2.0))
    found["sdca"] = (
        models_programs.create(E.LinearClassifier, sdca, f"{directory}/sdca"),
        ("table", "binary"),
    )
    head = SequentialHeadWrapper(E.RegressionHead(), "mask")
    steps = [fc.sequence_numeric_column("x")]
    found["rnn"] = (
        E.experimental.RNNEstimator(
            head,
            steps,
            units=[2],
            cell_type="gru",
            return_sequences=True,
            model_dir=f"{directory}/rnn",
        ),
        ("sequences", None),
    )
    kmeans = tf.compat.v1.estimator.experimental.KMeans
    found["kmeans"] = kmeans(2, f"{directory}/kmeans", [[0.0], [3.0]]), ("points", None)
    return found


def input_fn(kind, label):
    if kind == "sequences":
        values = [[1.0, 2.0], [3.0, 4.0]]
        return lambda: ({"x": tf.sparse.from_dense(values)}, tf.constant(values))
    if kind == "points":
        return lambda: (tf.constant([[1.0], [2.0], [6.0]]), None)
    return lambda: (models_programs.batch(), tf.constant(table.LABELS[label]))


def training_graph(model, data):
    """The ops that the model builds to train on one batch, with their inputs and constants.

    Other attributes are left out, because some hold names that are unique in the process.
    """
    with tf.Graph().as_default() as graph:
        tf.compat.v1.train.create_global_step()
        features, labels = input_fn(*data)()
        model.model_fn(features, labels, E.ModeKeys.TRAIN, model.config)
    return [(op.name, op.op, op.input, op.attr["value"]) for op in graph.as_graph_def().node]
