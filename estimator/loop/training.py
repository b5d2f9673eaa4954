"""The training loop. It runs `train_op`, and keeps the state that the built-in hooks read."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import user_init_fn
from ..config import RunConfig
from ..spec import EstimatorSpec
from . import learning_rates
from .hooks.base import Hook, ScheduledHook, is_programs_own, overrides
from .hooks.checkpoint_scheduler import CheckpointScheduler
from .hooks.order import training_hooks
from .role import WorkerRole
from .runner import Runner
from .state import TrainingState

_SAVING_HOOKS = (CheckpointScheduler, v1.train.CheckpointSaverHook)


class TrainingLoop(Runner):
    """Trains the default graph's model until a hook asks to stop or the input ends."""

    def __init__(self, spec: EstimatorSpec, config: RunConfig, role: WorkerRole) -> None:
        global_step = v1.train.get_global_step()
        train_op = v1.get_default_graph().as_graph_element(spec.train_op)
        with tf.device(global_step.device):
            self._current_step = global_step.read_value()
            # Fetching this runs `train_op`, and gives the global step that it leaves behind.
            with tf.control_dependencies([train_op]):
                step_after_training = global_step.read_value()
        super().__init__([spec.loss, step_after_training], [spec.train_op, spec.loss])
        self.state = TrainingState()
        self._spec = spec
        self._config = config
        self._role = role

    def run(
        self,
        input_hooks: Sequence[Hook],
        user_hooks: Sequence[Hook],
        listeners: Sequence[v1.train.CheckpointSaverListener],
    ) -> np.floating | None:
        """Trains, and returns the last loss, or None if there was no step."""
        spec, config, role, state = self._spec, self._config, self._role, self.state
        self._weights = weights = role.weight_source(config.model_dir)
        given = [*user_hooks, *listeners, *spec.training_hooks, *spec.training_chief_hooks]
        self._has_own_hooks = any(map(is_programs_own, given)) or bool(user_init_fn(spec.scaffold))
        with contextlib.ExitStack() as cleanup:
            hooks = training_hooks(
                spec, config, role, state, weights, input_hooks, user_hooks, listeners, cleanup
            )
            self._hooks_may_advance_step = any(
                overrides(hook, "before_run") and not isinstance(hook, ScheduledHook)
                for hook in hooks
            )
            hooks = role.prepare_step(self.fetches, hooks)
            for _ in self.steps(hooks, spec.scaffold, weights, role.target):
                pass
        if not state.runs and not self.stopped:
            tf.get_logger().warning(
                "Training took no steps, because the input was empty. The likely causes are a "
                "file pattern that matches nothing, a filter or `drop_remainder` that leaves no "
                "batch, or a saved input position that is already at the end."
            )
        return state.loss

    def prepare(self, session: v1.Session) -> None:
        super().prepare(session)
        self.state.step = session.run(self._current_step)

    def session_for_hooks(self, session: v1.Session) -> v1.Session:
        return self._role.session_for_hooks(session)

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        if checkpoint := self._weights.restored:
            learning_rates.warn_if_overridden(
                session, checkpoint, has_own_hooks=self._has_own_hooks
            )
        super().after_create_session(session, coord)
        self.stopped = self.state.is_last(self.state.step)

    def record(self, values: list[Any]) -> None:
        state = self.state
        state.previous_step = state.step
        state.loss, state.step = values
        if state.step == state.previous_step and self._hooks_may_advance_step:
            # An op that a hook added to this run may have incremented the step after it was read.
            state.step = self.session.run(self._current_step)
        state.idle_runs = state.idle_runs + 1 if state.step == state.previous_step else 0
        state.runs = self.runs

    def call_after_run(
        self, hook: Hook, context: v1.train.SessionRunContext, result: v1.train.SessionRunValues
    ) -> None:
        # Saver hooks run before the NaN check, and must not save the weights of a NaN step.
        if not (self.state.loss_is_nan and isinstance(hook, _SAVING_HOOKS)):
            hook.after_run(context, result)
