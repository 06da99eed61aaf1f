"""From a log's records to events: which task each one is about, and who caused it."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from wakeloop.trace.events import (
    BEGINNINGS,
    ENDED_TASK,
    ENDINGS,
    WAKER_KINDS,
    Cause,
    EarlierPoll,
    Event,
    Trace,
    TracedTask,
)


class Subject(NamedTuple):
    number: int
    name: str
    cell: int
    sites: int


class Record(NamedTuple):
    kind: str
    time: float
    thread: int
    address: int
    firing_timers: bool
    descriptor: int | None
    wakers: int
    schedules: bool
    subject: Subject | None
    what: str
    place: str
    function: str


class LongStep(NamedTuple):
    seconds: float
    thread: int
    time: float
    """When it was seen at `busy_at`."""
    task: str
    what: str
    busy_at: str


def replay(facts: dict[str, Any], rows: Iterable[Sequence[Any]]) -> Trace:
    """The facts and the rows are plain data, which may have come from another process."""
    subjects = {row[0]: Subject(*row) for row in facts["subjects"]}
    records = [Record._make([*row[:8], subjects.get(row[8]), *row[9:]]) for row in rows]
    unfinished = [subjects[number] for number in facts["unfinished"]]
    name_queued_callbacks(records)
    name_waker_owners(records, unfinished)
    # These steps are seen neither to begin nor to end.
    under_way = {thread: subjects[number] for thread, number in facts["under_way"]}
    replayed = Replay(records, dict(facts["threads"]), {} if facts["dropped"] else under_way.copy())
    for subject in unfinished:
        replayed.task_id(subject)
    tasks = {
        task_id: TracedTask(task.name, facts["sites"][task.sites], task in under_way.values())
        if isinstance(task, Subject)
        else TracedTask(ENDED_TASK)
        for task, task_id in replayed.task_ids.items()
    }
    earlier = place_long_steps(map(LongStep._make, facts["long_steps"]), replayed.events, tasks)
    return Trace(replayed.events, facts["dropped"], facts["seconds"], tasks, earlier)


def name_queued_callbacks(records: list[Record]) -> None:
    """What a callback is shows only when it runs. One that steps a stock task was its wake."""
    queued: dict[int, int] = {}
    for index, record in enumerate(records):
        if record.kind == "queue":
            queued[record.address] = index
        elif record.address and record.kind not in WAKER_KINDS:
            kind = "queue" if record.kind == "call" else "wake"
            if record.kind == "spawn":
                kind = "spawn"
                records[index] = record._replace(kind="poll", schedules=False)
            if (earlier := queued.pop(record.address, None)) is not None:
                records[earlier] = records[earlier]._replace(
                    kind=kind,
                    subject=record.subject,
                    what="" if kind == "wake" else record.what,
                    place=record.place if kind == "spawn" else "",
                    function=record.function if kind == "spawn" else "",
                )


def name_waker_owners(records: list[Record], unfinished: list[Subject]) -> None:
    """A waker knows only its task's cell, whose address a later task may be given."""
    owners: dict[int, Subject | None] = {subject.cell: subject for subject in unfinished}
    for record in reversed(records):
        if record.subject:
            owners[record.subject.cell] = None if record.kind == "spawn" else record.subject
    for index, record in enumerate(records):
        if record.subject:
            owners[record.subject.cell] = record.subject
        elif record.kind in WAKER_KINDS:
            records[index] = record._replace(subject=owners.get(record.address))


def place_long_steps(
    steps: Iterable[LongStep], events: list[Event], tasks: dict[int, TracedTask]
) -> list[EarlierPoll]:
    """Tell each step's poll where it was busy. Returns the steps whose polls have no event."""
    ids: dict[str, int] = {}
    for task_id, task in tasks.items():
        ids[task.name] = 0 if task.name in ids else task_id  # A shared name identifies no task.
    earlier = []
    for step in steps:
        if (index := poll_at(events, step.thread, step.time)) is not None:
            events[index] = events[index]._replace(busy_at=step.busy_at)
        else:
            task_id = ids.get(step.task, 0) if step.task else 0
            earlier.append(EarlierPoll(step.task, task_id, step.what, step.busy_at, step.seconds))
    return earlier


