"""A small Transformer in float16, trained by a loop with no Estimator.

    python examples/translation.py [MODEL_DIR]

It shows accumulation, loss scaling, warm-up, and keeping the best checkpoints by BLEU.
The data is generated: a sentence translates to other words, in the opposite order.
"""

import collections
import os
import sys
import tempfile

import numpy as np
import tensorflow as tf

from estimator import recipes

v1 = tf.compat.v1

WORDS, LENGTH, WIDTH, HEADS = 16, 6, 32, 2
START, STEPS = 0, 100


def translate(source):
    return source[:, ::-1] % (WORDS - 1) + 1


def dense(name, x, units):
    """The weights are float32, and the arithmetic is float16."""
    kernel = tf.cast(v1.get_variable(name, [x.shape[-1], units]), tf.float16)
    return tf.reshape(tf.reshape(x, [-1, x.shape[-1]]) @ kernel, [-1, LENGTH, units])


def normalize(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return tf.cast((x - mean) * tf.math.rsqrt(variance + 1e-5), tf.float16)


def attend(name, x, memory, causal=False):
    def heads(part, inputs):
        projected = tf.cast(dense(f"{name}/{part}", inputs, WIDTH), tf.float32)
        return tf.reshape(projected, [-1, LENGTH, HEADS, WIDTH // HEADS])

    scores = tf.einsum("bqhd,bkhd->bhqk", heads("query", normalize(x)), heads("key", memory))
    if causal:
        scores -= 1e9 * (1 - np.tri(LENGTH))
    shares = tf.nn.softmax(scores / (WIDTH // HEADS) ** 0.5)
    mixed = tf.einsum("bhqk,bkhd->bqhd", shares, heads("value", memory))
    return x + tf.reshape(mixed, [-1, LENGTH, WIDTH])


def stack(name, words, encoded=None):
    """One encoder layer or, given `encoded`, one decoder layer."""
    with v1.variable_scope(name):
        x = tf.gather(v1.get_variable("words", [WORDS, WIDTH]), words)
        x += v1.get_variable("positions", [LENGTH, WIDTH])
        x = attend("self", x, normalize(x), causal=encoded is not None)
        if encoded is not None:
            x = attend("source", x, encoded)
        hidden = tf.nn.relu(dense("expand", normalize(x), WIDTH))
        return normalize(x + tf.cast(dense("contract", hidden, WIDTH), tf.float32))


def bleu(guesses, references):
    """Corpus BLEU. All sentences have one length, so there is no penalty for brevity."""

    def grams(sentences, n):
        spans = ((row, at) for row in range(len(sentences)) for at in range(LENGTH - n + 1))
        return collections.Counter((row, *sentences[row][at : at + n]) for row, at in spans)

    counts = [(grams(guesses, n), grams(references, n)) for n in (1, 2, 3, 4)]
    return 100 * np.prod([(ours & true).total() / ours.total() for ours, true in counts]) ** 0.25


class KeepBest(v1.train.CheckpointSaverListener):
    """Translates held-out sentences after each save, and offers the checkpoint with its score."""

    def __init__(self, best, model_dir, source, target, logits):
        self.best, self.model_dir, self.tensors = best, model_dir, (source, target, logits)

    def after_save(self, session, step):
        source, target, logits = self.tensors
        sentences = np.random.default_rng(0).integers(1, WORDS, [100, LENGTH])
        guesses = np.zeros_like(sentences)
        for _ in range(LENGTH):  # Each pass settles one more word.
            guesses = session.run(logits, {source: sentences, target: guesses}).argmax(-1)
        score = bleu(guesses, translate(sentences))
        print(f"step {step}: BLEU {score:.1f}")
        self.best.offer(os.path.join(self.model_dir, f"model.ckpt-{step}"), score)


def main(model_dir):
    v1.set_random_seed(1)
    source = tf.random.uniform([16, LENGTH], 1, WORDS, tf.int32)
    source = v1.placeholder_with_default(source, [None, LENGTH])
    target = v1.placeholder_with_default(translate(source), [None, LENGTH])
    so_far = tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=START)
    decoded = stack("decoder", so_far, stack("encoder", source))
    logits = tf.cast(dense("logits", decoded, WORDS), tf.float32)

    rate = recipes.warm_up(lambda step: v1.train.cosine_decay(0.01, step, STEPS), steps=20)
    train_op = recipes.minimize(
        v1.losses.sparse_softmax_cross_entropy(target, logits),
        recipes.dynamic_loss_scale(),
        recipes.accumulate(2),
        recipes.clip_by_global_norm(1.0),
        v1.train.AdamOptimizer(rate),
    )

    best = recipes.BestCheckpoints(os.path.join(model_dir, "best"), keep=2, higher_is_better=True)
    listener = KeepBest(best, model_dir, source, target, logits)
    hooks = [
        v1.train.CheckpointSaverHook(model_dir, save_steps=20, listeners=[listener]),
        v1.train.StopAtStepHook(last_step=STEPS),
    ]
    with v1.train.MonitoredTrainingSession(
        checkpoint_dir=model_dir, hooks=hooks, save_checkpoint_secs=None, log_step_count_steps=None
    ) as session:
        while not session.should_stop():
            session.run(train_op)
    print(f"best BLEU: {best.ranking()[0][1]:.1f}")


if __name__ == "__main__":
    with tf.Graph().as_default():
        main(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
