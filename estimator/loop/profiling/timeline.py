"""Gives every moment of a call of `train` to exactly one activity."""

import collections
import enum
import time
from typing import NamedTuple

# The trace shows the whole run's long spans, such as saves, and all spans of the sampled steps.
_LONG_SPAN_SECS = 0.01
_MAX_LONG_SPANS = 2000


class Phase(enum.Enum):
    """A part of the call. The shares are those of `TRAINING`."""

    START_UP = "Start-up"
    TRAINING = "Training"
    ENDING = "Ending"
    PROFILING = "Profiling"

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is used at every step.


class Kind(enum.Enum):
    """What time is spent on. Each value is the title of a row in the report."""

    INPUT = "Waiting for input"
    COMPUTATION = "Computation"
    OTHER_TASKS = "Waiting for other tasks"
    HOOK = "Hook"
    SUMMARIES = "Summaries"
    SAVES = "Saves"
    LISTENER = "Saving listener"
    EVALUATION = "Evaluation"
    EXPORTS = "Exports"
    LOOP = "Loop and built-in hooks"
    # A call into the runtime, until the samples have split it into the kinds above.
    STEP = "Step"
    GRAPH = "Building the graph"
    SESSION = "Creating the session, restoring"
    FIRST_STEPS = "First steps, optimizing the graph"
    RECOVERY = "Recovering the session"
    CLOSING = "Closing the session"
    PROFILING = "Profiling"

    __hash__ = object.__hash__


class Work(NamedTuple):
    """A kind of work, and the name of the hook or the listener if the kind has several."""

    kind: Kind
    name: str = ""

    @property
    def title(self) -> str:
        return f"{self.kind.value} {self.name}" if self.kind in _NAMED else self.kind.value


_NAMED = (Kind.HOOK, Kind.LISTENER)

EVALUATION_SET_UP = Work(Kind.EVALUATION, "set-up")
EVALUATION_STEPS = Work(Kind.EVALUATION, "steps")
EXPORT = Work(Kind.EXPORTS)


class Request(NamedTuple):
    """What a hook added to a step. Steps with the same requests are expected to cost the same."""

    work: Work
    fetches: int
    has_feeds: bool
    is_traced: bool


class Activity(NamedTuple):
    """Work in a phase. For a step, `requests` says what hooks added to it."""

    phase: Phase
    work: Work
    requests: frozenset[Request] = frozenset()


class Span(NamedTuple):
    """One stretch of an activity, by `time.perf_counter`, and the steps that it took."""

    activity: Activity
    start: float
    end: float
    steps: int = 0


PROFILING = Activity(Phase.PROFILING, Work(Kind.PROFILING))


class Timeline:
    """A stack of activities. Time counts for the top one, so an evaluation is not part of a save.

    Attributes:
        began: When the call began.
        phase: The phase of the activity at the bottom of the stack.
        secs, counts, steps: For each activity, its time, how often it ran and the steps it took.
        long_spans: The latest spans that were long, other than steps.
        spans: While this is a list, every span that ends is added to it.
    """

    def __init__(self, activity: Activity) -> None:
        self.began = self._counted_until = time.perf_counter()
        self.phase = activity.phase
        self.secs: dict[Activity, float] = collections.defaultdict(float)
        self.counts: dict[Activity, int] = collections.defaultdict(int)
        self.steps: dict[Activity, int] = collections.defaultdict(int)
        self.long_spans: collections.deque[Span] = collections.deque(maxlen=_MAX_LONG_SPANS)
        self.spans: list[Span] | None = None
        self._stack = [(activity, self.began)]

    @property
    def current(self) -> Activity:
        return self._stack[-1][0]

    def push(self, activity: Activity) -> None:
        """Interrupts the current activity with another, until `pop`."""
        self._stack.append((activity, self.count_until_now()))

    def pop(self, steps: int = 0) -> None:
        """Ends the latest activity, which took `steps` training steps."""
        now = self.count_until_now()
        activity, start = self._stack.pop()
        self.counts[activity] += 1
        if steps:
            self.steps[activity] += steps
        if self.spans is not None:
            self.spans.append(Span(activity, start, now, steps))
        elif now - start > _LONG_SPAN_SECS and activity.work.kind is not Kind.STEP:
            self.long_spans.append(Span(activity, start, now, steps))

    def switch(self, activity: Activity) -> None:
        """Changes the activity at the bottom of the stack, which has all time that no other has."""
        previous, start = self._stack[0]
        if activity != previous:
            now = self.count_until_now()
            self._stack[0], self.phase = (activity, now), activity.phase
            if previous.work.kind is not Kind.LOOP:
                self.long_spans.append(Span(previous, start, now))

    def count_until_now(self) -> float:
        """Brings `secs` up to date, and returns the time."""
        now = time.perf_counter()
        self.secs[self._stack[-1][0]] += now - self._counted_until
        self._counted_until = now
        return now
