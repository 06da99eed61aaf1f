"""A recording as one HTML file that needs nothing else.

The program's names reach the page only as JSON, and the scripts show them only as text.
"""

import json
import os
from string import Template

from wakeloop.observe.words import printable
from wakeloop.trace.events import ENDED_TASK, Trace
from wakeloop.trace.text import culprit, detail, summary, verb, with_unique_names
from wakeloop.trace.timeline import Span, longest_polls, queued_callbacks, spans_of

HERE = os.path.dirname(__file__)
SCRIPTS = ("model.js", "chart.js", "tables.js", "panels.js", "tasks.js", "controls.js")


def as_page(trace: Trace, title: str) -> str:
    data = json.dumps(page_data(with_unique_names(trace), title), separators=(",", ":"))
    return Template(read("page.html")).substitute(
        style=read("page.css"),
        script="\n".join(map(read, SCRIPTS)),
        data=data.replace("<", "\\u003c"),  # Or a name could end the <script> that holds it.
    )


def read(name: str) -> str:
    with open(os.path.join(HERE, name), encoding="utf-8") as file:
        return file.read()


def page_data(trace: Trace, title: str) -> dict[str, object]:
    """Rows of numbers, in which each string is an index into `strings`. model.js reads them."""
    strings: dict[str, int] = {}

    def intern(text: str) -> int:
        return strings.setdefault(text, len(strings))

    events, spans = trace.events, spans_of(trace.events)
    coroutines = {poll.task_id: poll.what for poll in trace.earlier_polls}
    coroutines |= {event.task_id: event.what for event in events if event.kind in ("spawn", "poll")}
    return {
        "title": printable(title),
        "summary": summary(trace),
        "dropped": trace.dropped,
        "end": round(trace.seconds * 1e9),
        "tasks": [
            [
                task,
                *map(intern, (name, coroutines.get(task, ""), sites)),
                name.startswith(ENDED_TASK),
                was_running,
            ]
            for task, (name, sites, was_running) in trace.tasks.items()
        ],
        "events": [
            [
                round(event.time * 1e9),
                event.task_id,
                *map(intern, (verb(event), detail(event), event.thread, event.place)),
                event.wakers,
                *((intern(event.by.kind), event.by.task_id, event.by.event) if event.by else ()),
            ]
            for event in events
        ],
        "spans": [[span.task_id, intern(span.state), *span[2:]] for span in spans],
        "callbacks": [
            [intern(events[span.start].what), span.start, span.end]
            for span in queued_callbacks(events)
        ],
        "longest": [
            [
                polls.task_id,
                *map(intern, culprit(polls, trace)),
                *(polls.longest[2:4] if isinstance(polls.longest, Span) else (None, None)),
                polls.count,
                *(round(time * 1e9) for time in (polls.seconds, polls.total, polls.inside)),
                round(polls.longest_queued * 1e9),
            ]
            for polls in longest_polls(trace, spans)
        ],
        "strings": [printable(text) for text in strings],
    }
