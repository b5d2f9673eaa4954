"""Describes the sizes that a pipeline's saved position depends on.

TensorFlow does not check them when it restores a position. If one has changed, reading fails at a
later step, hangs, or crashes the process.
"""

import os
from collections.abc import Iterator, Sequence

import tensorflow as tf
from tensorflow.compat import v1

# The inputs that give a stage's state its size, by the type of its op. Some count from the end,
# because the tensors that the stage's function has captured come before them.
_SIZE_INPUTS = {
    "ShuffleDataset": slice(1, 2),
    "ShuffleDatasetV2": slice(1, 2),
    "ShuffleDatasetV3": slice(1, 2),
    "ShuffleAndRepeatDataset": slice(1, 2),
    "ShuffleAndRepeatDatasetV2": slice(1, 2),
    "WindowDataset": slice(1, 4),
    "BatchDatasetV2": slice(1, 2),
    "MapAndBatchDataset": slice(-3, -2),
    "InterleaveDataset": slice(-2, None),
    "ParallelInterleaveDatasetV4": slice(-5, None),
    "LegacyParallelInterleaveDatasetV2": slice(-4, None),
}


def state_sizes(graph: v1.GraphDef) -> list[str]:
    """The sizes in each stage of a graph's datasets, including those inside functions."""
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return [size for own in sorted(list(_sizes_in(body)) for body in bodies) for size in own]


def _sizes_in(nodes: Sequence[v1.NodeDef]) -> Iterator[str]:
    by_name = {node.name: node for node in nodes}
    for node in (node for node in nodes if node.op in _SIZE_INPUTS):
        names = [name.partition(":")[0] for name in node.input if not name.startswith("^")]
        inputs = [by_name.get(name, v1.NodeDef()) for name in names]
        # A batch stage holds no rows, unless TensorFlow fuses it with the map before it.
        if node.op == "BatchDatasetV2" and "MapDataset" not in inputs[0].op:
            continue
        sizes = [_value(size) for size in inputs[_SIZE_INPUTS[node.op]]]
        if "Interleave" in node.op and sizes[0] == tf.data.AUTOTUNE:
            sizes.append(_usable_cores())  # TensorFlow derives the cycle's length from them.
        yield f"{node.op}{sizes}"


def _value(node: v1.NodeDef) -> int | None:
    """The value of a constant, or None for a size that is computed."""
    return int(tf.make_ndarray(node.attr["value"].tensor)) if node.op == "Const" else None


def _usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
