"""Small models on ready batches: MLPs, and a wide and deep model with one table."""

import itertools
import sys
import tempfile

import floors
import numpy as np
import tensorflow as tf
from turns import Turns

v1 = tf.compat.v1

SHAPES = {"small": (32, [32, 64, 64, 10]), "medium": (128, [784, 256, 256, 10])}
TABLE_ROWS = 1_000_000


def batches(model):
    """An endless input of 64 ready batches, so that the loop is measured and not the pipeline."""
    random = np.random.RandomState(0)
    if model == "wide":
        features = {
            "id": random.randint(TABLE_ROWS, size=(64, 128, 1)),
            "x": random.rand(64, 128, 16).astype(np.float32),
        }
        labels = random.randint(2, size=(64, 128))
    else:
        batch, widths = SHAPES[model]
        features = random.rand(64, batch, widths[0]).astype(np.float32)
        labels = random.randint(10, size=(64, batch))
    return tf.data.Dataset.from_tensor_slices((features, labels)).repeat()


def mlp(features, labels, mode, params):
    logits, widths = features, params["widths"]
    for layer, shape in enumerate(itertools.pairwise(widths)):
        bias = v1.get_variable(f"bias_{layer}", shape[1:], initializer=v1.zeros_initializer())
        kernel = v1.get_variable(f"kernel_{layer}", shape)
        logits = tf.nn.bias_add((tf.nn.relu(logits) if layer else logits) @ kernel, bias)
    classes = tf.argmax(logits, 1)
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"class": classes, "logits": logits})
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    if mode == "eval":
        metrics = {"accuracy": v1.metrics.accuracy(labels, classes)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def estimator(model="small", widths=None, **settings):
    config = tf.estimator.RunConfig(tempfile.mkdtemp(dir=sys.argv[2]), **settings)
    if model != "wide":
        params = {"widths": widths or SHAPES[model][1]}
        return tf.estimator.Estimator(mlp, config=config, params=params)
    ids = tf.feature_column.categorical_column_with_identity("id", TABLE_ROWS)
    deep = [tf.feature_column.embedding_column(ids, 16), tf.feature_column.numeric_column("x", 16)]
    return tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=[ids],
        dnn_feature_columns=deep,
        dnn_hidden_units=[64, 64],
        config=config,
    )


def small():
    return batches("small")


def train(steps, model="small", hook=False, mirrored=False, **settings):
    """A turn is the steps between two checkpoints, inside one endless call of `train`."""
    turns = Turns(steps)

    class BetweenSaves(tf.estimator.CheckpointSaverListener):
        def before_save(self, session, step):
            turns.end()

        def after_save(self, session, step):
            turns.begin()

    class Idle(tf.estimator.SessionRunHook):
        def before_run(self, run_context):
            pass

        def after_run(self, run_context, run_values):
            pass

    if mirrored:
        settings["train_distribute"] = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])
        settings["session_config"] = v1.ConfigProto(
            device_count={"CPU": 2}, allow_soft_placement=True
        )
    estimator(model, save_checkpoints_steps=steps, keep_checkpoint_max=1, **settings).train(
        lambda: batches(model), [Idle()] * hook, saving_listeners=[BetweenSaves()]
    )


def floor(steps, model="small"):
    floors.take_turns(floors.prepared_step(estimator(model), lambda: batches(model)), steps)


def fit(steps, model="small", **settings):
    """Keras 3. A turn is an epoch."""
    import keras

    turns, widths = Turns(steps), SHAPES[model][1]
    hidden = [keras.layers.Dense(width, "relu") for width in widths[1:-1]]
    network = keras.Sequential([keras.Input(widths[:1]), *hidden, keras.layers.Dense(widths[-1])])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile("adam", loss, **settings)
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: turns.begin(), on_epoch_end=lambda *_: turns.end()
    )
    network.fit(batches(model), epochs=10**6, steps_per_epoch=steps, callbacks=[clock], verbose=0)


def evaluate(steps):
    model = estimator().train(small, steps=1)
    Turns(steps).take(lambda: model.evaluate(small, steps))


def predict(steps):
    model = estimator().train(small, steps=1)
    Turns(steps).take(lambda: sum(1 for _ in model.predict(lambda: small().take(steps))))


def predict_one(calls, warm=False):
    model, example = estimator().train(small, steps=1), np.ones([1, 32], np.float32)

    def receiver():
        x = v1.placeholder(tf.float32, [None, 32])
        return tf.estimator.export.TensorServingInputReceiver(x, x)

    def cold(x):
        return list(model.predict(lambda: tf.data.Dataset.from_tensors(x)))

    call = model.predictor(receiver) if warm else cold
    Turns(calls).take(lambda: [call(example) for _ in range(calls)])


def train_and_evaluate(**settings):
    """2,000 steps, with an evaluation of 20 batches after each 100."""
    specs = tf.estimator.TrainSpec(small, 2000), tf.estimator.EvalSpec(small, 20, throttle_secs=0)
    Turns(1).take(
        lambda: tf.estimator.train_and_evaluate(
            estimator(save_checkpoints_steps=100, **settings), *specs
        )
    )


def whole_run(steps=1, variables=6):
    """All of a call of `train` in a new folder. Each layer has two trainable variables."""
    widths = [32, *[64] * (variables // 2 - 1), 10]
    Turns(1).take(lambda: estimator(widths=widths).train(small, steps=steps))
