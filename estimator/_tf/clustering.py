"""The k-means graph builder. TensorFlow ships it and its kernels, but exports neither."""

import tensorflow as tf
from tensorflow.python.ops import clustering_ops


class KMeansGraph(clustering_ops.KMeans):
    """Replaces the mini-batch update, which could read the counts while it was increasing them."""

    def _mini_batch_training_op(
        self,
        shards: list[tf.Tensor],
        nearest: list[tf.Tensor],
        centers: tf.Variable,
        counts: tf.Variable,
    ) -> tf.Operation:
        """Keeps each center the mean of all the points that it has been given."""
        points = tf.concat(shards, 0)
        owners = tf.concat([tf.reshape(shard, [-1]) for shard in nearest], 0)
        moved, places, new = tf.unique_with_counts(owners, counts.dtype.base_dtype)
        raised = tf.convert_to_tensor(tf.compat.v1.scatter_add(counts, moved, new))
        totals = tf.gather(raised, moved)
        offsets = points - tf.gather(centers, owners)
        pulls = tf.math.unsorted_segment_sum(offsets, places, tf.size(moved))
        moves = pulls / tf.cast(totals, pulls.dtype)[:, None]
        return tf.group(tf.compat.v1.scatter_add(centers, moved, moves))
