"""Joins the timeline and the samples into the figures that the report and the advice use."""

import collections
import dataclasses

from ...config import RunConfig
from .breakdown import Breakdown
from .events import Role
from .model_facts import ModelFacts
from .sampler import Sampler
from .timeline import EVALUATION_SET_UP, EVALUATION_STEPS, Activity, Kind, Phase, Timeline, Work


@dataclasses.dataclass
class Saves:
    """The saves of a call of `train`.

    Attributes:
        count: How many were made between steps.
        have_own_hook: Whether the program's hook schedules them, and not the `RunConfig`.
        could_be_in_background: Whether `async_checkpoints` would change how they are made.
    """

    count: int = 0
    have_own_hook: bool = False
    could_be_in_background: bool = False


class Findings:
    """Where the time of a call of `train` has gone so far.

    Attributes:
        config, model: What was trained. `model` is None if there was no session.
        secs: For each phase, the time of each kind of work.
        all_steps: The steps that the call took.
        steps: Those in the phase `TRAINING`, to which the attributes below refer.
        saves: The saves between steps.
        evaluations: How many there were between steps.
        evaluation_set_up_secs: The part of evaluating that came before each second batch.
        added_secs: For each hook, the part of its time that its requests added to steps.
        feeders: The hooks that feed the usual step.
        usual: How the time of the usual kind of step went, or None if none was sampled.
        usual_steps, usual_calls: How many of those there were, and in how many calls.
        sampled_steps, sampled_secs: How many of those were sampled, and their time.
        why_unsampled: The reason, if `usual` is None.
    """

    def __init__(
        self,
        timeline: Timeline,
        sampler: Sampler | None,
        model: ModelFacts | None,
        config: RunConfig,
        saves: Saves,
    ) -> None:
        timeline.count_until_now()
        self.config, self.model, self.saves = config, model, saves
        self.secs: dict[Phase, dict[Work, float]] = {
            phase: collections.defaultdict(float) for phase in Phase
        }
        self.added_secs: dict[Work, float] = collections.defaultdict(float)
        self.feeders: set[Work] = set()
        self.usual: Breakdown | None = None
        self.usual_steps = self.usual_calls = 0
        self.sampled_steps = self.sampled_secs = 0.0
        self.why_unsampled = "there were too few"
        if sampler and sampler.has_failed:
            self.why_unsampled = "sampling failed, as the log says"
        elif sampler and sampler.was_refused:
            self.why_unsampled = "another profiler was running"
        self.evaluations = timeline.counts.get(Activity(Phase.TRAINING, EVALUATION_STEPS), 0)
        set_up = Activity(Phase.TRAINING, EVALUATION_SET_UP)
        self.evaluation_set_up_secs = timeline.secs.get(set_up, 0.0)
        self.all_steps = sum(timeline.steps.values())

        steps = {key: n for key, n in timeline.steps.items() if key.phase is Phase.TRAINING}
        self.steps = sum(steps.values())
        for activity, secs in timeline.secs.items():
            if activity not in steps:
                sampled = sampler.breakdown_of(activity) if sampler else None
                self._add_other_work(activity, secs, sampled)
        if steps and sampler:
            self._add_steps(steps, timeline, sampler)

    @property
    def is_in_cluster(self) -> bool:
        return self.config.num_worker_replicas + self.config.num_ps_replicas > 1

    def total_secs(self, phase: Phase = Phase.TRAINING) -> float:
        return sum(self.secs[phase].values())

    def secs_of(self, work: Work | Kind) -> float:
        """The time that some work took in the phase `TRAINING`."""
        return self.secs[Phase.TRAINING].get(Work(work) if isinstance(work, Kind) else work, 0.0)

    def share_of(self, work: Work | Kind) -> float:
        return self.secs_of(work) / (self.total_secs() or 1)

    def _add_other_work(self, activity: Activity, secs: float, sampled: Breakdown | None) -> None:
        phase, work = activity.phase, activity.work
        if work.kind is Kind.EVALUATION:
            work = Work(Kind.EVALUATION)
        elif work.kind is Kind.STEP:  # It failed, or found that the input had ended.
            phase, work = Phase.ENDING, Work(Kind.CLOSING)
        elif sampled and sampled.input_secs:
            # A hook that runs a part of the model, or reads batches ahead, waits for input too.
            self.secs[phase][Work(Kind.INPUT)] += sampled.input_secs
            secs -= sampled.input_secs
        self.secs[phase][work] += secs

    def _add_steps(self, steps: dict[Activity, int], timeline: Timeline, sampler: Sampler) -> None:
        """Gives hooks what their steps took beyond the usual ones, and splits up the rest."""
        frequent = [step for step, count in steps.items() if 2 * count >= max(steps.values())]
        usual = min(frequent, key=lambda step: sum(1 + r.fetches for r in step.requests))
        self.usual_steps, self.usual_calls = steps[usual], timeline.counts[usual]
        self.feeders = {request.work for request in usual.requests if request.has_feeds}
        training, secs_per_step = self.secs[Phase.TRAINING], timeline.secs[usual] / steps[usual]
        rest = 0.0
        for step, count in steps.items():
            added_by = step.requests - usual.requests
            extra = max(timeline.secs[step] - count * secs_per_step, 0) if added_by else 0
            rest += timeline.secs[step] - extra
            for request in added_by:
                training[request.work] += extra / len(added_by)
                self.added_secs[request.work] += extra / len(added_by)

        self.usual = sampler.breakdown_of(usual)
        if not self.usual:
            training[Work(Kind.STEP)] += rest
            return
        self.sampled_steps, self.sampled_secs = sampler.steps[usual], sampler.secs[usual]
        waiting = self.usual.idle_secs if self.is_in_cluster else 0
        computing = self.usual.secs - self.usual.input_secs - waiting
        # If every step writes summaries, there is no other to compare with. Their ops then tell.
        by_type = self.usual.secs_by_type(Role.COMPUTES)
        summary_secs = sum(secs for name, secs in by_type.items() if "Summary" in name)
        summarizing = min(summary_secs, computing * summary_secs / (sum(by_type.values()) or 1))
        for kind, secs in [
            (Kind.INPUT, self.usual.input_secs),
            (Kind.COMPUTATION, computing - summarizing),
            (Kind.SUMMARIES, summarizing),
            (Kind.OTHER_TASKS, waiting),
        ]:
            if secs or kind is Kind.INPUT:
                training[Work(kind)] += rest * secs / self.usual.secs
