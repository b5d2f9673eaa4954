"""A few-shot learner, a prototypical network, on a backbone pretrained as a classifier.

    python examples/few_shot.py [MODEL_DIR]

Both stages see the digits 0 to 5. The test is to tell 6 to 9 apart from five examples of each.
The data is real, scikit-learn's handwritten digits, each put at a random place on a larger canvas.
"""

import os
import sys
import tempfile

import numpy as np
import tensorflow as tf
from sklearn import datasets

from estimator import recipes

v1 = tf.compat.v1

SEEN, UNSEEN = range(6), range(6, 10)
SHOTS, QUERIES, CANVAS = 5, 5, 11


def episodes(digits):
    """An input_fn. An episode has the shape [digit, example, row, column, 1]."""
    data, random = datasets.load_digits(), np.random.default_rng(0)

    def place(image):
        margins = random.integers(0, CANVAS - 8 + 1, 2)
        return np.pad(image / 16, [(margin, CANVAS - 8 - margin) for margin in margins])

    def episode():
        pools = (data.images[data.target == digit] for digit in digits)
        chosen = (random.choice(pool, SHOTS + QUERIES, replace=False) for pool in pools)
        return [[place(image) for image in images] for images in chosen]

    drawn = np.array([episode() for _ in range(100)], np.float32)[..., None]
    return lambda: tf.data.Dataset.from_tensor_slices(drawn)


def backbone(episode):
    x = tf.reshape(episode, [-1, CANVAS, CANVAS, 1])
    for name, size, channels in ("edges", 3, 16), ("shapes", 5, 64):
        kernel = v1.get_variable(f"backbone/{name}", [size, size, x.shape[-1], channels])
        x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "VALID"))
    return tf.reshape(tf.reduce_max(x, [1, 2]), [*episode.shape[:2], -1])


def labels_for(logits):
    return tf.broadcast_to(tf.range(logits.shape[0])[:, None], logits.shape[:2])


def classifier_fn(features, mode):
    logits = backbone(features) @ v1.get_variable("classifier", [64, len(SEEN)])
    loss = v1.losses.sparse_softmax_cross_entropy(labels_for(logits), logits)
    train_op = recipes.minimize(loss, v1.train.AdamOptimizer(0.01))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def prototypes_fn(features, mode, params):
    points = backbone(features)
    prototypes, queries = tf.reduce_mean(points[:, :SHOTS], 1), points[:, SHOTS:]
    distances = tf.reduce_sum(tf.square(queries[:, :, None] - prototypes), -1)
    logits = -distances * v1.get_variable("sharpness", initializer=0.1)
    loss = v1.losses.sparse_softmax_cross_entropy(labels_for(logits), logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        accuracy = v1.metrics.accuracy(labels_for(logits), tf.argmax(logits, -1))
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})
    train_op = recipes.minimize(
        loss,
        recipes.freeze("^backbone/edges"),
        recipes.multiply_gradients("^backbone/", 0.1),
        recipes.clip_by_global_norm(1.0),
        v1.train.MomentumOptimizer(0.01, 0.9),
    )
    scaffold = recipes.fine_tune(params["pretrained"], include="^backbone/")
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, scaffold=scaffold)


def main(model_dir):
    config = tf.estimator.RunConfig(tf_random_seed=1)
    seen, unseen = episodes(SEEN), episodes(UNSEEN)
    pretrained = os.path.join(model_dir, "pretrained")
    tf.estimator.Estimator(classifier_fn, pretrained, config).train(seen, max_steps=100)

    learner = tf.estimator.Estimator(
        prototypes_fn, os.path.join(model_dir, "learner"), config, {"pretrained": pretrained}
    )
    print(f"accuracy before training: {learner.evaluate(unseen)['accuracy']:.3f}")
    learner.train(seen, max_steps=100)
    print(f"accuracy: {learner.evaluate(unseen)['accuracy']:.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