def poll_at(events: list[Event], thread: int, time: float) -> int | None:
    """The index of the beginning of the innermost poll that the thread was then in."""
    depth = 0
    for index in reversed(range(bisect.bisect(events, time, key=lambda event: event.time))):
        if events[index].thread_id == thread and events[index].kind in ENDINGS:
            depth += 1
        elif events[index].thread_id == thread and events[index].kind in BEGINNINGS:
            if not depth:
                return index
            depth -= 1
    return None


class Replay:
    """Follows what each thread was running, since that is who caused what happened on it."""

    def __init__(
        self, records: list[Record], threads: dict[int, str], under_way: dict[int, Subject]
    ) -> None:
        self.threads, self.under_way = threads, under_way
        self.task_ids: dict[Subject | int, int] = {}
        self.queued_by: dict[int, Cause] = {}
        self.last_call: dict[int, str] = {}  # What each thread has begun to call, until it returns.
        # A task can start another eagerly, inside its own poll, so each thread has a stack.
        self.running: defaultdict[int, list[Subject | Cause]] = defaultdict(list)
        self.resume_unbegun(records)
        self.events = [self.event(index, record) for index, record in enumerate(records)]

    def resume_unbegun(self, records: list[Record]) -> None:
        """An ending whose beginning was dropped shows what was running from the start."""
        depths: defaultdict[int, int] = defaultdict(int)
        for record in records:
            if record.kind in BEGINNINGS:
                depths[record.thread] += 1
            elif record.kind in ENDINGS and depths[record.thread]:
                depths[record.thread] -= 1
            elif record.kind in ENDINGS:
                actor = record.subject or Cause("callback", record.what, 0, 0)
                self.running[record.thread].insert(0, actor)

    def event(self, index: int, record: Record) -> Event:
        subject, what, by = record.subject, record.what, None
        if record.kind in BEGINNINGS or record.kind in ENDINGS:
            self.last_call[record.thread] = record.what if record.kind == "call" else ""
        elif record.kind == "cancel" and self.last_call.get(record.thread) == "TimeoutScope":
            what = "(timed out)"
        if record.kind in BEGINNINGS:
            self.under_way.pop(record.thread, None)
            queuer = self.queued_by.pop(record.address, None)
            by = None if subject else queuer
            actor = subject or queuer or Cause("callback", record.what, 0, index)
            self.running[record.thread].append(actor)
        elif record.kind in ENDINGS:
            self.running[record.thread].pop()
        elif record.kind != "ready":
            by = self.cause(index, record)
            if record.kind == "queue":
                self.queued_by[record.address] = by

        if subject:
            name, task_id = subject.name, self.task_id(subject)
        elif record.kind in WAKER_KINDS:
            name, task_id = ENDED_TASK, self.task_id(record.address)
        else:
            name, task_id = "", 0
        return Event(
            time=record.time,
            kind=record.kind,
            task=name,
            task_id=task_id,
            thread=self.thread_name(record.thread),
            thread_id=record.thread,
            what=what,
            place=record.place,
            busy_at="",
            by=by,
            wakers=record.wakers if (subject.cell if subject else task_id) else None,
            schedules=record.schedules,
            function=record.function,
        )

    def cause(self, index: int, record: Record) -> Cause:
        if record.firing_timers:
            return Cause("timer", "", 0, index)
        if record.descriptor is not None:
            return Cause("descriptor", str(record.descriptor), 0, index)
        running = self.running[record.thread]
        actor = running[-1] if running else self.under_way.get(record.thread)
        if actor is None:
            return Cause("thread", self.thread_name(record.thread), 0, index)
        if isinstance(actor, Cause):
            return actor
        return Cause("task", actor.name, self.task_id(actor), index)

    def task_id(self, task: Subject | int) -> int:
        return self.task_ids.setdefault(task, len(self.task_ids) + 1)

    def thread_name(self, thread: int) -> str:
        return self.threads.get(thread) or str(thread)
