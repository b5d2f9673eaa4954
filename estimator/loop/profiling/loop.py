"""The training loops, with a clock around each hook and each call into the runtime."""

import collections
import functools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import wrapt
from tensorflow.compat import v1

from ..._tf.saving import SaverHookView
from ...config import RunConfig
from ...spec import EstimatorSpec
from .. import signals
from ..fused.training import FusedTrainingLoop
from ..hooks.base import Hook, is_programs_own
from ..hooks.checkpoint_scheduler import CheckpointScheduler
from ..hooks.flush_events import FlushEventsHook
from ..hooks.save_on_signal import SaveOnSignalHook
from ..hooks.summary_saver import SummarySaverHook
from ..hooks.v2_summaries import V2SummariesHook
from ..role import WorkerRole
from ..runner import PREEMPTION_ERRORS, Requests, Results
from ..training import TrainingLoop
from .profile import Profile, timed
from .timeline import Activity, Kind, Phase, Request, Work

_PACKAGE = __name__.partition(".")[0]
_SAVING_HOOKS = (CheckpointScheduler, SaveOnSignalHook, v1.train.CheckpointSaverHook)
_SUMMARY_HOOKS = (SummarySaverHook, V2SummariesHook, FlushEventsHook)

_CREATING_SESSION = Activity(Phase.START_UP, Work(Kind.SESSION))
_FIRST_STEP = Activity(Phase.START_UP, Work(Kind.FIRST_STEPS))
_BETWEEN_STEPS = Activity(Phase.TRAINING, Work(Kind.LOOP))
_RECOVERING = Activity(Phase.TRAINING, Work(Kind.RECOVERY))
_CLOSING = Activity(Phase.ENDING, Work(Kind.CLOSING))
_STEP = Work(Kind.STEP)


class ProfiledLoop(TrainingLoop):
    """Makes the same calls as `TrainingLoop`, in the same order, and times them for `profile`."""

    def __init__(
        self, spec: EstimatorSpec, config: RunConfig, role: WorkerRole, profile: Profile
    ) -> None:
        super().__init__(spec, config, role)
        self._profile, self._timeline = profile, profile.timeline
        self._work_of_hook: dict[int, Work] = {}
        # The steps that this session has run, each with the time that it took the last time.
        self._secs_per_step: dict[Activity, float] = {}

    def run(
        self,
        input_hooks: Sequence[Hook],
        user_hooks: Sequence[Hook],
        listeners: Sequence[v1.train.CheckpointSaverListener],
    ) -> np.floating | None:
        self._timeline.switch(_CREATING_SESSION)
        given = (*user_hooks, *self._spec.training_hooks, *self._spec.training_chief_hooks)
        self._profile.saves.have_own_hook = any(
            isinstance(hook, v1.train.CheckpointSaverHook) for hook in given
        )
        listeners = [_TimedListener(one) if is_programs_own(one) else one for one in listeners]
        with signals.before_acting(functools.partial(self._profile.report, "interrupted")):
            return super().run(input_hooks, user_hooks, listeners)

    def begin(self) -> None:
        seen: collections.Counter[str] = collections.Counter()
        for hook in self._hooks:
            work = _work_of(hook)
            if work.kind is Kind.HOOK:
                seen[work.name] += 1
                if seen[work.name] > 1:
                    work = work._replace(name=f"{work.name} ({seen[work.name]})")
            self._work_of_hook[id(hook)] = work
        super().begin()

    def prepare(self, session: v1.Session) -> None:
        super().prepare(session)
        if not self.runs:
            self._profile.saves.could_be_in_background = any(
                hook.could_save_in_background(session.graph)
                for hook in self._hooks
                if isinstance(hook, CheckpointScheduler)
            )
        self._secs_per_step.clear()
        results = [session.graph.as_graph_element(fetch) for fetch in self.fetches]
        self._sampler = self._profile.start_sampling(results)

    def step(self) -> None:
        self._timeline.switch(_BETWEEN_STEPS if self.runs else _FIRST_STEP)
        try:
            super().step()
        except BaseException as error:
            self._timeline.switch(_RECOVERING if isinstance(error, PREEMPTION_ERRORS) else _CLOSING)
            raise
        if not self.stopped:
            self._profile.report_if_due()

    def end(self, session: v1.Session) -> None:
        self._sampler.finish()
        self._timeline.switch(_CLOSING)
        super().end(session)

    def execute(self, requests: Requests) -> Results | None:
        added = frozenset(self._describe(key, request) for key, request in requests.items())
        step = Activity(Phase.TRAINING, _STEP, added)
        # The first call with new fetches has the graph optimized for them, which is start-up.
        is_first = step not in self._secs_per_step
        if any(request.is_traced for request in added):
            self._sampler.was_refused = True
            self._sampler.interrupt()
        elif is_first:
            self._sampler.interrupt()
        else:
            self._sampler.before_call(self._secs_per_step[step])

        runs, began = self.runs, time.perf_counter()
        self._timeline.push(_FIRST_STEP if is_first else step)
        try:
            return super().execute(requests)
        finally:
            self._timeline.pop(self.runs - runs)
            self._secs_per_step[step] = (time.perf_counter() - began) / max(self.runs - runs, 1)

    def call_hook(self, hook: Hook, method: str, *args: object) -> None:
        with timed(self._work_of_hook[id(hook)]):
            super().call_hook(hook, method, *args)

    def call_before_run(
        self, hook: Hook, context: v1.train.SessionRunContext
    ) -> v1.train.SessionRunArgs | None:
        self._timeline.push(Activity(self._timeline.phase, self._work_of_hook[id(hook)]))
        try:
            return super().call_before_run(hook, context)
        finally:
            self._timeline.pop()

    def call_after_run(
        self, hook: Hook, context: v1.train.SessionRunContext, result: v1.train.SessionRunValues
    ) -> None:
        saved_before = _last_saved_step(hook)
        self._timeline.push(Activity(self._timeline.phase, self._work_of_hook[id(hook)]))
        try:
            super().call_after_run(hook, context, result)
        finally:
            self._timeline.pop()
            if self._timeline.phase is Phase.TRAINING and _last_saved_step(hook) != saved_before:
                self._profile.saves.count += 1

    def _describe(self, hook_id: int, request: v1.train.SessionRunArgs) -> Request:
        is_traced = bool(request.options and request.options.trace_level)
        fetches = _count_leaves(request.fetches)
        return Request(self._work_of_hook[hook_id], fetches, bool(request.feed_dict), is_traced)


