"""The training loop: which hooks run in which order, and when it stops."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.input_position import InputPosition
from ..config import RunConfig
from ..spec import EstimatorSpec
from . import interrupts
from .events import summary_writer
from .input_state import CheckpointInputPipelineHook, ResumingInput
from .overrides import warn_about_saving
from .progress import ProgressBar, someone_watches
from .reporting import LossLog, StepRate, Summaries
from .runner import Duty, Hook, Runner, overrides
from .saving import SaverHook, Saving
from .state import TrainingState
from .stopping import NanGuard, StallGuard, StepLimit
from .summaries_v2 import V2Summaries
from .team import Team

log = tf.get_logger()


class TrainingLoop(Runner):
    """Trains the default graph's model for `steps` more steps, up to `max_steps`, or to the end."""

    def __init__(
        self,
        spec: EstimatorSpec,
        config: RunConfig,
        team: Team,
        summaries: V2Summaries,
        steps: int | None,
        max_steps: int | None,
    ) -> None:
        self._global_step = v1.train.get_global_step()
        train_op = v1.get_default_graph().as_graph_element(spec.train_op)
        with tf.device(self._global_step.device):
            self._step_now = self._global_step.read_value()
            with tf.control_dependencies([train_op]):
                step_after = self._global_step.read_value()
        super().__init__([spec.loss, step_after], shown=[spec.train_op, spec.loss])
        self.state = TrainingState(last_step=max_steps)
        self._spec = spec
        self._config = config
        self._team = team
        self._summaries = summaries
        self._more_steps = steps
        self._start = team.start(config.model_dir)
        self._savings: list[Saving] = []

    def run(
        self, input_hooks: Sequence[Hook], hooks: Sequence[Hook], listeners: Sequence[Any]
    ) -> Any:
        """Returns the last loss, or None if there was no step."""
        with contextlib.ExitStack() as self._cleanup:
            all_hooks = self._assemble(input_hooks, hooks, listeners)
            self._hooks_may_step = any(
                overrides(hook, "before_run") and not isinstance(hook, Duty) for hook in all_hooks
            )
            for saving in self._savings:
                self._cleanup.enter_context(saving.attached())
            for _ in self.steps(all_hooks, self._spec.scaffold, self._start, self._team.placement):
                pass
        if not self.state.runs and not self.stopped:
            log.warning(
                "Training took no steps, because the input was empty. The likely causes are a "
                "file pattern that matches nothing, a filter or `drop_remainder` that leaves no "
                "batch, or a saved input position that is already at the end."
            )
        return self.state.loss

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        super().after_create_session(session, coord)
        self.state.step = session.run(self._step_now)

    def _set_limit(self, session: v1.Session) -> None:
        """Is called after the hooks given to `train`, which may restore or reset the step."""
        state = self.state
        state.step = session.run(self._step_now)
        if state.last_step is None and self._more_steps is not None:
            state.last_step = state.step + self._more_steps
        self.stopped = state.last_step is not None and state.step >= state.last_step

    def observe(self, values: list[Any]) -> None:
        state = self.state
        state.previous_step = state.step
        state.loss, state.step = values
        if state.step == state.previous_step and self._hooks_may_step:
            state.step = self.session.run(self._step_now)
        state.idle_runs = state.idle_runs + 1 if state.step == state.previous_step else 0
        state.runs = self.runs

    def notify(self, hook: Hook, context: v1.train.SessionRunContext, answer: Any) -> None:
        if not (self.state.diverged and isinstance(hook, (Saving, v1.train.CheckpointSaverHook))):
            hook.after_run(context, answer)

    def _assemble(
        self, input_hooks: Sequence[Hook], hooks: Sequence[Hook], listeners: Sequence[Any]
    ) -> list[Hook]:
        """Lists every hook, in the order in which 2.15 calls them."""
        spec, config, state, team = self._spec, self._config, self.state, self._team
        chief_hooks = self._chief_hooks([*hooks, *spec.training_hooks], listeners)
        ordered = [*chief_hooks, self._summaries]
        if team.writes_summaries:
            ordered += self._summary_hooks()
        limit = StepLimit(state, self._step_now, self._set_limit)
        ordered += [*input_hooks, *hooks, limit, NanGuard(state)]
        if config.log_step_count_steps:
            ordered.append(LossLog(state, config.log_step_count_steps))
        ordered += [*spec.training_hooks, StallGuard(state)]
        if config.progress and someone_watches():
            bar = ProgressBar("Training", lambda: (state.step, state.last_step, state.loss))
            ordered.append(self._cleanup.enter_context(bar))

        by_hook = {id(saving.hook): saving for saving in self._savings}
        ordered = [by_hook.get(id(hook), hook) for hook in ordered]
        ordered = self._with_resumable_input(ordered, input_hooks)
        signals = _Interruption(team, self._savings, self._flush, self._cleanup)
        return [*team.arrange(ordered, state, self._savings, spec.scaffold), signals]

    def _chief_hooks(self, worker_hooks: Sequence[Hook], listeners: Sequence[Any]) -> list[Hook]:
        """Also gives the graph its saver, and makes a `Saving` of each saver hook."""
        spec, config = self._spec, self._config
        chief_hooks = list(spec.training_chief_hooks)
        saver_hooks = [
            h for h in (*worker_hooks, *chief_hooks) if isinstance(h, v1.train.CheckpointSaverHook)
        ]
        own_saver = spec.scaffold.saver or next(iter(v1.get_collection(v1.GraphKeys.SAVERS)), None)
        warn_about_saving(config, own_saver, saver_hooks)
        if not own_saver:
            saver = v1.train.Saver(
                sharded=True,
                max_to_keep=config.keep_checkpoint_max,
                keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
                defer_build=True,
                save_relative_paths=True,
            )
            v1.add_to_collection(v1.GraphKeys.SAVERS, saver)
        if not saver_hooks and (config.save_checkpoints_secs or config.save_checkpoints_steps):
            saver_hooks = [
                SaverHook(
                    config.model_dir,
                    config.save_checkpoints_secs or None,
                    config.save_checkpoints_steps or None,
                    scaffold=spec.scaffold,
                    save_graph_def=config.checkpoint_save_graph_def,
                )
            ]
            chief_hooks.insert(0, saver_hooks[0])
        if listeners and not saver_hooks:
            raise ValueError(
                "`saving_listeners` were given, but no checkpoint will be saved. Set "
                "`save_checkpoints_steps` or `save_checkpoints_secs` in the RunConfig."
            )
        if not self._team.saves:
            return []
        self._savings = [Saving(hook, self.state, self._start) for hook in saver_hooks]
        if listeners:
            self._savings[0].listeners = listeners
        return chief_hooks

    def _summary_hooks(self) -> list[Hook]:
        config, state, directory = self._config, self.state, self._config.model_dir
        hooks: list[Hook] = []
        if config.log_step_count_steps:
            tag = f"{self._global_step.op.name}/sec"
            hooks.append(StepRate(state, config.log_step_count_steps, directory, tag))
        if every := config.save_summary_steps:
            hooks.append(Summaries(state, every, directory, self._spec.scaffold, self._summaries))
        return hooks

    def _with_resumable_input(self, hooks: list[Hook], input_hooks: Sequence[Hook]) -> list[Hook]:
        """With the input's position in checkpoints, the input starts before the first save."""
        requests = [hook for hook in hooks if isinstance(hook, CheckpointInputPipelineHook)]
        if not (requests or self._config.checkpoint_input):
            return hooks
        config, team = self._config, self._team
        legacy_name = f"input_{config.task_type}_{config.task_id}" if team.size > 1 else "input"
        policy = requests[0].policy if requests else "ignore"
        position = team.position = InputPosition(team.index, team.size, policy, legacy_name)
        for saving in self._savings:
            saving.companions.append(position.save)
        others = [hook for hook in hooks if hook not in requests and hook not in input_hooks]
        return [ResumingInput(position, self._start, input_hooks), *others]

    def begin(self) -> None:
        writes = self._savings or (self._team.writes_summaries and self._summary_hooks())
        self._writer = summary_writer(self._config.model_dir) if writes else None
        self._cleanup.callback(self._flush)

    def _flush(self) -> None:
        if self._writer:
            self._writer.flush()


class _Interruption(Duty):
    """Saves when a signal has arrived, and then lets the signal act."""

    def __init__(
        self, team: Team, savings: Sequence[Saving], flush: Any, cleanup: contextlib.ExitStack
    ) -> None:
        self._team = team
        self._savings = savings
        self._flush = flush
        self._cleanup = cleanup

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        self._cleanup.enter_context(interrupts.deferred())

    def due(self) -> bool:
        return self._team.interrupted()

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        log.warning("Received a signal. Saving first; a second signal acts at once.")
        for saving in self._savings:
            saving.save_now(run_context.session)
        self._flush()
        interrupts.deliver()
