"""`record()`, and the recording that it gives."""

import os
from collections.abc import Iterator
from typing import Any, Self

from wakeloop.observe.stalls import Step, on_stall, running_step
from wakeloop.observe.watchdog import executor_threads
from wakeloop.trace.events import COLLECTOR, GIL, Event, Trace
from wakeloop.trace.replay import LongStep, replay
from wakeloop.trace.text import as_text, summary
from wakeloop.trace.tracer import Log

DEFAULT_LIMIT = 100_000
LONG_STEP = 0.02
LONG_STEPS_KEPT = 100


class LongSteps(on_stall):
    """The longest steps of a recording, which outlast their events."""

    def __init__(self, start: float) -> None:
        self.start, self.is_open = start, True
        self.steps: list[LongStep] = []
        super().__init__(LONG_STEP, id)

    def _step_ended(self, step: Step) -> None:
        self.steps.append(self.describe(step))
        if len(self.steps) > 2 * LONG_STEPS_KEPT:
            self.steps = sorted(self.steps)[-LONG_STEPS_KEPT:]

    def close(self) -> None:
        self.steps, self.is_open = self.so_far(), False
        super(on_stall, self).close()

    def so_far(self) -> list[LongStep]:
        running = filter(None, map(running_step, executor_threads() if self.is_open else []))
        steps = [self.describe(step) for step in running if step.stall.seconds >= LONG_STEP]
        return self.steps + steps

    def describe(self, step: Step) -> LongStep:
        stall = step.stall
        seconds, cause = max((stall.gc_seconds, COLLECTOR), (stall.gil_seconds, GIL))
        busy_at = stall.place or (cause if seconds > stall.seconds / 2 else "")
        when = step.seen - self.start
        return LongStep(
            stall.seconds, step.thread.native_id, when, stall.task, stall.coroutine, busy_at
        )


class Recording:
    """What every executor in the process did during a `with` block. `str()` gives it as text.

    It can be read during the block too, and then shows what has happened so far.
    """

    def __init__(self, limit: int, title: str) -> None:
        self.limit = limit
        self.title = title
        self._log = Log(limit)
        self._long_steps: LongSteps | None = None
        self._final: Trace | None = None

    def __enter__(self) -> Self:
        self._log.open()
        self._long_steps = LongSteps(self._log.start)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._long_steps:
            self._long_steps.close()
        self._log.close()

    @property
    def events(self) -> list[Event]:
        """The newest `limit` events, oldest first."""
        return self._read().events

    @property
    def dropped(self) -> int:
        """How many older events there was no room for."""
        return self._read().dropped

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page for `.html`, Trace Event format for `.json`, and else text."""
        save(self._read(), path, self.title)

    def __str__(self) -> str:
        return as_text(self._read())

    def __repr__(self) -> str:
        return f"<Recording of {summary(self._read())}>"

    def _repr_html_(self) -> str:
        from wakeloop.trace.page import as_page

        # A frame keeps the page's styles, script and keys apart from the notebook's.
        page = as_page(self._read(), self.title).replace("&", "&amp;").replace('"', "&quot;")
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def _export(self) -> tuple[dict[str, Any], Iterator[tuple[Any, ...]]]:
        """What `replay` takes, as plain data."""
        steps = self._long_steps.so_far() if self._long_steps else []
        facts, rows = self._log.read()
        return facts | {"long_steps": steps}, rows

    def _read(self) -> Trace:
        if self._final is None and self._log.end:
            self._final = replay(*self._export())
        return self._final or replay(*self._export())


def save(trace: Trace, path: str | os.PathLike[str], title: str) -> None:
    # These are slow to import, and every program that uses the toolkit imports this module.
    from wakeloop.trace.page import as_page
    from wakeloop.trace.trace_event import as_trace_events

    match os.path.splitext(path)[1].lower():
        case ".html" | ".htm":
            content = as_page(trace, title)
        case ".json":
            content = as_trace_events(trace)
        case _:
            content = as_text(trace)
    with open(path, "w", encoding="utf-8") as file:
        file.write(content)


def record(*, limit: int = DEFAULT_LIMIT, title: str = "A recording") -> Recording:
    """Record every spawn, poll and use of a waker, on any thread, for a `with` block.

    Only the newest `limit` events are kept. `title` heads the page.
    """
    return Recording(limit, title)
