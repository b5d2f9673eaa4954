"""Writes spans and events in the JSON Trace Event Format, which Perfetto opens."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from .events import Event, Role
from .timeline import Kind, Span, Timeline

_LOOP_TRACK = "Training loop"


class _Slice(NamedTuple):
    """A bar in the trace. Its times are whole nanoseconds since the call began."""

    track: str
    start: int
    end: int
    name: str
    category: str
    details: dict[str, str | int]


def format_trace(timeline: Timeline, samples: Iterable[tuple[list[Span], list[Event]]]) -> str:
    """The trace of a run's long spans, and of everything in `samples`."""

    def times(start: float, end: float) -> tuple[int, int]:
        return round((start - timeline.began) * 1e9), round((end - timeline.began) * 1e9)

    spans, slices = list(timeline.long_spans), []
    for sampled_spans, events in samples:
        spans += sampled_spans
        for event in events:
            track = event.thread or f"Asynchronous ops: {event.role.value}"
            details: dict[str, str | int] = {
                "path" if event.role is Role.STAGE else "op": event.name
            }
            start, end = times(event.start, event.end)
            slices.append(_Slice(track, start, end, event.type, event.role.value, details))
    for span in spans:
        work, (start, end) = span.activity.work, times(span.start, span.end)
        name = f"{work.title} {work.name}" if work.kind is Kind.EVALUATION else work.title
        details = {"steps": span.steps} if span.steps else {}
        slices.append(_Slice(_LOOP_TRACK, start, end, name, span.activity.phase.value, details))

    records: list[dict[str, object]] = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "train"}}
    ]
    for number, (track, lane) in enumerate(_lanes(slices), 1):
        place = {"pid": 1, "tid": number}
        records.append({"ph": "M", "name": "thread_name", **place, "args": {"name": track}})
        for _, start, end, name, category, details in lane:
            when = {"ts": start / 1000, "dur": (end - start) / 1000}
            records.append(
                {"ph": "X", "name": name, "cat": category, **place, **when, "args": details}
            )
    return json.dumps({"traceEvents": records, "displayTimeUnit": "ms"}, separators=(",", ":"))


def _lanes(slices: list[_Slice]) -> list[tuple[str, list[_Slice]]]:
    """Splits each track into as many lanes as it takes for the slices of each to nest.

    The format allows no partial overlap in a thread, and asynchronous ops overlap freely.
    """
    # For each track, its lanes. Each has its slices, and the ends of those that are still open.
    tracks: dict[str, list[tuple[list[_Slice], list[int]]]] = {_LOOP_TRACK: []}
    for piece in sorted(slices, key=lambda piece: (piece.start, -piece.end)):
        lanes = tracks.setdefault(piece.track, [])
        for lane, ends in lanes:
            while ends and ends[-1] <= piece.start:
                ends.pop()
            if not ends or piece.end <= ends[-1]:
                lane.append(piece)
                ends.append(piece.end)
                break
        else:
            lanes.append(([piece], [piece.end]))
    return [(track, lane) for track, lanes in tracks.items() for lane, _ in lanes]
