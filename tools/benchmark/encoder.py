"""A small Transformer encoder that learns to recover tokens, trained in the manner of BERT."""

import math
import sys

import floors
import numpy as np
import tensorflow as tf
from turns import TurnOfSteps

v1 = tf.compat.v1

LAYERS, WIDTH, HEADS, BATCH, LENGTH, VOCABULARY = 4, 128, 4, 8, 64, 1000
DROPOUT = 0.1
PEAK_RATE, WARM_UP_STEPS, ALL_STEPS, WEIGHT_DECAY = 1e-4, 100, 100_000, 0.01


def batches():
    """An endless input of 16 ready batches of padded sentences."""
    random = np.random.RandomState(0)
    tokens = random.randint(VOCABULARY, size=(16, BATCH, LENGTH)).astype(np.int32)
    lengths = random.randint(LENGTH // 2, LENGTH + 1, size=(16, BATCH, 1))
    features = {"tokens": tokens, "mask": (np.arange(LENGTH) < lengths).astype(np.float32)}
    return tf.data.Dataset.from_tensor_slices((features, np.roll(tokens, 1, axis=2))).repeat()


def _matrix(name, shape):
    return v1.get_variable(name, shape, initializer=v1.truncated_normal_initializer(stddev=0.02))


def _dense(name, rows, width):
    bias = v1.get_variable(f"{name}/bias", [width], initializer=v1.zeros_initializer())
    return tf.nn.bias_add(rows @ _matrix(f"{name}/kernel", [rows.shape[-1], width]), bias)


def _normalize(name, rows):
    scale = v1.get_variable(f"{name}/scale", [WIDTH], initializer=v1.ones_initializer())
    offset = v1.get_variable(f"{name}/offset", [WIDTH], initializer=v1.zeros_initializer())
    mean, variance = tf.nn.moments(rows, [1], keepdims=True)
    return tf.nn.batch_normalization(rows, mean, variance, offset, scale, 1e-12)


def _gelu(x):
    return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * tf.pow(x, 3))))


def _attend(rows, mask):
    def by_head(name):
        split = tf.reshape(_dense(name, rows, WIDTH), [BATCH, LENGTH, HEADS, -1])
        return tf.transpose(split, [0, 2, 1, 3])

    scores = tf.matmul(by_head("query"), by_head("key"), transpose_b=True)
    scores = scores / math.sqrt(WIDTH // HEADS) - 10_000 * (1 - mask[:, None, None, :])
    mixed = tf.nn.dropout(tf.nn.softmax(scores), DROPOUT) @ by_head("value")
    return _dense("mixed", tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, WIDTH]), WIDTH)


def _logits(tokens, mask):
    table = _matrix("words", [VOCABULARY, WIDTH])
    rows = tf.reshape(tf.gather(table, tokens) + _matrix("positions", [LENGTH, WIDTH]), [-1, WIDTH])
    rows = tf.nn.dropout(_normalize("embedded", rows), DROPOUT)
    for layer in range(LAYERS):
        with v1.variable_scope(f"layer_{layer}"):
            rows = _normalize("attended", rows + tf.nn.dropout(_attend(rows, mask), DROPOUT))
            change = _dense("narrow", _gelu(_dense("wide", rows, 4 * WIDTH)), WIDTH)
            rows = _normalize("changed", rows + tf.nn.dropout(change, DROPOUT))
    return tf.reshape(tf.matmul(rows, table, transpose_b=True), [BATCH, LENGTH, VOCABULARY])


def _train_op(loss):
    """Adam with weight decay and no bias correction, written out as one assignment a variable."""
    step, weights = v1.train.get_global_step(), v1.trainable_variables()
    rate = tf.cond(
        step < WARM_UP_STEPS,
        lambda: PEAK_RATE * tf.cast(step, tf.float32) / WARM_UP_STEPS,
        lambda: v1.train.polynomial_decay(PEAK_RATE, step, ALL_STEPS, end_learning_rate=0.0),
    )
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 1.0)
    assignments = []
    for weight, gradient in zip(weights, gradients, strict=True):
        first, second = (
            v1.get_variable(
                f"{weight.op.name}/{name}", weight.shape, None, v1.zeros_initializer(), None, False
            )
            for name in ("first_moment", "second_moment")
        )
        new_first = 0.9 * first + tf.multiply(0.1, gradient)
        new_second = 0.999 * second + 0.001 * tf.square(gradient)
        direction = new_first / (tf.sqrt(new_second) + 1e-6)
        if weight.shape.rank == 2:
            direction += WEIGHT_DECAY * weight
        assignments += [first.assign(new_first), second.assign(new_second)]
        assignments.append(weight.assign(weight - rate * direction))
    with tf.control_dependencies(assignments):
        return tf.group(step.assign(step + 1))


def model_fn(features, labels, mode):
    logits = _logits(features["tokens"], features["mask"])
    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits, features["mask"])
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=_train_op(loss))


def train(steps, v2_behavior=True, **settings):
    if not v2_behavior:
        v1.disable_v2_behavior()
    config = tf.estimator.RunConfig(sys.argv[2], save_checkpoints_secs=None, **settings)
    tf.estimator.Estimator(model_fn, config=config).train(batches, [TurnOfSteps(steps)])


def floor(steps):
    estimator = tf.estimator.Estimator(model_fn, sys.argv[2])
    floors.take_turns(floors.prepared_step(estimator, batches), steps)
