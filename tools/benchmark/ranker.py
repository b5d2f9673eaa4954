"""A click-through ranker as people write them: hashed ids and numbers, read from TFRecords."""

import os
import sys
import tempfile
import time

import floors
import numpy as np
import tensorflow as tf
from turns import TurnOfSteps, Turns

ID_COLUMNS, NUMBER_COLUMNS, BATCH, EMBEDDING_SIZE = 26, 13, 512, 16


def _columns(buckets):
    column = tf.feature_column
    ids = [
        column.categorical_column_with_hash_bucket(f"id_{i}", buckets) for i in range(ID_COLUMNS)
    ]
    return ids, [column.numeric_column(f"number_{i}") for i in range(NUMBER_COLUMNS)]


def write_input(folder):
    """Writes eight batches of examples, and returns an `input_fn` that repeats them."""
    random, path = np.random.RandomState(0), os.path.join(folder, "examples.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for _ in range(8 * BATCH):
            example = tf.train.Example()
            features = example.features.feature
            for i in range(ID_COLUMNS):
                features[f"id_{i}"].bytes_list.value.append(b"%d" % random.randint(10**6))
            for i in range(NUMBER_COLUMNS):
                features[f"number_{i}"].float_list.value.append(random.rand())
            features["label"].int64_list.value.append(random.randint(2))
            writer.write(example.SerializeToString())
    ids, numbers = _columns(buckets=2)
    spec = tf.estimator.classifier_parse_example_spec(ids + numbers, "label")

    def parse(serialized):
        features = tf.io.parse_example(serialized, spec)
        return features, features.pop("label")

    return lambda: tf.data.TFRecordDataset(path).repeat().batch(BATCH).map(parse).prefetch(1)


def estimator(config, buckets):
    ids, numbers = _columns(buckets)
    embeddings = [tf.feature_column.embedding_column(column, EMBEDDING_SIZE) for column in ids]
    return tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=ids,
        dnn_feature_columns=embeddings + numbers,
        dnn_hidden_units=[256, 128],
        config=config,
    )


def train(steps, buckets=100_000):
    config = tf.estimator.RunConfig(sys.argv[2], save_checkpoints_secs=None)
    estimator(config, buckets).train(write_input(sys.argv[2]), [TurnOfSteps(steps)])


def _bare_step(input_fn):
    model = estimator(tf.estimator.RunConfig(sys.argv[2]), 100_000)
    # One of those rewrites would copy every table at every step.
    return floors.prepared_step(model, input_fn, arithmetic_rewrites=False)


def floor(steps):
    floors.take_turns(_bare_step(write_input(sys.argv[2])), steps)


def start_up():
    """A turn lasts from the call of `train`, in a new folder, to the end of the first step."""
    turns, input_fn = Turns(1), write_input(sys.argv[2])

    class FirstStep(tf.estimator.SessionRunHook):
        def after_run(self, run_context, run_values):
            self.ended = time.perf_counter()

    while True:
        with tempfile.TemporaryDirectory(dir=sys.argv[2]) as folder:
            model, first_step = estimator(tf.estimator.RunConfig(folder), 100_000), FirstStep()
            turns.begin()
            model.train(input_fn, [first_step], steps=1)
        turns.end(at=first_step.ended)  # Only now, or the last save would slow the next peer.


def start_up_floor():
    input_fn = write_input(sys.argv[2])
    Turns(1).take(lambda: _bare_step(input_fn)())
