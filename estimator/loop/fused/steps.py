"""Runs many training steps in one call into the runtime, compiled by XLA if that is wanted.

The ops of a step are copied into a loop. The originals stay, on the same variables and
the same input, so fused and ordinary steps can take turns.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import reopened
from ..._tf.speed import config_of, hidden_from_sessions, prepare_call, while_loop
from ...graphs import ScratchVariable, Subgraph, op_types, reachable
from ..fetching import ExecutorTuner, PreparedCall, can_run_inline
from . import v1_control_flow, xla, xla_arithmetic

log = tf.get_logger()

_NOT_COMPILED = "Training without `jit_compile`: %s"


def why_not_fusable(ops: set[tf.Operation]) -> str | None:
    """Says why the step that `ops` make up cannot be copied into a loop, or returns None."""
    for op in sorted(ops, key=lambda op: op.name):
        if op.type in ("Placeholder", "PlaceholderV2"):
            return f"the {op.type} op {op.name!r} cannot be fused, as each step needs it fed"
    # Horovod's optimizer puts its ops inside branches, so they need not be among `ops`.
    if any(kind.startswith("Horovod") for kind in op_types(next(iter(ops)).graph)):
        return "Horovod's ranks find each other's ops by name, and fusing would rename them"
    return None


class FusedSteps:
    """Repeats a training step inside the graph.

    Args:
        session: The training session.
        results: The loss of a step, and the global step after it. Fetching them takes the step.
        max_steps: The most steps that one call will take.
        jit_compile: Whether XLA compiles the step.

    Attributes:
        last_loss: A tensor that gives the loss of the latest fused step, once there is one.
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
        self._compiled = self._split_for_xla() if jit_compile else None
        self._steps_done = 0
        self._call: PreparedCall | None = None
        self._outcome: list[ScratchVariable] = []
        if not jit_compile:
            self._prepare_call()

    @property
    def is_compiled(self) -> bool:
        """Whether XLA is in use. It turns False if XLA fails."""
        return self._compiled is not None

    def run(self, max_steps: int, until_step: int) -> tuple[int, list[Any]]:
        """Takes from one to `max_steps` steps. It stops at a NaN loss, and at `until_step`.

        Returns:
            How many steps it took, and the loss and the global step of the last one.
        """
        first, call = self._steps_done, self._call or self._prepare_call()
        try:
            bounds = np.array([first, first + max_steps, until_step], np.int64)
            self._steps_done, *results = call(bounds)
        except tf.errors.OpError as error:
            self._steps_done = self._session.run(self._read_outcome[0])
            if isinstance(error, tf.errors.OutOfRangeError) and self._steps_done > first:
                self.input_ended = True
            elif not self._fall_back_from_xla(error):
                raise
            self._steps_done, *results = self._session.run(self._read_outcome)
        return int(self._steps_done - first), results

    def _split_for_xla(self) -> xla.CompiledStep | None:
        only_arithmetic = xla_arithmetic.is_needed_for(self._ops)
        kind = xla_arithmetic.ArithmeticOfStep if only_arithmetic else xla.WholeStep
        try:
            return kind(self._session, self._ops, self._results)
        except xla.NotCompilable as reason:
            log.warning(_NOT_COMPILED, reason)
            return None

    def _prepare_call(self) -> PreparedCall:
        """Builds the loop.

        Under `jit_compile` this waits for `run`, because if XLA cannot be used the caller may
        prefer ordinary steps. The graph then stays as it was.
        """
        with reopened(self._session.graph), tf.name_scope("fused_steps/"):
            initializers = [] if self._outcome else self._add_scratch_variables()
            self._call = self._build_loop()
        self._session.run(initializers)
        return self._call

    def _add_scratch_variables(self) -> list[tf.Operation]:
        """Returns the ops that initialize them."""
        # A call that fails returns nothing. So each step stores its outcome, which is the number
        # of steps done so far, the loss and the global step.
        dtypes = (tf.int64, *(tensor.dtype.base_dtype for tensor in self._results))
        self._outcome = [ScratchVariable(dtype) for dtype in dtypes]
        self._read_outcome = [variable.read() for variable in self._outcome]
        self.last_loss = self._read_outcome[1]
        initializers = [self._outcome[0].write(np.int64(0))]
        if self._compiled:
            self._held = xla.HeldBatch(self._compiled.after_batch.inputs)
            initializers.append(self._held.release())
        return initializers

    def _build_loop(self) -> PreparedCall:
        loss, global_step = self._results
        bounds = v1.placeholder(tf.int64, [3])
        first, last, until_step = tf.unstack(bounds)

        def should_continue(done: tf.Tensor, loss: tf.Tensor, global_step: tf.Tensor) -> tf.Tensor:
            is_not_nan = tf.equal(loss, loss)
            return (done < last) & (tf.cast(global_step, tf.int64) < until_step) & is_not_nan

        loop: Callable[..., list[tf.Tensor]] = functools.partial(while_loop, parallel_iterations=1)
        if v1_control_flow.is_needed_for(self._ops):
            loop = v1_control_flow.while_loop
        # The initial loss and global step are made up, so that the first step is always taken.
        made_up = [tf.zeros([], loss.dtype.base_dtype), tf.cast(until_step - 1, global_step.dtype)]
        with hidden_from_sessions(self._session.graph):
            outcome = loop(
                should_continue,
                lambda done, *_: self._store_outcome(done, self._step()),
                [first, *made_up],
            )
        session, fetches, feeds = self._session, [t.name for t in outcome], [bounds.name]
        # There is nothing to tune if the step is one compiled op, or if a timeout needs the pool.
        if isinstance(self._compiled, xla.WholeStep) or config_of(session).operation_timeout_in_ms:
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

    def _step(self) -> list[tf.Tensor]:
        if self._compiled:
            return self._compiled.build(self._held)
        results, _ = Subgraph(self._session.graph, self._ops).copy([], self._results)
        return results

    def _fall_back_from_xla(self, error: tf.errors.OpError) -> bool:
        """Trains on the held batch without XLA, and leaves XLA out from then on.

        Returns:
            False if the error did not come from the compiled part of the step.
        """
        with reopened(self._session.graph), tf.name_scope("fused_steps/"):
            if not self._compiled or not self._session.run(self._held.is_held()):
                return False
            results, _ = self._compiled.after_batch.copy(self._held.read(), self._results)
            self._session.run(self._store_outcome(tf.constant(self._steps_done, tf.int64), results))
        self._compiled = self._call = None
        log.warning(_NOT_COMPILED, xla.why_compilation_failed(error))
        return True
