"""Runs many training steps in one call into the runtime, and compiles them with XLA.

The ops of a step are copied into a `While` loop. The originals stay, on the same variables and
the same input, so fused and ordinary steps can take turns.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import reopened
from .._tf.speed import config_of, prepare_call, while_loop
from ..graphs import Excerpt, Slot, before, is_handle, is_reference, reachable
from .fetching import Race, can_run_inline

log = tf.get_logger()

_NOT_COMPILED = "Training without `jit_compile`: %s"
_BY_REFERENCE = "it passes state by reference"
_UNFUSABLE = [
    ("Variable(V2)?$", f"{_BY_REFERENCE}. Call tf.compat.v1.enable_resource_variables() first"),
    ("Switch|Enter", "it is v1 control flow. Call tf.compat.v1.enable_control_flow_v2() first"),
    ("Placeholder(V2)?$", "each step needs it fed"),
]


def obstacle(ops: set[tf.Operation]) -> str | None:
    """Says which of `ops` cannot be copied into a loop, and why."""
    ordered = sorted(ops, key=lambda op: op.name)
    found = [(op, why) for op in ordered for kind, why in _UNFUSABLE if re.match(kind, op.type)]
    found += [(op, _BY_REFERENCE) for op in ordered if any(map(is_reference, op.outputs))]
    for op, why in found:
        return f"the {op.type} op {op.name!r} cannot be fused, as {why}"
    return None


class FusedSteps:
    """Repeats the step that gives `results`, which are the loss and the global step after it.

    Attributes:
        last_loss: A tensor that gives the loss of the latest fused step.
        input_ended: Whether a call has run into the end of the input.
    """

    def __init__(
        self, session: v1.Session, results: Sequence[tf.Tensor], most: int, compiled: bool
    ) -> None:
        self.input_ended = False
        self._session = session
        self._results = results
        self._most = most
        self._ops = reachable(tensor.op for tensor in results)
        self._compiled = compiled
        self._done = 0
        with reopened(session.graph), tf.name_scope("fused_steps/"):
            # A call that fails returns nothing, so each step leaves its outcome behind.
            self._outcome = [Slot(dtype) for dtype in (tf.int64, *(t.dtype for t in results))]
            self._read_outcome = [slot.read() for slot in self._outcome]
            self.last_loss = self._read_outcome[1]
            start = [self._outcome[0].write(np.int64(0))]
            if compiled:
                self._prepare_input, self._model = _split(session.graph, self._ops)
                self._compiled = _is_on_one_device(self._model.ops)
            if self._compiled:
                self._staged = [Slot(tensor.dtype) for tensor in self._model.inputs]
                self._staged_for = Slot(tf.int64)
                start.append(self._staged_for.write(np.int64(-1)))
            self._call = self._loop(self._compiled_step if self._compiled else self._plain_step)
        session.run(start)

    def run(self, most: int, until: int) -> tuple[int, list[Any]]:
        """Takes from one to `most` steps, and none after a NaN loss or the global step `until`.

        Returns how many it took, and the results of the last.
        """
        began = self._done
        try:
            self._done, *results = self._call(np.array([began, began + most, until], np.int64))
        except tf.errors.OpError as error:
            self._done = self._session.run(self._read_outcome[0])
            if isinstance(error, tf.errors.OutOfRangeError) and self._done > began:
                self.input_ended = True
            elif not (self._compiled and self._step_without_xla(error)):
                raise
            self._done, *results = self._session.run(self._read_outcome)
        return int(self._done - began), results

    def _loop(self, step: Callable[[tf.Tensor], list[tf.Tensor]]) -> Callable[..., list[Any]]:
        loss, global_step = self._results
        bounds = v1.placeholder(tf.int64, [3])
        first, last, until = tf.unstack(bounds)

        def goes_on(done: tf.Tensor, loss: tf.Tensor, global_step: tf.Tensor) -> tf.Tensor:
            return (done < last) & (tf.cast(global_step, tf.int64) < until) & tf.equal(loss, loss)

        ends = while_loop(
            goes_on,
            lambda done, *_: self._record(done, step(done)),
            [first, tf.zeros([], loss.dtype), tf.cast(until - 1, global_step.dtype)],
            parallel_iterations=1,
        )
        session, what = self._session, [[end.name for end in ends], [], [bounds.name]]
        # There is no race to run: a compiled step is one op, and a timeout needs the pool.
        if self._compiled or config_of(session).operation_timeout_in_ms:
            return prepare_call(session, *what, inline=can_run_inline(session), steps=self._most)
        race = Race(session, *what, steps=lambda ends, bounds: ends[0] - bounds[0])
        return lambda bounds: race.run(bounds)

    def _record(self, done: tf.Tensor, results: list[tf.Tensor]) -> list[tf.Tensor]:
        with tf.control_dependencies(results):
            outcome = [done + 1, *(tf.reshape(result, []) for result in results)]
        writes = [slot.write(value) for slot, value in zip(self._outcome, outcome, strict=True)]
        with tf.control_dependencies(writes):
            return [tf.identity(outcome[0]), *outcome[1:]]

    def _plain_step(self, done: tf.Tensor) -> list[tf.Tensor]:
        return Excerpt(self._session.graph, self._ops).repeat([], self._results)[0]

    def _compiled_step(self, done: tf.Tensor) -> list[tf.Tensor]:
        batch, ops = self._prepare_input.repeat([], self._model.inputs)
        writes = [slot.write(value) for slot, value in zip(self._staged, batch, strict=True)]
        with tf.control_dependencies([*ops, *writes]):
            staged = self._staged_for.write(done)

        @tf.function(jit_compile=True, autograph=False)
        def compiled_step(*inputs: tf.Tensor) -> list[tf.Tensor]:
            return self._model.repeat(inputs, self._results, for_xla=True)[0]

        with tf.control_dependencies([staged]):
            return compiled_step(*batch)

    def _step_without_xla(self, error: tf.errors.OpError) -> bool:
        """If it was the compiled part that failed, trains on its batch, and gives up on XLA."""
        with reopened(self._session.graph), tf.name_scope("fused_steps/"):
            if self._session.run(self._staged_for.read()) != self._done:
                return False
            results, _ = self._model.repeat([slot.read() for slot in self._staged], self._results)
            self._session.run(self._record(tf.constant(self._done, tf.int64), results))
            self._compiled = False
            self._call = self._loop(self._plain_step)
        if unknown := re.search(r"No registered '(\w+)'.*?{{node (?:step/)?(.*?)}}", error.message):
            log.warning(_NOT_COMPILED, f"XLA lacks the {unknown[1]} op {unknown[2]!r}.")
        else:
            log.warning(_NOT_COMPILED, error.message)
        return True


def _split(graph: tf.Graph, ops: set[tf.Operation]) -> tuple[Excerpt, Excerpt]:
    """Parts a step into what reads and transforms the input, and the rest, which XLA gets."""
    after: dict[tf.Operation, list[tf.Operation]] = {op: [] for op in ops}
    for op in ops:
        for earlier in before(op):
            after[earlier].append(op)
    uses = [(handle.type, op) for handle in filter(is_handle, ops) for op in after[handle]]
    reads = [op for kind, op in uses if kind == "VarHandleOp" and op.type != "AssignVariableOp"]
    sources = [op for kind, op in uses if kind != "VarHandleOp"]
    sources += [op for op in ops if "PyFunc" in op.type]
    of_input = reachable(sources, after.__getitem__) - reachable(reads, after.__getitem__)
    # XLA can make a tensor list, such as the input of an RNN, but cannot be given one.
    lists = [t.op for op in ops - of_input for t in op.inputs if t.dtype == tf.variant]
    outside = reachable(of_input - reachable(lists, after.__getitem__))
    inside = {op for op in ops if op not in outside or op.type == "Const"}
    return Excerpt(graph, outside), Excerpt(graph, inside)


def _is_on_one_device(ops: list[tf.Operation]) -> bool:
    """Warns if it is not."""
    users: dict[tuple[str, int], tf.Operation] = {}
    for op in ops:
        for handle in (tensor.op for tensor in op.inputs if is_handle(tensor.op)):
            if (device := tf.DeviceSpec.from_string(handle.device)).device_type:
                users.setdefault((device.device_type, device.device_index or 0), handle)
    if len(users) > 1:
        where = " and ".join(f"{op.name!r} on {op.device}" for op in [*users.values()][:2])
        log.warning(_NOT_COMPILED, f"XLA compiles for one device, but the step uses {where}.")
    return len(users) <= 1
