"""Keeps the cost of an embedding lookup independent of the size of its table.

Grappler folds `sparse_segment_sum(gather(table, unique_ids), ...)` into one op on a read of the
whole table. But a resource variable that is also gathered from or updated sparsely is copied on
every read, so each step would copy each table. Grappler leaves a protected gather alone, and its
other arithmetic rewrites stay on.
"""

import tensorflow as tf

from .._tf.speed import protect_from_grappler


def protect_lookups(graph: tf.Graph) -> None:
    """Protects each gather from a resource variable whose rows go into a segment reduction."""
    for op in graph.get_operations():
        if op.type.startswith("SparseSegment") and "Grad" not in op.type:
            source = op.inputs[0].op
            while source.type in ("Identity", "StopGradient"):
                source = source.inputs[0].op
            if source.type == "ResourceGather":
                protect_from_grappler(source)
