"""A recording in words, for a terminal. The other views borrow its phrases."""

import os
from collections import Counter
from collections.abc import Sequence

from wakeloop.trace.events import Event
from wakeloop.trace.timeline import Poll, longest_polls, spans_of

WIDEST_NAME = 24
RANKED = 5


def printable(text: str) -> str:
    """With line ends and control characters spelled out, so that a name cannot act or forge."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} \N{MICRO SIGN}s"


def brief(place: str) -> str:
    return os.path.basename(place)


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
        words.append(f"(busy at {brief(event.busy_at)})")
    if event.kind in ("clone", "wake", "drop") and event.wakers is not None:
        words.append(f"({count(event.wakers, 'waker')} out)")
    if event.kind == "drop" and event.schedules:
        words.append("- a lost wake")
    return " ".join(filter(None, words))


def summary(events: Sequence[Event], dropped: int) -> str:
    tasks = len({event.task_id for event in events} - {0})
    text = f"{count(len(events), 'event')}, {count(tasks, 'task')}"
    if events:
        text += f", {duration(events[-1].time - events[0].time)}"
    return text + (f"; {count(dropped, 'older event')} dropped" if dropped else "")


def culprit(poll: Poll, events: Sequence[Event]) -> tuple[str, str]:
    """Whose poll it was, and where the time went."""
    first = events[poll.span.start]
    if first.busy_at:
        return first.task or "(callback)", f"busy at {brief(first.busy_at)}, under {first.what}"
    if not first.task_id:
        return "(callback)", first.what
    last = None if poll.span.end is None else events[poll.span.end]
    until = "where the recording ends" if last is None else brief(last.place) or "its end"
    return first.task, f"{first.what}, from {brief(first.place) or 'its start'} to {until}"


def with_unique_names(events: Sequence[Event]) -> Sequence[Event]:
    """Where tasks share a name, each has its id added."""
    names = {event.task_id: event.task for event in events if event.task_id}
    uses = Counter(names.values())
    renamed = {task: f"{name}#{task}" for task, name in names.items() if uses[name] > 1}

    def rename(event: Event) -> Event:
        if (by := event.by) and by.task_id in renamed:
            by = by._replace(name=renamed[by.task_id])
        return event._replace(task=renamed.get(event.task_id, event.task), by=by)

    return list(map(rename, events)) if renamed else events


def as_text(events: Sequence[Event], dropped: int) -> str:
    """A line for each event of a task and for each callback, and then the longest polls."""
    events = with_unique_names(events)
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
    if polls := longest_polls(events, spans_of(events))[:RANKED]:
        lines += ["", "Longest polls:"]
        culprits = [[*map(printable, culprit(poll, events))] for poll in polls]
        width = min(max(len(name) for name, _ in culprits), WIDEST_NAME)
        for poll, (name, where) in zip(polls, culprits, strict=True):
            lines.append(f"{duration(poll.seconds):>10}  {name:<{width}}  {where}")
        lines.append("")
    return "\n".join([*lines, summary(events, dropped), ""])
