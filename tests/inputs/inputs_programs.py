"""The batches that `numpy_input_fn` and `pandas_input_fn` give in a session of the caller's."""

import numpy as np
import pandas as pd
import tensorflow as tf

from tests.reference.suite import Suite

v1 = tf.compat.v1
suite = Suite("inputs")
ROWS = np.arange(5)


def drain(input_fn, limit=100):
    """Returns up to `limit` batches, read under queue runners as an old program would."""
    batches = []
    with tf.Graph().as_default():
        tensors = input_fn()
        with v1.Session() as session:
            coordinator = tf.train.Coordinator()
            threads = v1.train.start_queue_runners(session, coordinator)
            with coordinator.stop_on_exception():
                batches.extend(session.run(tensors) for _ in range(limit))
            coordinator.request_stop()
            coordinator.join(threads)
    return batches


def describe(input_fn):
    with tf.Graph().as_default():
        tensors = input_fn()
        summaries = [summary.op.name for summary in v1.get_collection("summaries")]
    features = tensors[0] if isinstance(tensors, tuple) else tensors
    return {
        "tensors": tf.nest.map_structure(lambda t: f"{t.dtype.name}{t.shape}", tensors),
        "order": list(features) if isinstance(features, dict) else None,
        "summaries": summaries,
    }


def add(name, maker, *data, **options):
    def run(directory):
        input_fn = getattr(v1.estimator.inputs, maker)(*data, **{"shuffle": False, **options})
        batches = None if options.get("shuffle") else drain(input_fn, limit=6)
        return {**describe(input_fn), "batches": batches}

    suite.add(name, run)


FRAME = pd.DataFrame(
    {"b": ROWS / 2, "a": ROWS.astype("int32"), "word": pd.Series(list("vwxyé"), dtype=object)}
).set_axis([9, 7, 8, 3, 1])
PERMUTED = pd.Series([10, 20, 30], index=[2, 0, 1])
TYPED = {kind: ROWS.astype(kind) for kind in ("bool", "uint8", "float16", "float32", "U", "S")}

for name, data, options in [
    ("epochs", ({"b": ROWS / 2, "a": ROWS}, ROWS), {"batch_size": 2, "num_epochs": 2}),
    ("batch_beyond_data", (ROWS, {"z": ROWS, "y": -ROWS}), {"batch_size": 7, "num_epochs": 3}),
    ("endless", (np.arange(12.0).reshape(3, 2, 2),), {"batch_size": 2, "num_epochs": None}),
    ("no_epochs", (ROWS,), {"num_epochs": 0}),
    ("small_queue", (ROWS,), {"batch_size": 4, "queue_capacity": 2}),
    ("types", (TYPED,), {}),
    ("series", ({"a": PERMUTED}, -PERMUTED), {}),
    ("shuffled", ({"a": ROWS},), {"shuffle": True, "queue_capacity": 10}),
]:
    add(f"numpy_{name}", "numpy_input_fn", *data, **options)

for name, data, options in [
    ("epochs", (FRAME, FRAME["a"] * 2), {"batch_size": 3, "num_epochs": 2}),
    ("endless", (FRAME,), {"batch_size": 2, "num_epochs": None, "queue_capacity": None}),
    ("labels_alone", (FRAME[[]], FRAME["a"]), {}),
    ("label_frame", (FRAME, FRAME[["a", "b"]] * 3), {}),
    ("shuffled", (FRAME,), {"shuffle": True, "queue_capacity": None}),
]:
    add(f"pandas_{name}", "pandas_input_fn", *data, **options)
