"""Programs on the real Mesh TensorFlow and TensorFlow Ranking. Here they need legacy mode.

Rounding differs between CPUs and adds up over a run. So figures are compared after a few steps,
and a long run reports only whether it reached its goal.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.reference.suite import Suite

EXAMPLES = Path(__file__).parents[2] / "examples"

suite = Suite("third_party")


@suite.program()
def mesh_example(directory):
    if tf.__version__ == "2.15.1":  # The package is too old even for that release.
        from tensorflow.python.framework import ops

        ops.register_tensor_conversion_function = tf.register_tensor_conversion_function
    main = runpy.run_path(str(EXAMPLES / "mesh_model.py"))["main"]
    early, late = main(directory, steps=4), main(directory)
    return {
        "early": early,
        "learns": late["global_step"] == 300 and late["accuracy"] > 0.93 and late["loss"] < 0.2,
        "variables": tf.train.list_variables(directory),
    }


def lists():
    """Generated lists of five documents, whose relevance follows from their features."""
    x = np.random.RandomState(0).randn(64, 5, 3).astype(np.float32)
    relevance = (x @ [1, -1, 0.5]).argsort().argsort().astype(np.float32)
    return tf.data.Dataset.from_tensor_slices(({"x": x}, relevance)).batch(16)


def train_evaluate_export(model, steps):
    import tensorflow_ranking as tfr

    result = model.train(lambda: lists().repeat(), steps=steps).evaluate(lists)
    receiver_fn = tfr.data.build_ranking_serving_input_receiver_fn(
        tfr.data.SEQ, {}, {"x": tf.io.FixedLenFeature([3], tf.float32)}
    )
    path = model.export_saved_model(f"{model.model_dir}/export", receiver_fn)
    signatures = tf.saved_model.load(path.decode()).signatures
    request = tf.train.SequenceExample()
    for document in [0, 1, 0], [1, 0, 0], [0, 0, 1]:
        request.feature_lists.feature_list["x"].feature.add().float_list.value.extend(document)
    scores = signatures["predict"](tf.constant([request.SerializeToString()]))["output"].numpy()
    shape = {
        "variables": tf.train.list_variables(model.model_dir),
        "signatures": sorted(signatures),
        "order": (-scores).argsort(),
    }
    return result, scores, shape


@suite.program()
def ranking_groupwise(directory):
    import tensorflow_ranking as tfr

    def score(context_features, group_features, mode, params, config):
        kernel = tf.compat.v1.get_variable("kernel", initializer=[[0.1], [0.2], [0.3]])
        return group_features["x"][:, 0] @ kernel

    head = tfr.head.create_ranking_head(
        tfr.losses.make_loss_fn("pairwise_logistic_loss"),
        {"ndcg": tfr.metrics.make_ranking_metric_fn("ndcg")},
        optimizer=tf.compat.v1.train.AdagradOptimizer(0.3),
    )
    model = tf.estimator.Estimator(tfr.model.make_groupwise_ranking_fn(score, 1, head), directory)
    early = train_evaluate_export(model, 4)
    late = model.train(lambda: lists().repeat(), max_steps=20).evaluate(lists)
    return {"early": early, "learns": late["ndcg"] > 0.97}


@suite.program()
def ranking_dnn(directory):
    """Its initial weights are not seeded, so only what it must learn is compared."""
    import tensorflow_ranking as tfr

    columns = {"x": tf.feature_column.numeric_column("x", [3], default_value=0.0)}
    model = tfr.estimator.make_dnn_ranking_estimator(
        columns, ["16"], loss="pairwise_logistic_loss", model_dir=directory, listwise_inference=True
    )
    result, _, shape = train_evaluate_export(model, 300)
    return {"metrics": sorted(result), "learns": result["metric/ndcg_5"] > 0.97, **shape}


def save_figures(suite, path):
    """Runs all the programs of a suite, and writes their figures for the parent process."""
    figures = {}
    for name in suite.programs:
        with tempfile.TemporaryDirectory() as scratch:
            figures[name] = suite.run(name, scratch)
    Path(path).write_text(json.dumps(figures))


if __name__ == "__main__":
    save_figures(suite, sys.argv[1])
