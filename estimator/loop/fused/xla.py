"""What the two ways of compiling a training step share, and the way that compiles all of it."""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

import tensorflow as tf
from tensorflow.compat import v1

from ...graphs import ScratchVariable, Subgraph, before, is_handle, reachable

RANDOM = re.compile("Random(Uniform|UniformInt|StandardNormal)$|TruncatedNormal$")


class NotCompilable(Exception):
    """A step cannot be compiled. The message is a sentence that says why."""


class HeldBatch:
    """Keeps a batch while XLA works on it, so that it is not lost if XLA fails to compile.

    Args:
        tensors: The tensors of the original step that make up a batch.
    """

    def __init__(self, tensors: Sequence[tf.Tensor]) -> None:
        self._values = [ScratchVariable(tensor.dtype.base_dtype) for tensor in tensors]
        self._is_held = ScratchVariable(tf.bool)

    def hold(self, values: Sequence[tf.Tensor], after: Iterable[tf.Operation]) -> tf.Operation:
        """Stores a batch. It counts as held once the ops `after` have run too."""
        writes = [stored.write(value) for stored, value in zip(self._values, values, strict=True)]
        with tf.control_dependencies([*after, *writes]):
            return self._is_held.write(True)

    def release(self) -> tf.Operation:
        return self._is_held.write(False)

    def is_held(self) -> tf.Tensor:
        return self._is_held.read()

    def read(self) -> list[tf.Tensor]:
        return [stored.read() for stored in self._values]


class CompiledStep(Protocol):
    """A training step of which XLA compiles some part.

    Attributes:
        after_batch: The ops that take the step from a batch, which is their inputs.
    """

    after_batch: Subgraph

    def build(self, held: HeldBatch) -> list[tf.Tensor]:
        """Adds a copy of the step to the default graph, and returns its results."""


def draws_for_tensorflow(session: v1.Session, ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    """The random ops to treat as input. On a CPU, XLA draws numbers slower than TensorFlow."""
    if any(device.device_type != "CPU" for device in session.list_devices()):
        return []
    return [op for op in ops if RANDOM.match(op.type)]


def call_compiled(
    part: Subgraph, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
    """Like `part.copy`, but the copy is one op that XLA compiles when it first runs."""

    @tf.function(jit_compile=True, autograph=False)
    def compiled_step(*arguments: tf.Tensor) -> list[tf.Tensor]:
        results, _ = part.copy(arguments, outputs, for_xla=True)
        return results

    return compiled_step(*inputs)


class WholeStep:
    """Compiles all of a step but the ops that read and transform its input.

    XLA then updates the variables in place. It can do so only for resource variables.

    Args:
        session: The training session.
        ops: The ops of the step.
        results: The tensors that the step gives.

    Raises:
        NotCompilable: If the step's variables are on several devices.
    """

    def __init__(
        self, session: v1.Session, ops: set[tf.Operation], results: Sequence[tf.Tensor]
    ) -> None:
        graph, consumers = session.graph, consumers_of(ops)

        def downstream(roots: list[tf.Operation]) -> set[tf.Operation]:
            return reachable(roots, consumers.__getitem__)

        uses = [(handle.type, op) for handle in filter(is_handle, ops) for op in consumers[handle]]
        reads = [op for kind, op in uses if kind == "VarHandleOp" and op.type != "AssignVariableOp"]
        sources = [op for kind, op in uses if kind != "VarHandleOp"]
        sources += [op for op in ops if "PyFunc" in op.type]
        sources += draws_for_tensorflow(session, ops)
        input_only = downstream(sources) - downstream(reads)
        # XLA can make a tensor list, such as the input of an RNN, but cannot be given one.
        lists = [t.op for op in ops - input_only for t in op.inputs if t.dtype == tf.variant]
        input_ops = reachable(input_only - downstream(lists))
        model_ops = {op for op in ops if op not in input_ops or op.type == "Const"}
        self._input, self._results = Subgraph(graph, input_ops), results
        self.after_batch = Subgraph(graph, model_ops, results)
        used = [tensor.op for op in self.after_batch.ops for tensor in op.inputs]
        check_one_device(filter(is_handle, used))

    def build(self, held: HeldBatch) -> list[tf.Tensor]:
        batch, input_ops = self._input.copy([], self.after_batch.inputs)
        with tf.control_dependencies([held.hold(batch, input_ops)]):
            results = call_compiled(self.after_batch, batch, self._results)
        with tf.control_dependencies(results):
            released = held.release()
        with tf.control_dependencies([released]):
            return [tf.identity(result) for result in results]


def consumers_of(ops: set[tf.Operation]) -> dict[tf.Operation, list[tf.Operation]]:
    """For each op of a whole step, those that wait for it."""
    consumers: dict[tf.Operation, list[tf.Operation]] = {op: [] for op in ops}
    for op in ops:
        for earlier in before(op):
            consumers[earlier].append(op)
    return consumers


def check_one_device(ops: Iterable[tf.Operation]) -> None:
    """Raises `NotCompilable` if two of `ops` are on different devices."""
    by_device: dict[tuple[str, int], tf.Operation] = {}
    for op in ops:
        if (device := tf.DeviceSpec.from_string(op.device)).device_type:
            by_device.setdefault((device.device_type, device.device_index or 0), op)
    if len(by_device) > 1:
        examples = " and ".join(f"{op.name!r} on {op.device}" for op in [*by_device.values()][:2])
        raise NotCompilable(f"XLA compiles for one device, but the step uses {examples}.")


def why_compilation_failed(error: tf.errors.OpError) -> str:
    """The message of `error`, shortened if it is about an op that XLA does not have."""
    unknown = re.search(r"No registered '(\w+)'.*?{{node (?:step/)?(.*?)}}", error.message)
    return f"XLA lacks the {unknown[1]} op {unknown[2]!r}." if unknown else error.message
