"""A recording in the Trace Event format, which Perfetto opens.

Each task is a track, as a thread would be. Polls, time in the queue and waits are its slices, the
other events are marks, and a flow joins each wake to the poll that it earned.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from wakeloop.trace.events import BEGINNINGS, Event, Trace
from wakeloop.trace.text import detail, verb
from wakeloop.trace.timeline import Span, seconds_of, spans_of

TASKS, THREADS = 1, 2  # Shown as two processes.

Entry = dict[str, Any]


def as_trace_events(trace: Trace) -> str:
    events, dropped, spans = trace.events, trace.dropped, spans_of(trace.events)
    entries = [*track_names(events), *slices(trace, spans), *marks(events), *flows(events, spans)]
    return json.dumps(
        {"traceEvents": entries, "displayTimeUnit": "ns", "otherData": {"dropped": dropped}}
    )


def track(event: Event, task_id: int) -> Entry:
    """The event's moment, on that task's track, or for 0 on the track of the event's thread."""
    # Viewers take a tid to be unique across processes, and no system's thread ids come near this.
    tid = 1_000_000_000 + task_id if task_id else event.thread_id
    return {"pid": TASKS if task_id else THREADS, "tid": tid, "ts": round(event.time * 1e6, 3)}


def track_names(events: Sequence[Event]) -> Iterator[Entry]:
    for pid, name in ((TASKS, "tasks"), (THREADS, "callbacks, timers and I/O")):
        yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}
    tasks = {event.task_id: event for event in events if event.task_id}
    threads = {event.thread_id: event for event in events}
    named = [(track(event, event.task_id), event.task) for event in tasks.values()]
    named += [(track(event, 0), event.thread) for event in threads.values()]
    for where, name in named:
        yield {"ph": "M", "name": "thread_name", **where, "ts": 0, "args": {"name": name}}


def slices(trace: Trace, spans: Sequence[Span]) -> Iterator[Entry]:
    for span in spans:
        first = trace.events[span.start]
        where = track(first, span.task_id)
        # From the rounded ends, so that neighbours meet and never overlap.
        end = round((first.time + seconds_of(span, trace)) * 1e6, 3)
        if span.state == "running":
            name = "poll" if span.task_id else first.what
        else:
            name = f"waiting on {first.what}" if span.state == "waiting" else "queued"
        yield {
            "ph": "X",
            "name": name,
            "cat": span.state,
            **where,
            "dur": round(end - where["ts"], 3),
            "args": arguments(first),
        }


def marks(events: Sequence[Event]) -> Iterator[Entry]:
    for event in events:
        if event.task_id and event.kind not in BEGINNINGS:
            where = track(event, event.task_id)
            yield {"ph": "i", "s": "t", "name": verb(event), **where, "args": arguments(event)}


def flows(events: Sequence[Event], spans: Sequence[Span]) -> Iterator[Entry]:
    for span in spans:
        if span.cause is None or (by := (wake := events[span.cause]).by) is None:
            continue
        source = track(events[by.event], by.task_id)
        if not by.task_id:  # A flow must start in a slice.
            yield {"ph": "X", "name": str(by), "cat": "cause", **source, "dur": 0}
        flow = {"name": wake.kind, "cat": "wake", "id": span.start}
        yield {"ph": "s", **flow, **source}
        yield {"ph": "f", "bp": "e", **flow, **track(events[span.start], span.task_id)}


def arguments(event: Event) -> Entry:
    return {
        "task": event.task,
        "thread": event.thread,
        "detail": detail(event),
        "place": event.place,
    }
