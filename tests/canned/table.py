"""A small table with every kind of feature, its columns, and ways to read a trained model."""

import importlib
from pathlib import Path

import numpy as np
import tensorflow as tf

v1, fc = tf.compat.v1, tf.feature_column
ROWS = 12
_random = np.random.RandomState(0)
FEATURES = {
    "size": _random.normal(size=(ROWS, 2)).astype("f"),
    "age": _random.randint(0, 60, ROWS),
    "colour": _random.choice(["red", "green", "blue", "other"], (ROWS, 1)),
    "words": _random.choice(["red", "green", "blue", ""], (ROWS, 3)),
    "counts": _random.uniform(0.5, 2, (ROWS, 1)).astype("f"),
    "shop": _random.randint(0, 4, (ROWS, 1)),
    "weight": _random.uniform(0.5, 2, ROWS).astype("f"),
    "id": np.array([f"row {row}" for row in range(ROWS)]),
}
LABELS = {
    "binary": _random.randint(0, 2, ROWS),
    "class": _random.randint(0, 3, ROWS),
    "name": _random.choice(["ant", "bee", "cat"], ROWS),
    "number": _random.normal(size=ROWS).astype("f"),
    "pair": _random.normal(size=(ROWS, 2)).astype("f"),
}


def keras2():
    return tf.keras if tf.__version__.startswith("2.15") else importlib.import_module("tf_keras")


def legacy():
    return keras2().optimizers.legacy


def rows(label, batch=4, epochs=None, keys=tuple(FEATURES)):
    features = {key: FEATURES[key] for key in keys}
    labels = LABELS[label] if isinstance(label, str) else {key: LABELS[key] for key in label}
    return lambda: (
        tf.data.Dataset.from_tensor_slices((features, labels)).batch(batch).repeat(epochs)
    )


def vocabulary(key):
    return fc.categorical_column_with_vocabulary_list(key, ["red", "green", "blue"])


def few():
    return [fc.numeric_column("size", [2]), fc.embedding_column(vocabulary("words"), 2)]


def wide():
    age = fc.bucketized_column(fc.numeric_column("age"), [20, 40])
    return [
        vocabulary("words"),
        fc.numeric_column("size", [2], normalizer_fn=lambda size: size / 2),
        age,
        fc.weighted_categorical_column(fc.categorical_column_with_identity("shop", 4), "counts"),
        fc.categorical_column_with_hash_bucket("colour", 5),
        fc.crossed_column([age, "colour"], 7),
    ]


def deep():
    words, size, age, shop, colour, cross = wide()
    embedded = [fc.embedding_column(words, 2, "sqrtn"), fc.embedding_column(shop, 2, max_norm=0.5)]
    frozen = fc.embedding_column(colour, 2, trainable=False)
    return [size, age, *embedded, frozen, fc.indicator_column(cross)]


def shared(version):
    share = fc.shared_embeddings if version == 2 else v1.feature_column.shared_embedding_columns
    with tf.Graph().as_default():
        return share([vocabulary("words"), vocabulary("colour")], 2)


def variables(model):
    """Every saved value. The slots of a variable in several parts can be listed but not read."""
    values = {}
    for name in model.get_variable_names():
        try:
            values[name] = model.get_variable_value(name)
        except ValueError:
            values[name] = np.array("in parts")
    return values


def first_summaries(model):
    """The summaries of the first step: each scalar's value, and each histogram's count."""
    return {
        value.tag: value.histo.num if value.HasField("histo") else value.simple_value
        for path in Path(model.model_dir).glob("events.out.tfevents.*")
        for event in v1.train.summary_iterator(str(path))
        for value in event.summary.value
        if event.step <= 1
    }
