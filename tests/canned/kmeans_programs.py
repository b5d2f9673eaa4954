"""`KMeans` from a seed, and from checkpoints that 2.15 wrote."""

import numpy as np
import tensorflow as tf

from tests.canned.table import variables
from tests.reference.suite import Suite

KMeans = tf.compat.v1.estimator.experimental.KMeans
suite = Suite("kmeans")

NOISE = np.random.RandomState(0).randn(24, 2)
POINTS = (NOISE + np.tile([[0, 9], [9, 0], [-9, -9]], (8, 1))).astype(np.float32)
# With more threads, a mini-batch step of 2.15 sometimes reads the counts after raising them.
ONE_THREAD = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
CONFIG = tf.estimator.RunConfig(session_config=ONE_THREAD, tf_random_seed=5)


def batches(size, as_dict=False):
    data = {"b": POINTS[:, :1], "a": POINTS[:, 1:]} if as_dict else POINTS
    return lambda: tf.data.Dataset.from_tensor_slices(data).batch(size).repeat()


def resumed(name, input_fn, **options):
    def make(directory):
        return KMeans(3, directory, config=CONFIG, **options)

    def run(directory):
        model = make(directory)
        return {
            "evaluation": model.evaluate(input_fn, steps=2),
            "distances": next(model.transform(input_fn)),
            "after": variables(model.train(input_fn, steps=3)),
        }

    suite.add(name, run, prepare=lambda directory: make(directory).train(input_fn, steps=1))


resumed("full_batch", batches(24, as_dict=True), use_mini_batch=False, seed=1)
resumed("cosine", batches(6), distance_metric="cosine", initial_clusters="kmeans_plus_plus", seed=1)
resumed("gathered", batches(6), mini_batch_steps_per_iteration=2, initial_clusters=POINTS[:3])


def fresh(name, input_fn, steps=2, **options):
    def run(directory):
        return variables(
            KMeans(3, directory, config=CONFIG, **options).train(input_fn, steps=steps)
        )

    suite.add(name, run)


fresh("random_over_two_batches", batches(2), seed=3)
fresh("plus_plus", batches(12), seed=2, initial_clusters="kmeans_plus_plus")
fresh("function", batches(4), initial_clusters=lambda shards, needed: shards[0][:needed])
fresh(
    "columns",
    batches(6, as_dict=True),
    feature_columns=[tf.feature_column.numeric_column("b")],
)
for tolerance in (0.02, 0.5):
    fresh(
        f"tolerance_{tolerance}",
        lambda: tf.constant(NOISE, tf.float32),
        steps=20,
        initial_clusters=NOISE[:3].astype(np.float32),
        use_mini_batch=False,
        relative_tolerance=tolerance,
    )


@suite.program()
def one_epoch_for_each_call(directory):
    """The first call reads its only batch to choose centers, and must save them."""

    def input_fn():
        return tf.compat.v1.train.limit_epochs(tf.constant(POINTS), num_epochs=1)

    model = KMeans(3, directory, use_mini_batch=False, seed=4)
    centers = [model.train(input_fn).cluster_centers() for _ in range(2)]

    def receiver():
        points = tf.compat.v1.placeholder(tf.float32, [None, 2])
        return tf.estimator.export.TensorServingInputReceiver(points, points)

    served = tf.saved_model.load(model.export_saved_model(f"{directory}/export", receiver))
    return {
        "centers": centers,
        "score": model.score(input_fn),
        "nearest": list(model.predict_cluster_index(input_fn)),
        "served": {
            key: signature(tf.constant(POINTS[:2]))["output"].numpy()
            for key, signature in served.signatures.items()
        },
    }
