"""The training loop that fuses as many steps as its hooks allow."""

import enum
import math
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import reopened
from ..._tf.speed import last_step_of
from ...config import RunConfig
from ...graphs import is_handle, reachable, writes_reference
from ...spec import EstimatorSpec, Nest
from ..hooks.base import Hook, ScheduledHook
from ..role import Lockstep, WorkerRole
from ..runner import Requests, Results
from ..session_wrappers import WatchedSession
from ..training import TrainingLoop
from . import updating_hooks
from .steps import FusedSteps, why_not_fusable

log = tf.get_logger()

_WARN_AFTER_ORDINARY_STEPS = 10


class _Need(enum.IntEnum):
    """What it takes to serve a hook's request, from the cheapest to the dearest."""

    # It fetches the loss or reads variables. That can be done after the fused steps.
    READ_AFTERWARDS = 0
    # It fetches other values that a step computes. The last of the steps is an ordinary one.
    ORDINARY_LAST_STEP = 1
    # It has feeds or options, or runs ops with an effect. No steps can be fused.
    ORDINARY_STEPS_ONLY = 2


class FusedTrainingLoop(TrainingLoop):
    """Takes many steps between one round of hook calls and the next."""

    def __init__(self, spec: EstimatorSpec, config: RunConfig, role: WorkerRole) -> None:
        super().__init__(spec, config, role)
        self._steps_per_execution = config.steps_per_execution or 1
        self._fused: FusedSteps | None = None
        self._needs: dict[tf.Operation, _Need] = {}
        self._ordinary_steps_in_a_row = 0
        self._user_hook_is_running = False
        self._user_hook_changed_state = False

    def prepare(self, session: v1.Session) -> None:
        super().prepare(session)
        self._scheduled_hooks = [hook for hook in self._hooks if isinstance(hook, ScheduledHook)]
        self._stop_hooks = [h for h in self._hooks if isinstance(h, v1.train.StopAtStepHook)]
        self._loss, self._step_after = map(session.graph.as_graph_element, self.fetches)
        self._step_ops = reachable([self._loss.op, self._step_after.op])
        self._lockstep = self._role.lockstep()
        if session.sess_str and not self._lockstep:
            self._warn_not_fused("this task is part of a cluster whose steps are not synchronous")
        elif reason := why_not_fusable(self._step_ops):
            self._warn_not_fused(reason)
        elif self._lockstep:
            self._prepare_lockstep(session, self._lockstep)
        else:
            self._make_room_for_updating_hooks(session.graph)
            results, jit_compile = [self._loss, self._step_after], bool(self._config.jit_compile)
            self._fused = FusedSteps(session, results, self._steps_per_execution, jit_compile)

    def session_for_hooks(self, session: v1.Session) -> v1.Session:
        session = super().session_for_hooks(session)
        return WatchedSession(session, self._note_run_by_hook) if self._fused else session

    def step(self) -> None:
        self._user_hook_is_running = True  # A step begins with the hooks' `before_run`.
        super().step()

    def call_after_run(
        self, hook: Hook, context: v1.train.SessionRunContext, result: v1.train.SessionRunValues
    ) -> None:
        self._user_hook_is_running = not isinstance(hook, ScheduledHook)
        super().call_after_run(hook, context, result)

    def execute(self, requests: Requests) -> Results | None:
        if self._fused and self._steps_per_execution == 1 and not self._fused.is_compiled:
            self._fused = None  # A loop of one step that is not compiled would only cost time.
        fused = self._fused
        if not fused or (self._context.stop_requested and not self._lockstep):
            return super().execute(requests)

        need = max(map(self._need_of, requests.values()), default=_Need.READ_AFTERWARDS)
        if self._user_hook_changed_state:
            need = _Need.ORDINARY_STEPS_ONLY
        self._user_hook_is_running = self._user_hook_changed_state = False
        if self._lockstep:
            return self._execute_in_lockstep(fused, self._lockstep, requests, need)
        pause_step = self._next_pause_step()
        ordinary_steps = int(need == _Need.ORDINARY_LAST_STEP)
        max_fused_steps = self._steps_per_execution - ordinary_steps

        if ordinary_steps and max_fused_steps and pause_step == self.state.step + 1:
            return super().execute(requests)  # Only the ordinary step fits before the pause.
        has_no_room = not max_fused_steps or (ordinary_steps and pause_step <= self.state.step)
        if need == _Need.ORDINARY_STEPS_ONLY or has_no_room:
            self._count_forced_ordinary_step(requests)
            return super().execute(requests)

        self._ordinary_steps_in_a_row = 0
        self._record_many(*fused.run(max_fused_steps, pause_step - ordinary_steps))
        self.stopped = fused.input_ended
        if not ordinary_steps:
            return self._read_results(requests, fused.last_loss)
        if self.stopped or self.state.loss_is_nan or self.state.step >= pause_step:
            return None
        return super().execute(requests)

    def _prepare_lockstep(self, session: v1.Session, lockstep: Lockstep) -> None:
        if reason := lockstep.why_not_fusable():
            self._warn_not_fused(reason)
            return
        if self._config.jit_compile:
            log.warning("Training without `jit_compile`: XLA cannot compile a step across workers.")
        self._make_room_for_updating_hooks(session.graph)
        if self._steps_per_execution > 1:
            # Only the global step can end fused steps early, so it shows its greatest value then.
            with reopened(session.graph):
                step = self._step_after
                step_or_end = tf.where(lockstep.start_fusing(), step.dtype.max, step)
            results = [self._loss, step_or_end]
            self._fused = FusedSteps(session, results, self._steps_per_execution, False)

    def _execute_in_lockstep(
        self, fused: FusedSteps, lockstep: Lockstep, requests: Requests, need: _Need
    ) -> Results | None:
        """Makes the same calls as the other workers, whatever their hooks and this one's need."""
        max_steps = 1 if self._context.stop_requested else self._steps_per_execution
        if need == _Need.ORDINARY_STEPS_ONLY:
            self._count_forced_ordinary_step(requests)
            max_steps = 1
        else:
            self._ordinary_steps_in_a_row = 0
        steps, ordinary_last_step = lockstep.agree_on_call(
            max_steps, self._next_pause_step(), need == _Need.ORDINARY_LAST_STEP
        )
        if steps == 1:
            return super().execute(requests)

        end = self._step_after.dtype.max
        count, (loss, step_or_end) = fused.run(steps - ordinary_last_step, end)
        self._record_many(count, [loss, self._fetcher.run(self._current_step)])
        if not ordinary_last_step:
            return self._read_results(requests, fused.last_loss)
        return None if step_or_end == end or self.state.loss_is_nan else super().execute(requests)

    def _make_room_for_updating_hooks(self, graph: tf.Graph) -> None:
        """Keeps steps from being fused past a hook that has not had its first chance to run."""
        hooks = updating_hooks.programs_own(self._hooks)
        if self._steps_per_execution == 1 or not hooks:
            return
        for hook in hooks:
            if update := updating_hooks.held_update(hook, graph, self._step_ops):
                log.warning(
                    "Training without `steps_per_execution`: %s must take part in every step, "
                    "as it holds the %s op %r.",
                    type(hook).__name__,
                    update.type,
                    update.name,
                )
                self._steps_per_execution = 1
                return
        # A hook may reach an update in another way. One ordinary step will show whether it does.
        self._user_hook_changed_state = updating_hooks.has_spare_update(graph, self._step_ops)

    def _next_pause_step(self) -> int:
        """The first global step at which a hook has something to do."""
        steps = [
            *(hook.next_due_step() for hook in self._scheduled_hooks),
            *map(last_step_of, self._stop_hooks),
            self._step_after.dtype.max,
        ]
        return math.ceil(min(step for step in steps if step is not None))

    def _note_run_by_hook(self, fetches: Nest) -> None:
        """Notices a hook that does a part of each step itself, as those of some GANs do."""
        request = v1.train.SessionRunArgs(fetches)
        if self._user_hook_is_running and self._need_of(request) != _Need.READ_AFTERWARDS:
            self._user_hook_changed_state = True

    def _record_many(self, count: int, values: list[Any]) -> None:
        """Updates the state as if `record` had been called for each of `count` steps."""
        self.runs += count
        self.state.idle_runs += count - 1
        if count > 1 and values[1] > self.state.step:
            self.state.step = values[1] - 1
        self.values = values
        self.record(values)

    def _read_results(self, requests: Requests, last_loss: tf.Tensor) -> Results:
        """Serves requests without taking a step. `last_loss` stands in for the loss."""

        def without_step(fetch: Nest) -> Nest:
            return last_loss if self.session.graph.as_graph_element(fetch) is self._loss else fetch

        wanted = {key: r.fetches for key, r in requests.items() if r.fetches is not None}
        values = self._fetcher.run(tf.nest.map_structure(without_step, wanted)) if wanted else {}
        return {key: self._no_result._replace(results=value) for key, value in values.items()}

    def _need_of(self, request: v1.train.SessionRunArgs) -> _Need:
        if request.feed_dict or request.options:
            return _Need.ORDINARY_STEPS_ONLY
        try:
            leaves = [] if request.fetches is None else tf.nest.flatten(request.fetches)
            elements = [self.session.graph.as_graph_element(leaf) for leaf in leaves]
        except (KeyError, TypeError, ValueError):
            # `Session.run` accepts more than this does, and explains what it does not accept.
            return _Need.ORDINARY_STEPS_ONLY
        ops = [getattr(element, "op", element) for element in elements if element is not self._loss]
        for op in ops:
            if op not in self._needs:
                self._needs[op] = max(map(self._need_of_op, reachable([op])))
        return max((self._needs[op] for op in ops), default=_Need.READ_AFTERWARDS)

    def _need_of_op(self, op: tf.Operation) -> _Need:
        if op is self._loss.op:  # With constant input, no stateful op would show this dependency.
            return _Need.ORDINARY_LAST_STEP
        has_state = op.op_def.is_stateful or writes_reference(op)
        if not has_state or is_handle(op) or op.type == "ReadVariableOp":
            return _Need.READ_AFTERWARDS
        if op in self._step_ops or op.type.startswith(("Assert", "Collective")):
            return _Need.ORDINARY_LAST_STEP
        return _Need.ORDINARY_STEPS_ONLY

    def _count_forced_ordinary_step(self, requests: Requests) -> None:
        self._ordinary_steps_in_a_row += 1
        if self._ordinary_steps_in_a_row == _WARN_AFTER_ORDINARY_STEPS:
            names = [type(hook).__name__ for hook in self._before_run_hooks if id(hook) in requests]
            self._warn_not_fused(f"{' and '.join(names) or 'a hook'} must take part in every step")

    def _warn_not_fused(self, reason: str) -> None:
        settings = []
        if self._steps_per_execution > 1:
            settings.append("`steps_per_execution`")
        if self._config.jit_compile:
            settings.append("`jit_compile`")
        log.warning("Training the ordinary way, without %s: %s.", " or ".join(settings), reason)
