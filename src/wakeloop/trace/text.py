"""A recording in words, for a terminal. The other views borrow its phrases."""

import os
from collections import Counter

from wakeloop.observe.words import NAMES_SHOWN, count, duration, first_few, printable
from wakeloop.trace.events import GIL, EarlierPoll, Event, Trace
from wakeloop.trace.timeline import Polls, children_of, longest_polls, spans_of

WIDEST_NAME = 24
RANKED = 5


def brief(place: str) -> str:
    return os.path.basename(place)


def busy(busy_at: str) -> str:
    return "waiting for the GIL" if busy_at == GIL else f"busy at {brief(busy_at)}"


def verb(event: Event) -> str:
    return {"pending": "PENDING", "ready": "Ready"}.get(event.kind, event.kind)


def detail(event: Event) -> str:
    """The rest of the sentence that starts with the task and the verb."""
    words = [f"on {event.what}" if event.kind == "pending" else event.what]
    if event.place and event.kind != "poll":
        words.append(f"at {brief(event.place)}")
    if event.by and event.kind == "call":
        words.append(f"for {event.by}")
    elif event.by:
        words.append("by itself" if event.by.task_id == event.task_id != 0 else f"by {event.by}")
    if event.busy_at:
        words.append(f"({busy(event.busy_at)})")
    if event.kind in ("clone", "wake", "drop") and event.wakers is not None:
        words.append(f"({count(event.wakers, 'waker')} out)")
    if event.kind == "drop" and event.schedules:
        words.append("- a lost wake")
    return " ".join(filter(None, words))


def summary(trace: Trace) -> str:
    start = trace.events[0].time if trace.dropped and trace.events else 0
    text = f"{count(len(trace.events), 'event')}, {count(len(trace.tasks), 'task')}"
    text += f", {duration(trace.seconds - start)}"
    if trace.dropped:
        older = count(trace.dropped, "older event")
        text += f"; {older} dropped (raise --limit or limit= to keep more)"
    return text


def culprit(polls: Polls, trace: Trace) -> tuple[str, str]:
    """Whose the longest poll was, and where its time went."""
    poll = polls.longest
    first = poll if isinstance(poll, EarlierPoll) else trace.events[poll.start]
    name = trace.tasks[polls.task_id].name if polls.task_id else first.task or "(callback)"
    where = f"{busy(first.busy_at)}, under {first.what}" if first.busy_at else first.what
    if isinstance(poll, EarlierPoll):
        return name, f"{where}, begun before the first event"
    if first.busy_at or not polls.task_id:
        return name, where
    start = brief(trace.events[poll.start].place) or "its start"
    if poll.end is None:
        return name, f"{where}, from {start} to where the recording ends"
    return name, f"{where}, from {start} to {brief(trace.events[poll.end].place) or 'its end'}"


def family(spawns: list[Event]) -> str:
    parent = spawns[0].by.name if spawns[0].by else ""
    total = f" ({len(spawns):,} in all)" if len(spawns) > NAMES_SHOWN else ""
    return printable(f"  {parent}: {first_few([spawn.task for spawn in spawns])}{total}")


def told_apart(names: dict[int, str]) -> dict[int, str]:
    """A new name, with its id added, for each that is blank or is shared."""
    uses = Counter(names.values())
    unclear = {key: name for key, name in names.items() if uses[name] > 1 or not name.strip()}
    return {key: f"{name.strip() or '(no name)'}#{key}" for key, name in unclear.items()}


def with_unique_names(trace: Trace) -> Trace:
    names = told_apart({key: task.name for key, task in trace.tasks.items()})
    threads = told_apart({event.thread_id: event.thread for event in trace.events})
    if not names and not threads:
        return trace

    def rename(event: Event) -> Event:
        if (by := event.by) and by.task_id in names:
            by = by._replace(name=names[by.task_id])
        thread = threads.get(event.thread_id, event.thread)
        return event._replace(task=names.get(event.task_id, event.task), thread=thread, by=by)

    renamed = {key: trace.tasks[key]._replace(name=name) for key, name in names.items()}
    return trace._replace(events=list(map(rename, trace.events)), tasks=trace.tasks | renamed)


def as_text(trace: Trace) -> str:
    """A line for each event of a task and for each callback, and then the longest polls."""
    trace = with_unique_names(trace)
    events = trace.events
    shown = [event for event in events if event.kind not in ("queue", "return")]
    names = {event.task: printable(event.task) or "-" for event in shown}
    threads = {event.thread: printable(event.thread) for event in shown}
    name_width = min(max(map(len, ["task", *names.values()])), WIDEST_NAME)
    thread_width = min(max(map(len, ["thread", *threads.values()])), WIDEST_NAME)

    def row(time: str, thread: str, task: str, action: str, rest: str) -> str:
        where = f"{thread:<{thread_width}}  " if len(threads) > 1 else ""
        return f"{time:>10}  {where}{task:<{name_width}}  {action:<11}  {printable(rest)}".rstrip()

    lines = [row("ms", "thread", "task", "event", "")] if shown else []
    for event in shown:
        time = f"{event.time * 1e3:.3f}"
        lines.append(
            row(time, threads[event.thread], names[event.task], verb(event), detail(event))
        )
    if families := children_of(events):
        lines += ["", "Children:", *map(family, families.values())]
    if quiet := sorted(trace.tasks.keys() - {event.task_id for event in events}):
        lines += ["", "Alive throughout, with no events:"]
        lines += [f"  {printable(trace.tasks[task].name)}" for task in quiet]
    return "\n".join([*lines, "", ranking(trace)]).lstrip("\n")


def ranking(trace: Trace) -> str:
    """The end of the text: the longest polls, and the summary."""
    ranked = longest_polls(trace, spans_of(trace.events))[:RANKED]
    culprits = [[*map(printable, culprit(polls, trace))] for polls in ranked]
    width = min(max([len(name) for name, _ in culprits], default=0), WIDEST_NAME)
    rows = "".join(
        f"{duration(polls.seconds):>10}  {name:<{width}}  {where}\n"
        for polls, (name, where) in zip(ranked, culprits, strict=True)
    )
    return f"Longest polls:\n{rows}\n{summary(trace)}\n" if rows else f"{summary(trace)}\n"
