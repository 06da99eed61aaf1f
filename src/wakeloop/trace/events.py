"""What a recording holds."""

from typing import Literal, NamedTuple

WAKER_KINDS = frozenset({"clone", "wake", "wake_by_ref", "drop"})
BEGINNINGS = frozenset({"poll", "call"})
ENDINGS = frozenset({"pending", "done", "return"})
ENDED_TASK = "(a task that had ended)"
COLLECTOR, GIL = "the garbage collector", "the GIL"


class Cause(NamedTuple):
    """Who did something. What a callback does is put down to whoever queued it."""

    kind: Literal["task", "timer", "descriptor", "thread", "callback"]
    name: str
    task_id: int
    """The task's, or 0."""
    event: int
    """Where in the events it acted: at this one, or earlier, by queueing a callback."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.name else f"a {self.kind}"


class Event(NamedTuple):
    """One thing that happened to a task, to one of its wakers, or to a callback."""

    time: float
    """Real seconds since the recording began."""
    kind: str
    """One of the kinds above, or "spawn", "ready", "cancel" or "queue"."""
    task: str
    """The task's name, or "" for a callback."""
    task_id: int
    """From 1, and unique in the recording as names need not be. 0 for a callback."""
    thread: str
    thread_id: int
    what: str
    """The coroutine, the future, the callback, or how the task ended."""
    place: str
    """The `await` that the task is at, as "file:line", or ""."""
    busy_at: str
    """For a long poll or call, what took most of its time: a line, COLLECTOR or GIL. Or ""."""
    by: Cause | None
    """Who spawned or cancelled the task, used its waker, or queued the callback."""
    wakers: int | None
    """How many wakers the task has out afterwards. None for stock tasks and callbacks."""
    schedules: bool
    """Whether this earned a poll or a call. A wake that merges into an earlier one does not."""
    function: str = ""
    """The function that `place` is in."""


class TracedTask(NamedTuple):
    name: str
    sites: str = ""
    """The functions and files that were seen in its stack."""
    was_running: bool = False
    """As the recording began."""


class EarlierPoll(NamedTuple):
    """A long poll or call that began before the events do."""

    task: str
    task_id: int
    what: str
    busy_at: str
    seconds: float


class Trace(NamedTuple):
    events: list[Event]
    dropped: int
    seconds: float
    """How long the recording lasted."""
    tasks: dict[int, TracedTask]
    """By id: those that the events name, and those that were alive throughout."""
    earlier_polls: list[EarlierPoll]
