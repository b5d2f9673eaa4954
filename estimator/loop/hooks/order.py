"""Creates the hooks of one call of `train`, and lists them in the order in which they run."""

import contextlib
from collections.abc import Iterator, Sequence

from tensorflow.compat import v1

from ... import graphs
from ...checkpoints.input_position import InputPosition
from ...checkpoints.weight_source import WeightSource
from ...config import RunConfig
from ...spec import EstimatorSpec
from ..ignored_settings import warn_about_own_savers
from ..input_state import CheckpointInputPipelineHook
from ..role import CoordinationHook, WorkerRole
from ..state import TrainingState
from .async_saver import AsyncCheckpointSaverHook
from .base import Hook, overrides
from .checkpoint_scheduler import CheckpointScheduler, SaverHook
from .flush_events import FlushEventsHook
from .loss_logger import LossLoggerHook
from .nan_check import NanCheckHook
from .progress_bar import ProgressBarHook, is_interactive
from .resume_input import ResumeInputHook
from .save_in_flight import SaveInFlight
from .save_on_signal import SaveOnSignalHook
from .stall_check import StallCheckHook
from .step_limit import StepLimit, StepLimitHook
from .step_rate import StepRateHook
from .summary_saver import SummarySaverHook
from .v2_summaries import V2SummariesHook


def training_hooks(
    spec: EstimatorSpec,
    config: RunConfig,
    role: WorkerRole,
    state: TrainingState,
    weights: WeightSource,
    input_hooks: Sequence[Hook],
    user_hooks: Sequence[Hook],
    listeners: Sequence[v1.train.CheckpointSaverListener],
    cleanup: contextlib.ExitStack,
) -> list[Hook]:
    """Returns every hook of a training loop. Those that TensorFlow 2.15 also has are in its order.

    Args:
        spec: The model, with its own hooks.
        config: It sets the intervals of the built-in hooks.
        role: This task's part in the cluster.
        state: What the built-in hooks read.
        weights: Where the session gets its weights.
        input_hooks: The hooks that start the input.
        user_hooks: The hooks that were given to `train`, followed by its step limit.
        listeners: The `saving_listeners` that were given to `train`.
        cleanup: The caller closes it when training ends, with or without an error.
    """
    directory = config.model_dir
    log_every, summarize_every = config.log_step_count_steps, config.save_summary_steps
    chief_hooks = spec.training_chief_hooks if role.saves_checkpoints else ()

    default_saver_hooks, saver_hooks = _saver_hooks(spec, config, user_hooks, listeners)
    schedulers = []
    if role.saves_checkpoints:
        in_flight = SaveInFlight(cleanup)
        for hook in saver_hooks:
            is_async = bool(config.async_checkpoints) or isinstance(hook, AsyncCheckpointSaverHook)
            schedulers.append(
                CheckpointScheduler(hook, state, weights, in_flight, in_background=is_async)
            )
    if schedulers:
        schedulers[0].listeners = listeners

    position = _input_position(config, role, [*user_hooks, *spec.training_hooks, *chief_hooks])
    initializers = [hook for hook in input_hooks if position and not _takes_part_in_steps(hook)]
    for scheduler in schedulers:
        scheduler.side_savers |= {position.suffix: position.saver} if position else {}

    def adapted(hooks: Sequence[Hook]) -> Iterator[Hook]:
        """Replaces the hooks that the loop schedules, and drops those that are listed elsewhere."""
        for hook in hooks:
            if scheduler := next((s for s in schedulers if s.hook is hook), None):
                yield from [] if role.saves_after_other_hooks else [scheduler]
            elif isinstance(hook, StepLimit):
                yield StepLimitHook(state, hook)
            elif not isinstance(hook, (CoordinationHook, CheckpointInputPipelineHook)):
                yield hook

    writes_rate = role.writes_summaries and log_every
    writes_summaries = role.writes_summaries and summarize_every
    writes_events = schedulers or writes_rate or writes_summaries
    flush_events = FlushEventsHook(directory if writes_events else None, cleanup)
    v2_summaries = graphs.attached(V2SummariesHook) or V2SummariesHook(None)
    coordinators = [hook for hook in user_hooks if isinstance(hook, CoordinationHook)]

    # An entry that is None is a hook that this task, or this config, does without.
    ordered = [
        flush_events,
        *coordinators,
        # The input's position is part of each checkpoint, so it is restored before the first save.
        ResumeInputHook(position, weights, initializers) if position else None,
        *adapted(default_saver_hooks if role.saves_checkpoints else ()),
        *adapted(chief_hooks),
        v2_summaries,
        StepRateHook(state, log_every, directory) if writes_rate else None,
        SummarySaverHook(state, summarize_every, directory, spec.scaffold, v2_summaries)
        if writes_summaries
        else None,
        *(hook for hook in input_hooks if hook not in initializers),
        *adapted(user_hooks),
        NanCheckHook(state),
        LossLoggerHook(state, log_every) if log_every else None,
        *adapted(spec.training_hooks),
        StallCheckHook(state),
        _progress_bar(state, cleanup) if config.progress and is_interactive() else None,
        *role.final_hooks(state, schedulers, position, input_hooks, spec.scaffold),
        *(hook for coordinator in coordinators for hook in coordinator.join(state, schedulers)),
        SaveOnSignalHook(role, schedulers, flush_events.flush, cleanup),
    ]
    for scheduler in schedulers:
        cleanup.enter_context(scheduler.saving_safely())
    return [hook for hook in ordered if hook is not None]


