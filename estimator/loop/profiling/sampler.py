"""Records the ops of a few steps now and then, and takes them to stand for the steps between."""

import collections
import threading
import time

import tensorflow as tf

from ..._tf.tracing import Recording
from .breakdown import Breakdown, break_down
from .events import Event, read_events
from .model_facts import ModelFacts
from .timeline import PROFILING, Activity, Kind, Phase, Span, Timeline

# A sample is several calls in a row, because a pause before a lone one would let the input's
# buffers fill, and hide the wait for it.
_MIN_CALLS, _MAX_CALLS = 4, 50
_SAMPLE_SECS = 0.25
# The pause between two samples is as long as training has lasted, within these bounds.
_MIN_PAUSE_SECS, _MAX_PAUSE_SECS = 0.25, 600
_PAUSE_OVER_COST = 20
_QUICK_RETRIES = 3
_SAMPLES_IN_TRACE = 2


class Sampler:
    """Decides when to record, and keeps what the recordings showed.

    Attributes:
        steps: For each activity, how many of its steps were sampled.
        secs: For each activity, how much of its time was sampled.
        latest: The spans and the events of the latest samples, for the trace.
        was_refused: Whether another profiler has been in the way.
        has_failed: Whether a sample has failed, after which no more are taken.
    """

    def __init__(self, timeline: Timeline, model: ModelFacts) -> None:
        self.steps: dict[Activity, float] = collections.defaultdict(float)
        self.secs: dict[Activity, float] = collections.defaultdict(float)
        self.latest: collections.deque[tuple[list[Span], list[Event]]] = collections.deque(
            maxlen=_SAMPLES_IN_TRACE
        )
        self.was_refused = self.has_failed = False
        self._timeline, self._model = timeline, model
        self._recording: Recording | None = None
        self._calls = 0
        self._retries = 0
        self._first_began: float | None = None
        self._next_due = 0.0
        # For each activity: all its time up to its latest sample, and that sample.
        self._breakdowns: dict[Activity, tuple[Breakdown, Breakdown]] = {}

    def before_call(self, secs_per_step: float) -> None:
        """Ends a sample that is complete, or starts one if that is due."""
        now = time.perf_counter()
        if recording := self._recording:
            is_long = self._calls >= _MIN_CALLS and now > recording.began + _SAMPLE_SECS
            if is_long or self._calls >= _MAX_CALLS or recording.ended is not None:
                self.finish()
        elif now >= self._next_due and not self.has_failed:
            self._start(secs_per_step)
        self._calls += 1

    def interrupt(self) -> None:
        """Stops recording, before work that is long or is no ordinary step."""
        if self._recording:
            self._recording.stop()

    def finish(self) -> None:
        """Ends the sample that is under way, if there is one, and reads it."""
        recording, self._recording = self._recording, None
        if not recording:
            return
        self._timer.cancel()
        spans, self._timeline.spans = self._timeline.spans or [], None
        self._timeline.push(PROFILING)
        began = time.perf_counter()
        try:
            recorded = recording.read()
            assert recording.ended is not None
            events = read_events(recorded, recording.began, recording.ended, self._model)
            self._timeline.long_spans.extend(span for span in spans if span.start > recording.ended)
            if events:
                spans = [span for span in spans if span.start <= recording.ended]
                self._add(spans, events, recording.ended)
        except Exception:
            self._give_up()
        finally:
            self._timeline.pop()
            self._schedule(cost=time.perf_counter() - began)

    def breakdown_of(self, activity: Activity) -> Breakdown | None:
        """How all the time of an activity went, or None if none of it was sampled."""
        if activity not in self._breakdowns:
            return None
        so_far, sample = self._breakdowns[activity]
        return so_far.extended(sample, self._timeline.secs[activity])

    def _start(self, secs_per_step: float) -> None:
        self._timeline.push(PROFILING)
        self._calls = 0
        self._first_began = self._first_began or time.perf_counter()
        try:
            self._recording = Recording()
        except tf.errors.AlreadyExistsError:
            self.was_refused = True
            self._schedule(cost=0)
        except (OSError, tf.errors.OpError):
            self._give_up()
        else:
            # One call of many fused steps, or a slow hook, could otherwise fill the memory.
            limit = 2 * max(_SAMPLE_SECS, _MIN_CALLS * secs_per_step)
            self._timer = threading.Timer(limit, self._recording.stop)
            self._timer.start()
        finally:
            self._timeline.pop()
        self._timeline.spans = [] if self._recording else None

    def _give_up(self) -> None:
        """Logs the error that is being handled. Training must not end for a sample's sake."""
        tf.get_logger().exception("A sample of the profile is lost, and no more will be taken.")
        self.has_failed = True

    def _schedule(self, cost: float) -> None:
        now = time.perf_counter()
        if sum(self.steps.values()) < _MIN_CALLS and self._retries < _QUICK_RETRIES:
            self._retries += 1
            return
        pause = min(max(now - (self._first_began or now), _MIN_PAUSE_SECS), _MAX_PAUSE_SECS)
        self._next_due = now + max(pause, _PAUSE_OVER_COST * cost)

    def _add(self, spans: list[Span], events: list[Event], ended: float) -> None:
        self.latest.append((spans, events))
        recorded: list[Span] = []
        for span in spans:
            # A span that surrounds others ends after them, and is left out.
            is_innermost = not recorded or span.start >= recorded[-1].end
            if is_innermost and span.activity.phase is Phase.TRAINING and span.end > span.start:
                recorded.append(span._replace(end=min(span.end, ended)))
                part = (recorded[-1].end - span.start) / (span.end - span.start)
                self.steps[span.activity] += part * span.steps
        # A call that failed, as at the end of the input, took no step.
        recorded = [s for s in recorded if s.steps or s.activity.work.kind is not Kind.STEP]
        for activity, sample in break_down(recorded, events).items():
            self.secs[activity] += sample.secs
            so_far, previous = self._breakdowns.get(activity, (Breakdown(), Breakdown()))
            if 2 * sample.secs < previous.secs:  # It may have been cut short, so it gets support.
                sample = previous.extended(sample, previous.secs + sample.secs)
            self._breakdowns[activity] = (
                so_far.extended(sample, self._timeline.secs[activity]),
                sample,
            )
