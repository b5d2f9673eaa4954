"""The training loop under `steps_per_execution` or `jit_compile`: which steps may be fused."""

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import last_step_of
from ..graphs import is_handle, reachable
from .fusing import FusedSteps, obstacle
from .runner import Answers, Duty, Hook
from .training import TrainingLoop

log = tf.get_logger()

_WARN_AFTER_ORDINARY_STEPS = 10


class _Need(enum.IntEnum):
    """What it takes to answer the hooks' requests."""

    READ = 0  # The loss, or values of variables: read them after the call.
    LAST_STEP = 1  # Other values of a step: end the call with an ordinary one.
    EVERY_STEP = 2  # Feeds, options, or ops with an effect: take one ordinary step and no more.


class FusedTrainingLoop(TrainingLoop):
    """Takes many steps between one round of hooks and the next."""

    _fused: FusedSteps | None = None
    _watching = False  # Whether what the session runs now is run by a hook of the user's.
    _hook_updated = False  # Whether one has changed the model's state since the last call.

    def steps(self, hooks: Sequence[Hook], *rest: Any) -> Any:
        self._duties = [hook for hook in hooks if isinstance(hook, Duty)]
        self._stops = [hook for hook in hooks if isinstance(hook, v1.train.StopAtStepHook)]
        self._most = self._config.steps_per_execution or 1
        self._needs: dict[tf.Operation, _Need] = {}
        self._ordinary_in_a_row = 0
        return super().steps(hooks, *rest)

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        super().after_create_session(session, coord)
        self._results = [session.graph.as_graph_element(fetch) for fetch in self.fetches]
        self._step_ops = reachable(tensor.op for tensor in self._results)
        fault = "this task is part of a cluster" if session.sess_str else obstacle(self._step_ops)
        if fault:
            self._warn(fault)
        else:
            compiled = bool(self._config.jit_compile)
            self._fused = FusedSteps(session, self._results, self._most, compiled)
            session.run = functools.partial(self._watched_run, session.run)

    def step(self) -> None:
        self._watching = True
        super().step()

    def notify(self, hook: Hook, context: v1.train.SessionRunContext, answer: Any) -> None:
        self._watching = not isinstance(hook, Duty)
        super().notify(hook, context, answer)

    def execute(self, requests: dict[int, Any]) -> Answers | None:
        if not (fused := self._fused) or self._context.stop_requested:
            return super().execute(requests)
        least = _Need.EVERY_STEP if self._hook_updated else _Need.READ
        need = max([least, *map(self._need_of, requests.values())])
        self._watching = self._hook_updated = False
        due = [*(duty.due_at() for duty in self._duties), *map(last_step_of, self._stops)]
        until = math.ceil(min(s for s in (*due, self._results[1].dtype.max) if s is not None))
        spared = int(need == _Need.LAST_STEP)
        most = self._most - spared
        if spared and most and until == self.state.step + 1:
            return super().execute(requests)
        if need == _Need.EVERY_STEP or not most or (spared and until <= self.state.step):
            self._ordinary_in_a_row += 1
            if self._ordinary_in_a_row == _WARN_AFTER_ORDINARY_STEPS:
                askers = [type(hook).__name__ for hook in self._before if id(hook) in requests]
                self._warn(f"{' and '.join(askers) or 'a hook'} must take part in every step")
            return super().execute(requests)
        self._ordinary_in_a_row = 0
        self._observe_many(*fused.run(most, until - spared))
        self.stopped = fused.input_ended
        if not spared:
            return self._read_for(requests, fused.last_loss)
        if self.stopped or self.state.diverged or self.state.step >= until:
            return None
        return super().execute(requests)

    def _watched_run(self, run: Any, fetches: Any, *rest: Any, **options: Any) -> Any:
        """Some models, such as GANs, do part of each step in a hook."""
        if self._watching and self._need_of(v1.train.SessionRunArgs(fetches)) != _Need.READ:
            self._hook_updated = True
        return run(fetches, *rest, **options)

    def _observe_many(self, count: int, values: list[Any]) -> None:
        self.runs += count
        self.state.idle_runs += count - 1
        if count > 1 and values[1] > self.state.step:
            self.state.step = values[1] - 1
        self.values = values
        self.observe(values)

    def _read_for(self, requests: dict[int, Any], last_loss: tf.Tensor) -> Answers:
        def readable(fetch: Any) -> Any:
            element = self.session.graph.as_graph_element(fetch)
            return last_loss if element is self._results[0] else fetch

        wanted = {key: r.fetches for key, r in requests.items() if r.fetches is not None}
        found = self._fetcher.run(tf.nest.map_structure(readable, wanted)) if wanted else {}
        return {key: self._nothing._replace(results=value) for key, value in found.items()}

    def _need_of(self, request: v1.train.SessionRunArgs) -> _Need:
        if request.feed_dict or request.options:
            return _Need.EVERY_STEP
        try:
            leaves = [] if request.fetches is None else tf.nest.flatten(request.fetches)
            elements = [self.session.graph.as_graph_element(leaf) for leaf in leaves]
        except (KeyError, TypeError, ValueError):  # `Session.run` takes it, or says why not.
            return _Need.EVERY_STEP
        ops = [getattr(e, "op", e) for e in elements if e is not self._results[0]]
        for op in ops:
            if op not in self._needs:
                self._needs[op] = max(map(self._need_to_run, reachable([op])))
        return max((self._needs[op] for op in ops), default=_Need.READ)

    def _need_to_run(self, op: tf.Operation) -> _Need:
        if op is self._results[0].op:  # With constant input, no other op would tell.
            return _Need.LAST_STEP
        if not op.op_def.is_stateful or is_handle(op) or op.type == "ReadVariableOp":
            return _Need.READ
        return _Need.LAST_STEP if op in self._step_ops or op.type == "Assert" else _Need.EVERY_STEP

    def _warn(self, reason: str) -> None:
        names = [
            *["`steps_per_execution`"] * (self._most > 1),
            *["`jit_compile`"] * bool(self._config.jit_compile),
        ]
        log.warning("Training the ordinary way, without %s: %s.", " or ".join(names), reason)
