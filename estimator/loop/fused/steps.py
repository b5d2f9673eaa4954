"""Runs many training steps in one call into the runtime, compiled by XLA if that is wanted.

The ops of a step are copied into a `While` loop. The originals stay, on the same variables and
the same input, so fused and ordinary steps can take turns.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import reopened
from ..._tf.speed import config_of, prepare_call, while_loop
from ...graphs import ScratchVariable, Subgraph, is_reference, reachable
from ..fetching import ExecutorTuner, PreparedCall, can_run_inline
from . import xla

log = tf.get_logger()

_NOT_COMPILED = "Training without `jit_compile`: %s"
_BY_REFERENCE = "it passes state by reference"
# Patterns for the types of ops that cannot be copied into a loop, each with the reason.
_UNFUSABLE = [
    ("Variable(V2)?$", f"{_BY_REFERENCE}. Call tf.compat.v1.enable_resource_variables() first"),
    ("Switch|Enter", "it is v1 control flow. Call tf.compat.v1.enable_control_flow_v2() first"),
    ("Placeholder(V2)?$", "each step needs it fed"),
]


def why_not_fusable(ops: set[tf.Operation]) -> str | None:
    """Says which of `ops` cannot be copied into a loop and why, or returns None if all can."""
    ordered = sorted(ops, key=lambda op: op.name)
    found = [(op, why) for op in ordered for kind, why in _UNFUSABLE if re.match(kind, op.type)]
    found += [(op, _BY_REFERENCE) for op in ordered if any(map(is_reference, op.outputs))]
    if not found:
        return None
    op, why = found[0]
    return f"the {op.type} op {op.name!r} cannot be fused, as {why}"


class FusedSteps:
    """Repeats a training step inside the graph.

    Args:
        session: The training session.
        results: The loss of a step, and the global step after it. Fetching them takes the step.
        max_steps: The most steps that one call will take.
        jit_compile: Whether XLA compiles the step.

    Attributes:
        last_loss: A tensor that gives the loss of the latest fused step.
        input_ended: Whether a call has run into the end of the input.
    """

    def __init__(
        self, session: v1.Session, results: Sequence[tf.Tensor], max_steps: int, jit_compile: bool
    ) -> None:
        self.input_ended = False
        self._session = session
        self._results = results
        self._max_steps = max_steps
        self._ops = reachable(tensor.op for tensor in results)
        self._compiled = jit_compile
        self._steps_done = 0
        with reopened(session.graph), tf.name_scope("fused_steps/"):
            # A call that fails returns nothing. So each step stores its outcome, which is the
            # number of steps done so far, the loss and the global step.
            dtypes = (tf.int64, *(tensor.dtype for tensor in results))
            self._outcome = [ScratchVariable(dtype) for dtype in dtypes]
            self._read_outcome = [variable.read() for variable in self._outcome]
            self.last_loss = self._read_outcome[1]
            initializers = [self._outcome[0].write(np.int64(0))]
            if jit_compile:
                self._input, self._model = xla.split_step(session.graph, self._ops, results)
                if reason := xla.why_not_compilable(self._model):
                    log.warning(_NOT_COMPILED, reason)
                    self._compiled = False
            if self._compiled:
                # Each batch is stored too, so that it is not lost if XLA fails to compile for it.
                self._batch = [ScratchVariable(tensor.dtype) for tensor in self._model.inputs]
                self._batch_number = ScratchVariable(tf.int64)
                initializers.append(self._batch_number.write(np.int64(-1)))
            self._call = self._build_loop(self._compiled_step if self._compiled else self._step)
        session.run(initializers)

    def run(self, max_steps: int, until_step: int) -> tuple[int, list[Any]]:
        """Takes from one to `max_steps` steps. It stops at a NaN loss, and at `until_step`.

        Returns:
            How many steps it took, and the loss and the global step of the last one.
        """
        first = self._steps_done
        try:
            bounds = np.array([first, first + max_steps, until_step], np.int64)
            self._steps_done, *results = self._call(bounds)
        except tf.errors.OpError as error:
            self._steps_done = self._session.run(self._read_outcome[0])
            if isinstance(error, tf.errors.OutOfRangeError) and self._steps_done > first:
                self.input_ended = True
            elif not (self._compiled and self._fall_back_from_xla(error)):
                raise
            self._steps_done, *results = self._session.run(self._read_outcome)
        return int(self._steps_done - first), results

    def _build_loop(self, step: Callable[[tf.Tensor], list[tf.Tensor]]) -> PreparedCall:
        loss, global_step = self._results
        bounds = v1.placeholder(tf.int64, [3])
        first, last, until_step = tf.unstack(bounds)

        def should_continue(done: tf.Tensor, loss: tf.Tensor, global_step: tf.Tensor) -> tf.Tensor:
            is_not_nan = tf.equal(loss, loss)
            return (done < last) & (tf.cast(global_step, tf.int64) < until_step) & is_not_nan

        # The initial loss and global step are made up, so that the first step is always taken.
        outcome = while_loop(
            should_continue,
            lambda done, *_: self._store_outcome(done, step(done)),
            [first, tf.zeros([], loss.dtype), tf.cast(until_step - 1, global_step.dtype)],
            parallel_iterations=1,
        )
        session, fetches, feeds = self._session, [t.name for t in outcome], [bounds.name]
        # There is nothing to tune if the step is one compiled op, or if a timeout needs the pool.
        if self._compiled or config_of(session).operation_timeout_in_ms:
            inline = can_run_inline(session)
            return prepare_call(session, fetches, [], feeds, inline=inline, steps=self._max_steps)
        tuner = ExecutorTuner(
            session, fetches, [], feeds, count_steps=lambda outcome, bounds: outcome[0] - bounds[0]
        )
        return lambda bounds: tuner.run(bounds)

    def _store_outcome(self, done: tf.Tensor, results: list[tf.Tensor]) -> list[tf.Tensor]:
        with tf.control_dependencies(results):
            outcome = [done + 1, *(tf.reshape(result, []) for result in results)]
        writes = [stored.write(value) for stored, value in zip(self._outcome, outcome, strict=True)]
        with tf.control_dependencies(writes):
            return [tf.identity(outcome[0]), *outcome[1:]]

    def _step(self, done: tf.Tensor) -> list[tf.Tensor]:
        results, _ = Subgraph(self._session.graph, self._ops).copy([], self._results)
        return results

    def _compiled_step(self, done: tf.Tensor) -> list[tf.Tensor]:
        batch, input_ops = self._input.copy([], self._model.inputs)
        writes = [stored.write(value) for stored, value in zip(self._batch, batch, strict=True)]
        with tf.control_dependencies([*input_ops, *writes]):
            batch_is_stored = self._batch_number.write(done)

        @tf.function(jit_compile=True, autograph=False)
        def compiled_step(*inputs: tf.Tensor) -> list[tf.Tensor]:
            results, _ = self._model.copy(inputs, self._results, for_xla=True)
            return results

        with tf.control_dependencies([batch_is_stored]):
            return compiled_step(*batch)

    def _fall_back_from_xla(self, error: tf.errors.OpError) -> bool:
        """Trains on the stored batch without XLA, and leaves XLA out from then on.

        Returns:
            False if the error came from the input, and not from the compiled part of the step.
        """
        with reopened(self._session.graph), tf.name_scope("fused_steps/"):
            if self._session.run(self._batch_number.read()) != self._steps_done:
                return False
            results, _ = self._model.copy([stored.read() for stored in self._batch], self._results)
            self._session.run(self._store_outcome(tf.constant(self._steps_done, tf.int64), results))
            self._compiled = False
            self._call = self._build_loop(self._step)
        log.warning(_NOT_COMPILED, xla.why_compilation_failed(error))
        return True
