"""Reads scikit-learn's handwritten digits, training on two replicas.

This is an ordinary `tf.estimator` program. Usage: python digits.py [MODEL_DIR]
"""

import sys
import tempfile

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

v1 = tf.compat.v1


def dense(inputs, units, name):
    kernel = v1.get_variable(f"{name}/kernel", [inputs.shape[-1], units])
    bias = v1.get_variable(f"{name}/bias", [units], initializer=v1.zeros_initializer())
    return inputs @ kernel + bias


def model_fn(features, labels, mode, params):
    hidden = tf.nn.relu(dense(features["pixels"] / 16, params["hidden"], "hidden"))
    logits = dense(hidden, 10, "logits")
    digit = tf.argmax(logits, axis=1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"digit": digit})

    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        metrics = {"accuracy": v1.metrics.accuracy(labels, digit)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)

    train_op = v1.train.AdamOptimizer(0.003).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def rows(pixels, labels):
    return tf.data.Dataset.from_tensor_slices(({"pixels": pixels}, labels))


def serving_input_receiver_fn():
    features = {"pixels": v1.placeholder(tf.float32, [None, 64])}
    return tf.estimator.export.ServingInputReceiver(features, features)


def main(model_dir):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])

    pixels, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        pixels.astype(np.float32), labels, test_size=0.25, random_state=0
    )

    config = tf.estimator.RunConfig(tf_random_seed=0, train_distribute=strategy)
    model = tf.estimator.Estimator(model_fn, model_dir, config, params={"hidden": 128})
    model.train(lambda: rows(train_x, train_y).shuffle(2000).repeat().batch(32), max_steps=1500)
    accuracy = model.evaluate(lambda: rows(test_x, test_y).batch(64))["accuracy"]
    print(f"Accuracy on {len(test_y)} held-out digits: {accuracy:.3f}")

    exported = model.export_saved_model(f"{model_dir}/export", serving_input_receiver_fn).decode()
    reloaded = tf.saved_model.load(exported)
    predicted = reloaded.signatures["serving_default"](pixels=tf.constant(test_x[:10]))["digit"]
    print(f"The SavedModel in {exported} reads {predicted.numpy()}")
    print(f"The true digits are {test_y[:10]}")
    print(f"See the curves with: tensorboard --logdir {model_dir}")
    if accuracy < 0.95:
        sys.exit("The accuracy is below 0.95.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="digits-"))
