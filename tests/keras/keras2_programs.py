"""Keras 2 in a model_fn and in model_to_estimator."""

import os
from functools import partial

import numpy as np
import tensorflow as tf

from tests.keras.data import WEIGHTS, X, Y, batches, config, mirrored, saved, served, serving
from tests.reference.suite import Suite

if tf.__version__.startswith("2.15"):
    keras = tf.keras
    tf.config.set_soft_device_placement(True)  # The recorder has one eager CPU.
else:
    import tf_keras as keras

v1 = tf.compat.v1
suite = Suite("keras2")


def model_fn(features, labels, mode, params):
    x = features["x"]
    model = keras.Sequential(
        [
            keras.layers.Dense(4, "tanh", kernel_initializer=v1.glorot_uniform_initializer()),
            keras.layers.BatchNormalization(momentum=0.5),
            keras.layers.Dropout(params["dropout"]),
            keras.layers.Dense(1, kernel_initializer=v1.glorot_uniform_initializer()),
        ]
    )
    logits = model(x, training=mode == "train")
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"logits": logits})
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
    metrics = {"accuracy": keras.metrics.BinaryAccuracy(), "auc": keras.metrics.AUC(20)}
    for metric in metrics.values():
        metric.update_state(labels, tf.sigmoid(logits))
    train_op = None
    if mode == "train":
        optimizer = keras.optimizers.legacy.Adam(0.05)
        optimizer.iterations = v1.train.get_global_step()
        train_op = tf.group(optimizer.get_updates(loss, model.trainable_variables), model.updates)
    return tf.estimator.EstimatorSpec(mode, {"logits": logits}, loss, train_op, metrics)


def in_model_fn(directory, strategy=None, dropout=0.0):
    settings = config(directory, strategy)
    estimator = tf.estimator.Estimator(model_fn, config=settings, params={"dropout": dropout})
    estimator.train(batches({"x": X}))
    return {"variables": saved(estimator), "metrics": estimator.evaluate(batches({"x": X}))}


suite.add("one_replica", partial(in_model_fn, dropout=0.25))
suite.add("two_replicas", partial(in_model_fn, strategy=mirrored))


@suite.program()
def exported_metrics(directory):
    def receiver():
        x, y = v1.placeholder(tf.float32, [None, 3]), v1.placeholder(tf.float32, [None, 1])
        return tf.estimator.experimental.build_raw_supervised_input_receiver_fn({"x": x}, y)()

    estimator = tf.estimator.Estimator(model_fn, config=config(directory), params={"dropout": 0.0})
    estimator.train(batches({"x": X}), steps=1)
    path = estimator.experimental_export_all_saved_models(directory, {"eval": receiver})
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["eval"], path).signature_def["eval"]
        outputs = {key: info.name for key, info in signature.outputs.items()}
        feed = {i.name: X if key == "x" else Y for key, i in signature.inputs.items()}
        session.run([name for key, name in outputs.items() if key.endswith("update_op")], feed)
        values = session.run({key: name for key, name in outputs.items() if key.endswith("value")})
    return {"outputs": sorted(outputs), "values": values}


def with_fixed_weights(model):
    rng = np.random.RandomState(1)
    for weight in model.trainable_weights:
        weight.assign(rng.randn(*weight.shape) / 2)
    return model


def sequential(optimizer="adam", dropout=0.0):
    model = keras.Sequential(
        [
            keras.layers.Dense(4, "tanh", input_shape=[3], name="h", kernel_regularizer="l2"),
            keras.layers.BatchNormalization(momentum=0.5, name="norm"),
            keras.layers.Dropout(dropout, name="drop"),
            keras.layers.Dense(1, "sigmoid", name="out"),
        ],
        name="net",
    )
    model.compile(optimizer, "binary_crossentropy", ["accuracy", keras.metrics.AUC(20, name="auc")])
    return with_fixed_weights(model)


def converted(directory, form, strategy=None, dropout=0.0):
    estimator = tf.keras.estimator.model_to_estimator(
        sequential(dropout=dropout), config=config(directory, strategy), checkpoint_format=form
    )
    estimator.train(batches())
    return {
        "variables": saved(estimator),
        "metrics": estimator.evaluate(batches()),
        "prediction": next(estimator.predict(batches())),
        "served": served(estimator.export_saved_model(directory, serving("h_input"))),
        "first": os.path.exists(os.path.join(directory, "keras", "keras_model.ckpt.index")),
    }


def train_converted(directory, form):
    model = sequential()
    tf.keras.estimator.model_to_estimator(
        model, config=config(directory), checkpoint_format=form
    ).train(batches(), steps=2)


suite.add("converted_saver", partial(converted, form="saver", dropout=0.25))
suite.add("converted_two_replicas", partial(converted, form="saver", strategy=mirrored))
suite.add(
    "resumed_checkpoint",
    partial(converted, form="checkpoint"),
    prepare=partial(train_converted, form="checkpoint"),
)


@suite.program()
def several_outputs(directory):
    a, b = keras.Input([3], name="a"), keras.Input([3], name="b")
    both = keras.layers.Concatenate(name="both")([a, b])
    model = keras.Model([a, b], [keras.layers.Dense(1, name=name)(both) for name in "pq"])
    model.compile(keras.optimizers.legacy.SGD(0.05), ["mse", "mae"], ["mae"], loss_weights=[1, 2])
    estimator = v1.keras.estimator.model_to_estimator(
        with_fixed_weights(model),
        config=config(directory),
        metric_names_map={"p_mae": "first", "q_mae": "second"},
        export_outputs={"p": tf.estimator.export.PredictOutput},
    )
    features = {
        "features": {"a": X, "b": -X / 2},
        "sample_weights": {"p": WEIGHTS, "q": 1 - WEIGHTS},
    }
    data = batches(features, {"p": Y, "q": 1 - Y})
    estimator.train(data)
    return {
        "variables": saved(estimator),
        "metrics": estimator.evaluate(data),
        "served": served(estimator.export_saved_model(directory, serving("a", "b"))),
    }


@suite.program()
def added_terms_on_two_replicas(directory):
    x = keras.Input([3], name="x")
    outputs = keras.layers.Dense(1, name="out")(x)
    model = keras.Model(x, outputs)
    model.add_loss(tf.reduce_mean(tf.square(outputs)))
    model.add_metric(outputs, name="output")
    model.compile("sgd", "mse", ["mae"])
    settings = config(directory, mirrored)
    estimator = tf.keras.estimator.model_to_estimator(with_fixed_weights(model), config=settings)
    estimator.train(batches())
    return {"variables": saved(estimator), "metrics": estimator.evaluate(batches())}


class Subclassed(keras.Model):
    seen = None

    def __init__(self):
        super().__init__(name="own")
        self.dense = keras.layers.Dense(1, kernel_initializer="ones", name="dense")

    def call(self, features):
        Subclassed.seen = {key: value.dtype.name for key, value in features.items()}
        return self.dense(features["x"])


@suite.program()
def subclassed(directory):
    model = Subclassed()
    model.compile(v1.train.AdagradOptimizer(0.1), "mse", ["mae"])
    estimator = v1.keras.estimator.model_to_estimator(model, config=config(directory))
    data = batches({"x": X, "id": np.arange(16), "wide": X.astype("float64")})
    estimator.train(data)
    return {
        "variables": saved(estimator),
        "metrics": estimator.evaluate(data),
        "prediction": next(estimator.predict(data)),
        "types": Subclassed.seen,
    }