def _saver_hooks(
    spec: EstimatorSpec,
    config: RunConfig,
    user_hooks: Sequence[Hook],
    listeners: Sequence[v1.train.CheckpointSaverListener],
) -> tuple[list[SaverHook], list[SaverHook]]:
    """Gives the graph a `Saver` if it has none, and finds or creates the hooks that use it.

    Returns:
        The saver hooks that it created, and all saver hooks. It creates one if the config asks for
        checkpoints and the program has no such hook.
    """
    given = (*user_hooks, *spec.training_hooks, *spec.training_chief_hooks)
    own_hooks = [hook for hook in given if isinstance(hook, v1.train.CheckpointSaverHook)]
    own_saver = spec.scaffold.saver or next(iter(v1.get_collection(v1.GraphKeys.SAVERS)), None)
    warn_about_own_savers(config, own_saver, own_hooks)
    if not own_saver:
        saver = v1.train.Saver(
            sharded=True,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
            defer_build=True,
            save_relative_paths=True,
        )
        v1.add_to_collection(v1.GraphKeys.SAVERS, saver)
    if own_hooks:
        return [], own_hooks
    if config.save_checkpoints_secs or config.save_checkpoints_steps:
        hook = SaverHook(
            config.model_dir,
            config.save_checkpoints_secs or None,
            config.save_checkpoints_steps or None,
            scaffold=spec.scaffold,
            save_graph_def=config.checkpoint_save_graph_def,
        )
        return [hook], [hook]
    if listeners:
        raise ValueError(
            "`saving_listeners` were given, but no checkpoint will be saved. Set "
            "`save_checkpoints_steps` or `save_checkpoints_secs` in the RunConfig."
        )
    return [], []


def _input_position(
    config: RunConfig, role: WorkerRole, hooks: Sequence[Hook]
) -> InputPosition | None:
    """This worker's input position, if the config or one of `hooks` asks for it to be saved."""
    requests = [hook for hook in hooks if isinstance(hook, CheckpointInputPipelineHook)]
    if not (requests or config.checkpoint_input):
        return None
    policy = requests[0].policy if requests else "ignore"
    legacy_name = f"input_{config.task_type}_{config.task_id}" if role.num_workers > 1 else "input"
    return InputPosition(role.index, role.num_workers, policy, legacy_name)


def _takes_part_in_steps(hook: Hook) -> bool:
    return overrides(hook, "before_run") or overrides(hook, "after_run")


def _progress_bar(state: TrainingState, cleanup: contextlib.ExitStack) -> ProgressBarHook:
    bar = ProgressBarHook("Training", lambda: (state.step, state.last_step, state.loss))
    return cleanup.enter_context(bar)
