"""A classifier with weight averaging, an adversarial term and quantization, on two replicas.

    python examples/robust_classifier.py [MODEL_DIR]

The data is real: the handwritten digits that scikit-learn ships.
"""

import os
import sys
import tempfile

import tensorflow as tf
from sklearn import datasets, model_selection

from estimator import recipes

v1 = tf.compat.v1

EPSILON = 0.1  # How far an attacker may move each pixel, of a range of 1.
QUANTIZATION = {"bits": 4, "start_step": 300}


def input_fn(mode):
    images, labels = datasets.load_digits(return_X_y=True)
    parts = model_selection.train_test_split(images.astype("float32") / 16, labels, random_state=0)
    if mode == tf.estimator.ModeKeys.TRAIN:
        return (
            tf.data.Dataset.from_tensor_slices(tuple(parts[::2])).shuffle(2000).repeat().batch(32)
        )
    return tf.data.Dataset.from_tensors(tuple(parts[1::2]))


def dense(name, x, units):
    kernel = v1.get_variable(f"{name}/kernel", [x.shape[-1], units])
    return x @ kernel + v1.get_variable(f"{name}/bias", [units])


def network(images, training):
    with recipes.quantization_scope("kernel$", **QUANTIZATION):
        hidden = tf.nn.relu(dense("hidden", images, 128))
        hidden = recipes.quantize_activations(hidden, "hidden", training=training, **QUANTIZATION)
        return dense("logits", hidden, 10)


def model_fn(features, labels, mode):
    training = mode == tf.estimator.ModeKeys.TRAIN
    average = recipes.MovingAverage(0.98, warm_up=True)
    logits = network(features, training)
    digits = tf.argmax(logits, 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"digit": digits}, scaffold=average.scaffold())

    def loss_fn(images):
        return v1.losses.sparse_softmax_cross_entropy(labels, network(images, training))

    def accuracy_fn(images):
        return v1.metrics.accuracy(labels, tf.argmax(network(images, training), 1))

    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
    if training:
        loss += recipes.adversarial_loss(loss, features, loss_fn, epsilon=EPSILON)
        train_op = recipes.minimize(loss, v1.train.AdamOptimizer(0.01), average)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)
    metrics = {
        "accuracy": v1.metrics.accuracy(labels, digits),
        # The function's result is handed back as it is, so it may be a metric.
        "attacked": recipes.adversarial_loss(loss, features, accuracy_fn, epsilon=EPSILON),
    }
    return tf.estimator.EstimatorSpec(
        mode, loss=loss, eval_metric_ops=metrics, scaffold=average.scaffold()
    )


def serving_input_fn():
    images = v1.placeholder(tf.float32, [None, 64])
    return tf.estimator.export.TensorServingInputReceiver(images, images)


def main(model_dir):
    strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])
    config = tf.estimator.RunConfig(model_dir, tf_random_seed=1, train_distribute=strategy)
    model = tf.estimator.Estimator(model_fn, config=config)
    result = model.train(input_fn, max_steps=500).evaluate(input_fn)
    model.export_saved_model(os.path.join(model_dir, "export"), serving_input_fn)
    print(f"accuracy: {result['accuracy']:.3f}")
    print(f"accuracy under attack: {result['attacked']:.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