class ProfiledFusedLoop(ProfiledLoop, FusedTrainingLoop):
    """The same for `FusedTrainingLoop`."""


class _TimedListener(wrapt.ObjectProxy):
    """Keeps the time of a program's own saving listener apart from that of the saves."""

    def begin(self) -> Any:
        return self._call("begin")

    def before_save(self, session: v1.Session, global_step_value: int) -> Any:
        return self._call("before_save", session, global_step_value)

    def after_save(self, session: v1.Session, global_step_value: int) -> Any:
        return self._call("after_save", session, global_step_value)

    def end(self, session: v1.Session, global_step_value: int) -> Any:
        return self._call("end", session, global_step_value)

    def _call(self, method: str, *args: object) -> Any:
        with timed(Work(Kind.LISTENER, type(self.__wrapped__).__name__)):
            return getattr(self.__wrapped__, method)(*args)


def _work_of(hook: Hook) -> Work:
    """The row of the report that a hook's time goes to."""
    module = type(hook).__module__
    if isinstance(hook, _SAVING_HOOKS):
        return Work(Kind.SAVES)
    if isinstance(hook, _SUMMARY_HOOKS):
        return Work(Kind.SUMMARIES)
    if module.startswith(f"{_PACKAGE}.distribute.") and ".feeding" not in module:
        return Work(Kind.OTHER_TASKS)
    if module.startswith((f"{_PACKAGE}.core.inputs", f"{_PACKAGE}.distribute.feeding")):
        return Work(Kind.INPUT)
    if module.startswith(f"{_PACKAGE}.loop.hooks."):
        return Work(Kind.LOOP)
    return Work(Kind.HOOK, type(hook).__name__)


def _last_saved_step(hook: Hook) -> int | None:
    if not isinstance(hook, CheckpointScheduler):
        return None
    step: int | None = SaverHookView(hook.hook).timer.last_triggered_step()
    return step


def _count_leaves(fetches: object) -> int:
    try:
        return 0 if fetches is None else len(tf.nest.flatten(fetches))
    except (TypeError, ValueError):  # It holds a dict whose keys cannot be sorted.
        return 1
