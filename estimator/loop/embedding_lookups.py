"""Keeps the cost of an embedding lookup independent of the size of its table.

Grappler folds `sparse_segment_sum(gather(table, unique_ids), ...)` into one op on a read of the
whole table. But a resource variable that is also gathered from or updated sparsely is copied on
every read, so each step would copy each table. Grappler leaves a protected gather alone, and its
other arithmetic rewrites stay on.
"""

import copy

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import functions_of, protect_from_grappler


def protect_lookups(graph: tf.Graph) -> None:
    """Protects each gather from a resource variable whose rows go into a segment reduction."""
    for op in graph.get_operations():
        if _is_reduction(op.type):
            source = op.inputs[0].op
            while source.type in ("Identity", "StopGradient"):
                source = source.inputs[0].op
            if source.type == "ResourceGather":
                protect_from_grappler(source)


def config_for_lookups(graph: tf.Graph, config: v1.ConfigProto | None) -> v1.ConfigProto | None:
    """Returns `config`, or a copy without arithmetic rewrites if a function holds a lookup.

    The ops of a `tf.function`, or of a v2 `tf.cond` or loop, cannot be changed once it is built.
    Copying a table costs more than those rewrites save. The user's own choice about them is kept.
    """
    if config is None or config.graph_options.rewrite_options.arithmetic_optimization:
        return config
    for function in functions_of(graph).values():
        op_types = {node.op for node in function.node_def}
        if "ResourceGather" in op_types and any(map(_is_reduction, op_types)):
            changed = copy.deepcopy(config)
            rewrites = changed.graph_options.rewrite_options
            rewrites.arithmetic_optimization = rewrites.OFF
            return changed
    return config


def _is_reduction(op_type: str) -> bool:
    return op_type.startswith("SparseSegment") and "Grad" not in op_type
