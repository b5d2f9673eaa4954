"""Packs a step's all-reduces, and a flag from each worker, into as few exchanges as it can.

For small tensors an exchange costs far more than its bytes. Every sum stays the same bit for bit:

- Two replicas send each other their small tensors whole, in one gather, and each adds them up. That
  takes one remote call, where a ring takes two for each tensor. `a + b` is the same in any order.
- With more replicas, the order of the additions depends on an element's place in the ring's buffer.
  So the gradients, which TensorFlow has packed already, are left alone, and the flag goes with a
  scalar such as the loss.
"""

import collections
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from ..._tf.rewiring import replace_control_inputs
from ..._tf.speed import replace_input
from ...graphs import reachable
from ..step_graph import StepGraph
from .group import WorkerGroup

# Beyond this, a gather's extra copies cost more than the remote call that it saves.
_LARGEST_PACKED_BYTES = 2**20
# It is added to the instance key of a pack's first member. Strategies count their keys up from 0.
_INSTANCE_KEY_OFFSET = 2**28
_FLAG_TYPES = (tf.float32, tf.float64)
_GATHERED_TYPES = (*_FLAG_TYPES, tf.float16, tf.int32, tf.int64)


class _Reduction(NamedTuple):
    """One all-reduce, which has an op on each of this worker's devices."""

    group_size: int
    group_key: int
    instance_key: int
    ops: list[tf.Operation]

    @property
    def result(self) -> tf.Tensor:
        return self.ops[0].outputs[0]

    @property
    def is_between_two_cpus(self) -> bool:
        device_type = tf.DeviceSpec.from_string(self.ops[0].device).device_type
        return self.group_size == 2 and device_type == "CPU"


def pack_reductions(step: StepGraph, flag: tf.Tensor, group: WorkerGroup) -> tf.Tensor:
    """Rewires the all-reduces of `step`. All workers must call this.

    Returns:
        The share of the workers whose `flag` is true in a step, from 0 to 1.
    """
    packs = _plan(step)
    layout = [[(r.instance_key, r.result.shape.as_list()) for r in pack] for pack in packs]
    carrier = _carrier_of(flag, packs, step)
    digest = hashlib.sha256(repr([layout, carrier and carrier[0].instance_key]).encode())
    if len(set(group.all_gather(digest.hexdigest()))) > 1:
        packs, carrier = [], None  # The workers' graphs differ, so their packs would not fit.
    share = None if carrier else group.mean_in_graph(tf.cast(flag, tf.float32))
    replacements: dict[tf.Operation, tf.Tensor] = {}
    for pack in packs:
        for replica in range(len(pack[0].ops)):
            ops = [reduction.ops[replica] for reduction in pack]
            sums = _reduce_as_one(pack[0], ops, [flag] if pack is carrier else [])
            replacements |= zip(ops, sums, strict=False)
            if pack is carrier and replica == 0:
                share = sums[-1] / pack[0].group_size
    _redirect(step.graph, replacements)
    return share


def _carrier_of(
    flag: tf.Tensor, packs: Sequence[list[_Reduction]], step: StepGraph
) -> list[_Reduction] | None:
    """The last pack that takes a batch anyway. It leaves the most time for working out `flag`."""
    taking_batch = step.effects_behind(reachable([flag.op]).intersection(step.ops))
    for pack in reversed(packs):
        takes_batch = not taking_batch & ~step.effects_before(pack[0].ops)
        if takes_batch and pack[0].result.dtype in _FLAG_TYPES:
            return pack
    return None


def _plan(step: StepGraph) -> list[list[_Reduction]]:
    """The packs. The members of one wait for the same effects, so none waits for another."""
    packs: dict[tuple[int, tf.DType, int], list[_Reduction]] = collections.defaultdict(list)
    scalars = []
    for reduction in _reductions(step):
        dtype, size = reduction.result.dtype, reduction.result.shape.num_elements()
        if not size or size * dtype.size > _LARGEST_PACKED_BYTES:
            continue
        if reduction.is_between_two_cpus and dtype in _GATHERED_TYPES:
            packs[reduction.group_key, dtype, step.effects_before(reduction.ops)].append(reduction)
        elif size == 1 and dtype in _FLAG_TYPES:
            scalars.append([reduction])
    return list(packs.values()) or scalars[-1:]


def _reductions(step: StepGraph) -> list[_Reduction]:
    """The sums that can be packed, in the order of their keys."""
    by_keys = collections.defaultdict(list)
    for op in step.ops:
        if op.type == "CollectiveReduceV2":
            keys = [tf.get_static_value(tensor) for tensor in op.inputs[1:4]]
            if all(key is not None for key in keys):
                by_keys[tuple(map(int, keys))].append(op)

    def can_pack(op: tf.Operation) -> bool:
        is_sum = (op.get_attr("merge_op"), op.get_attr("final_op")) == (b"Add", b"Id")
        uses_nccl = op.get_attr("communication_hint").upper() == b"NCCL"  # Their order is fixed.
        return is_sum and not uses_nccl and step.can_rewire(op)

    return [
        _Reduction(size, group_key, instance_key, ops)
        for (size, group_key, instance_key), ops in sorted(by_keys.items())
        if all(map(can_pack, ops))
    ]


def _reduce_as_one(
    first: _Reduction, ops: Sequence[tf.Operation], flags: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
    """The results of one device's `ops`, followed by the sums of `flags`, from one exchange."""
    settings = {
        "group_size": first.group_size,
        "group_key": first.group_key,
        "instance_key": _INSTANCE_KEY_OFFSET + first.instance_key,
        "ordering_token": [],
        "communication_hint": ops[0].get_attr("communication_hint"),
        "timeout_seconds": ops[0].get_attr("timeout_seconds"),
    }
    waits_for = [earlier for op in ops for earlier in op.control_inputs]
    with tf.name_scope("packed_all_reduce"), tf.device(ops[0].device):
        parts = [op.inputs[0] for op in ops] + [tf.cast(f, first.result.dtype) for f in flags]
        with tf.control_dependencies(waits_for):
            packed = tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
        if first.is_between_two_cpus:
            summed = tf.add(*tf.split(tf.raw_ops.CollectiveGatherV2(input=packed, **settings), 2))
        else:
            summed = tf.raw_ops.CollectiveReduceV2(
                input=packed, merge_op="Add", final_op="Id", **settings
            )
        pieces = tf.split(summed, [part.shape.num_elements() for part in parts])
        return [tf.reshape(piece, part.shape) for piece, part in zip(pieces, parts, strict=True)]


def _redirect(graph: tf.Graph, replacements: dict[tf.Operation, tf.Tensor]) -> None:
    """Makes everything that needs one of the replaced ops use its replacement, in a step or not."""
    controls = {op: tensor.op for op, tensor in replacements.items()}
    for op in graph.get_operations():
        for index, tensor in enumerate(op.inputs):
            if tensor.op in replacements:
                replace_input(op, index, replacements[tensor.op])
        if not controls.keys().isdisjoint(op.control_inputs):
            replace_control_inputs(op, controls)
