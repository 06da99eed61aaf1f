"""Events as stretches of time: each task is running, in the queue, or waiting."""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from wakeloop.trace.events import BEGINNINGS, ENDINGS, EarlierPoll, Event, Trace


class Span(NamedTuple):
    """`start`, `end` and `cause` are indexes of events."""

    task_id: int
    state: Literal["running", "queued", "waiting"]
    start: int
    end: int | None
    """None if it outlasted the recording."""
    cause: int | None = None
    """For a poll, the wake, the spawn or the cancel that earned it."""


@dataclasses.dataclass
class Polls:
    """The polls of one task, or the calls of one callback. Their time is their own: it leaves out
    that of the tasks which ran inside them, as the child of a `select` or an eager task does.
    """

    task_id: int
    longest: Span | EarlierPoll
    seconds: float = 0
    """Those of the longest."""
    count: int = 0
    total: float = 0
    inside: float = 0
    longest_queued: float = 0


def spans_of(events: Sequence[Event]) -> list[Span]:
    """Every task's spans and every callback's run, in the order in which they began."""
    spans: list[Span] = []
    current: dict[int, int] = {}  # Where in `spans` each task's latest is.
    causes: dict[int, int] = {}
    cancels: dict[int, int] = {}
    unknown_until = unknown_states(events)

    def change(key: int, index: int, span: Span | None) -> None:
        if (latest := current.pop(key, None)) is not None:
            spans[latest] = spans[latest]._replace(end=index)
        if span:
            current[key] = len(spans)
            spans.append(span)

    for index, event in enumerate(events):
        task = event.task_id
        key = task or -event.thread_id  # Each thread runs one callback at a time.
        if event.kind == "cancel":
            cancels.setdefault(task, index)
        elif index < unknown_until.get(task, 0):
            if event.schedules:
                causes[task] = index
        elif event.kind in BEGINNINGS:
            # What a cancelled task awaits may be what wakes it, but is not why it runs.
            cause = cancels.pop(task, causes.pop(task, None))
            change(key, index, Span(task, "running", index, None, cause))
        elif event.kind == "pending":
            change(key, index, Span(task, "queued" if task in causes else "waiting", index, None))
        elif event.kind in ENDINGS:
            change(key, index, None)
        elif event.schedules and task:
            causes[task] = index
            if key not in current or spans[current[key]].state != "running":
                change(key, index, Span(task, "queued", index, None))
    return spans


def unknown_states(events: Sequence[Event]) -> dict[int, int]:
    """For each task whose first poll began before the events do, the first that shows its state."""
    until: dict[int, int] = {}
    woken: set[int] = set()
    settled = {0}
    for index, event in enumerate(events):
        if (task := event.task_id) in settled:
            continue
        if event.kind in ENDINGS:
            until[task] = index
        elif event.kind == "poll":
            if task in until and task not in woken:  # The wake was dropped, so it never waited.
                until[task] = index
            settled.add(task)
        elif event.schedules:
            woken.add(task)
    return until


def children_of(events: Sequence[Event]) -> dict[int, list[Event]]:
    """The spawns that each task made."""
    children = defaultdict(list)
    for event in events:
        if event.kind == "spawn" and event.by and event.by.task_id:
            children[event.by.task_id].append(event)
    return children


def queued_callbacks(events: Sequence[Event]) -> list[Span]:
    """The time that each callback spent in the ready queue."""
    ends: dict[int, int | None] = {}
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, event in enumerate(events):
        if event.kind == "queue":
            ends[index] = None
            waiting[event.what].append(index)
        elif event.kind == "call" and event.by:
            ends[waiting[event.what].popleft()] = index
    return [Span(0, "queued", start, end) for start, end in ends.items()]


def seconds_of(span: Span, trace: Trace) -> float:
    end = trace.seconds if span.end is None else trace.events[span.end].time
    return end - trace.events[span.start].time


def longest_polls(trace: Trace, spans: Sequence[Span]) -> list[Polls]:
    """One for each task, and for each callback by name, with the longest first."""
    inside: dict[Span, float] = {}
    queued: defaultdict[int, float] = defaultdict(float)
    enclosing: defaultdict[int, list[Span]] = defaultdict(list)
    for span in spans:
        if span.state == "queued":
            queued[span.task_id] = max(queued[span.task_id], seconds_of(span, trace))
        elif span.state == "running":
            stack = enclosing[trace.events[span.start].thread_id]
            while stack and (end := stack[-1].end) is not None and end < span.start:
                stack.pop()
            if stack:
                inside[stack[-1]] += seconds_of(span, trace)
            inside[span] = 0
            stack.append(span)

    groups: dict[int | str, Polls] = {}

    def add(name: str, poll: Span | EarlierPoll, seconds: float, lent: float = 0) -> None:
        group = groups.setdefault(poll.task_id or name, Polls(poll.task_id, poll))
        if seconds > group.seconds:
            group.longest, group.seconds = poll, seconds
        group.count += 1
        group.total += seconds
        group.inside += lent
        group.longest_queued = queued[poll.task_id]

    for span, lent in inside.items():
        add(trace.events[span.start].what, span, seconds_of(span, trace) - lent, lent)
    for poll in trace.earlier_polls:
        add(poll.task or poll.what, poll, poll.seconds)
    return sorted(groups.values(), key=lambda group: -group.seconds)
