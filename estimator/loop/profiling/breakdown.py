"""Splits the time of an activity by what the runtime did meanwhile."""

import bisect
import collections
import dataclasses
from collections.abc import Iterable, Sequence

from .events import Event, Role
from .timeline import Activity, Span


def _secs_by_key() -> dict[tuple[Role, str, str], float]:
    return collections.defaultdict(float)


@dataclasses.dataclass
class Breakdown:
    """Some time of one activity.

    Attributes:
        secs: All of that time.
        input_secs: The part in which nothing computed, and an op waited for input.
        idle_secs: The part in which nothing computed, and no op waited for input.
        event_secs: The time of ops and stages, by their role, type and name. They may overlap.
    """

    secs: float = 0.0
    input_secs: float = 0.0
    idle_secs: float = 0.0
    event_secs: dict[tuple[Role, str, str], float] = dataclasses.field(default_factory=_secs_by_key)

    def extended(self, sample: "Breakdown", secs: float) -> "Breakdown":
        """This one made `secs` long, on the assumption that the added time went as `sample`'s."""
        factor = (secs - self.secs) / sample.secs
        result = Breakdown(
            secs,
            self.input_secs + factor * sample.input_secs,
            self.idle_secs + factor * sample.idle_secs,
        )
        result.event_secs.update(self.event_secs)
        for key, value in sample.event_secs.items():
            result.event_secs[key] += factor * value
        return result

    def secs_by_type(self, role: Role) -> dict[str, float]:
        """The time of each type of event in `role`, from the costliest."""
        by_type: dict[str, float] = collections.defaultdict(float)
        for (event_type, _), secs in self.secs_by_name(role).items():
            by_type[event_type] += secs
        return dict(sorted(by_type.items(), key=lambda item: -item[1]))

    def secs_by_name(self, role: Role) -> dict[tuple[str, str], float]:
        """The time of each event in `role`, by its type and name, from the costliest."""
        found = [(key[1:], secs) for key, secs in self.event_secs.items() if key[0] is role]
        return dict(sorted(found, key=lambda item: -item[1]))


def break_down(spans: Sequence[Span], events: Sequence[Event]) -> dict[Activity, Breakdown]:
    """Says for each activity of `spans` how its time went. The spans must not overlap."""
    computing = _Coverage(event for event in events if event.role is Role.COMPUTES)
    busy = _Coverage(e for e in events if e.role in (Role.COMPUTES, Role.WAITS_FOR_INPUT))
    breakdowns: dict[Activity, Breakdown] = collections.defaultdict(Breakdown)
    for span in spans:
        breakdown, secs = breakdowns[span.activity], span.end - span.start
        breakdown.secs += secs
        breakdown.input_secs += busy.secs_within(span) - computing.secs_within(span)
        breakdown.idle_secs += secs - busy.secs_within(span)

    starts = [span.start for span in spans]
    for event in events:
        # An event of another thread may outlast a span, so each span gets its part of the event.
        index = max(bisect.bisect_right(starts, event.start) - 1, 0)
        while index < len(spans) and spans[index].start < event.end:
            span, index = spans[index], index + 1
            overlap = min(span.end, event.end) - max(span.start, event.start)
            if overlap > 0:
                secs = event.own_secs * overlap / (event.end - event.start)
                breakdowns[span.activity].event_secs[event.role, event.type, event.name] += secs
    return {activity: breakdown for activity, breakdown in breakdowns.items() if breakdown.secs > 0}


class _Coverage:
    """The moments at which at least one of some events was under way."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted((event.start, event.end) for event in events):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def secs_within(self, span: Span) -> float:
        first, last = bisect.bisect(self._ends, span.start), bisect.bisect(self._starts, span.end)
        return sum(
            min(self._ends[index], span.end) - max(self._starts[index], span.start)
            for index in range(first, last)
        )
