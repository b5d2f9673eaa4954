"""Programs on packages that build on the private names of 2.15. Here they need legacy mode.

No initial weight is random unless the Estimator's seed fixes it, and the privacy noise is zero.
"""

import os
import sys

import numpy as np
import tensorflow as tf

from tests.recipes.third_party_programs import save_figures
from tests.reference.suite import Suite

suite = Suite("dependents")
v1, fc = tf.compat.v1, tf.feature_column

X = np.random.RandomState(0).uniform(size=(8, 2)).astype("f")
COLUMNS = [fc.numeric_column("a"), fc.numeric_column("b")]


def rows(n_classes=2, epochs=None):
    labels = (X[:, :1] * n_classes).astype(int)
    table = ({"a": X[:, :1], "b": X[:, 1:]}, labels)
    return lambda: tf.data.Dataset.from_tensor_slices(table).batch(4).repeat(epochs)


def config(directory):
    return tf.estimator.RunConfig(directory, tf_random_seed=3)


def train_evaluate_predict_export(model, n_classes=2, steps=3):
    model.train(rows(n_classes), max_steps=steps)
    metrics = model.evaluate(rows(n_classes, epochs=1))
    spec = fc.make_parse_example_spec(COLUMNS)
    receiver_fn = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    path = model.export_saved_model(f"{model.model_dir}/export", receiver_fn)
    with tf.Graph().as_default(), v1.Session() as session:
        signatures = sorted(v1.saved_model.load(session, ["serve"], path).signature_def)
    return {
        # AdaNet also reports its architecture, as a serialized summary.
        "metrics": {key: value for key, value in metrics.items() if not isinstance(value, bytes)},
        "prediction": next(model.predict(rows(n_classes))),
        "signatures": signatures,
        "variables": model.get_variable_names(),
    }


PRIVACY = {"l2_norm_clip": 0.5, "noise_multiplier": 0.0, "num_microbatches": 2}


@suite.program()
def privacy_v2(directory):
    import tensorflow_privacy as privacy

    def model(n_classes):
        return privacy.DNNClassifier(
            [3],
            COLUMNS,
            n_classes=n_classes,
            optimizer=lambda: privacy.DPKerasSGDOptimizer(learning_rate=0.5, **PRIVACY),
            config=config(f"{directory}/{n_classes}"),
        )

    return [train_evaluate_predict_export(model(n_classes), n_classes) for n_classes in (2, 3)]


@suite.program()
def privacy_multi_label_head(directory):
    import tensorflow_privacy as privacy
    from tensorflow_privacy.privacy.estimators.multi_label_head import DPMultiLabelHead

    def input_fn():
        return rows(epochs=1)().map(lambda x, y: (x, tf.concat([y, 1 - y, y], 1)))

    optimizer = privacy.DPKerasSGDOptimizer(learning_rate=0.5, **PRIVACY)
    model = tf.estimator.LinearEstimator(DPMultiLabelHead(3), COLUMNS, directory, optimizer)
    return [model.train(input_fn).evaluate(input_fn), next(model.predict(input_fn))]


@suite.program()
def privacy_v1(directory):
    import tensorflow_privacy as privacy
    from tensorflow_privacy.privacy.estimators.v1.linear import LinearClassifier

    def optimizer():
        return privacy.v1.DPGradientDescentGaussianOptimizer(learning_rate=0.5, **PRIVACY)

    dnn = privacy.v1.DNNClassifierV1(
        [3], COLUMNS, n_classes=3, optimizer=optimizer, config=config(f"{directory}/dnn")
    )
    linear = LinearClassifier(
        COLUMNS, f"{directory}/linear", optimizer=optimizer, loss_reduction=v1.losses.Reduction.NONE
    )
    return [train_evaluate_predict_export(dnn, 3), train_evaluate_predict_export(linear)]


@suite.program()
def lattice(directory):
    import tensorflow_lattice as tfl

    os.makedirs(directory)
    features = [
        tfl.configs.FeatureConfig("a", monotonicity="increasing", pwl_calibration_num_keypoints=3),
        tfl.configs.FeatureConfig("b", pwl_calibration_num_keypoints=3),
    ]
    model = tfl.estimators.CannedClassifier(
        tfl.configs.CalibratedLatticeConfig(features),
        COLUMNS,
        feature_analysis_input_fn=rows(epochs=1),
        config=config(directory),
    )
    return train_evaluate_predict_export(model)


@suite.program()
def adanet_ensemble(directory):
    """Two rounds of two steps, each of which adds the better of two candidates."""
    if tf.__version__ == "2.15.1":  # The package is too old even for that release.
        from tensorflow.python import checkpoint

        sys.modules["tensorflow.python.training.tracking"] = checkpoint
    import adanet

    head = tf.estimator.BinaryClassHead()

    def candidates(config):
        return {
            column.name: tf.estimator.LinearEstimator(head, [column], config=config)
            for column in COLUMNS
        }

    model = adanet.AutoEnsembleEstimator(
        head,
        candidates,
        max_iteration_steps=2,
        evaluator=adanet.Evaluator(rows(epochs=1)),
        force_grow=True,
        config=config(directory),
    )
    return train_evaluate_predict_export(model, steps=4)


if __name__ == "__main__":
    save_figures(suite, sys.argv[1])
