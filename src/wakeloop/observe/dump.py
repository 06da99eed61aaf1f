"""`dump()`: what every task is waiting for, right now. Tasks that are alike are one entry.

A service may have hundreds of thousands of tasks. So they are read a batch at a time, which lets
the loop run in between, and an entry keeps only the few tasks that it will name.
"""

import asyncio
import math
import os
import time
import traceback
from asyncio import Task
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from wakeloop.core.future import Future
from wakeloop.ffi.frames import stacks_of
from wakeloop.loop.event_loop import EventLoop
from wakeloop.loop.private import task_behind
from wakeloop.observe.connections import describe_connections
from wakeloop.observe.probe import all_tasks_of, open_loops, state_of, subtasks_of
from wakeloop.observe.process import describe_descriptors, describe_threads, descriptors
from wakeloop.observe.stacks import Stack, calls_in, describe_stack, without_reporters
from wakeloop.observe.watchdog import executor_threads
from wakeloop.observe.words import NAMES_SHOWN, count, duration, first_few, printable
from wakeloop.tasks.spawn import awaited_by

NO_TASKS = "No wakeloop executor has a task.\n"
LONGEST_REPR = 200
BATCH = 256
GATHER = "_GatheringFuture"
ASYNCIO = os.path.join(os.path.dirname(asyncio.__file__), "")


def dump() -> str:
    """Every unfinished task of every executor, as text. Any thread may call this.

    An entry has a state, what its tasks wait on and who waits on them, and their chain of `await`s.
    A task that is running has its thread's stack instead, which shows what blocks it. Then come the
    tasks that have failed unheard, the connections, the descriptors and the threads at work.
    """
    sections = [Dump(loop, with_reprs=True).text() for loop in open_loops()]
    sections = sections if any(sections) else [NO_TASKS]
    sections += [describe_descriptors(descriptors()), describe_threads()]
    return "\n".join(filter(None, sections))


class Likeness(NamedTuple):
    """What the tasks of one entry have in common."""

    state: str
    waits_on: str
    """For a task that has failed, the type of its error."""
    is_cancelling: bool
    has_parent: bool
    stack: Stack


class FewTasks(list[Task[Any]]):
    """The first distinct tasks: those to name, and one more to show that there are others."""

    def add(self, task: Task[Any]) -> None:
        if len(self) <= NAMES_SHOWN and task not in self:
            self.append(task)

    def __str__(self) -> str:
        return first_few([task.get_name() for task in self])


class Entry:
    def __init__(self) -> None:
        self.size = 0
        self.tasks, self.parents = FewTasks(), FewTasks()
        self.awaited_tasks, self.awaiters = FewTasks(), FewTasks()
        self.shortest_wait, self.longest_wait = math.inf, -math.inf
        # The last task's, which are shown only if it is the only one.
        self.awaited: object = None
        self.wakers: int | None = None


class Dump:
    """One executor's tasks. A future's `repr` can show the program's data, so it is optional."""

    def __init__(self, loop: EventLoop, with_reprs: bool) -> None:
        self.loop, self.with_reprs = loop, with_reprs
        self.entries: defaultdict[Likeness, Entry] = defaultdict(Entry)
        self.entry_of: dict[Task[Any], Entry] = {}
        self.parents: dict[Task[Any], Task[Any]] = {}  # A subtask is listed after its parent.
        self.running = stacks_of_running_tasks()
        tasks = all_tasks_of(loop)
        for start in range(0, len(tasks), BATCH):
            batch = tasks[start : start + BATCH]
            for task, stack in zip(batch, stacks_of([t.get_coro() for t in batch]), strict=True):
                self.add(task, stack)
        self.find_awaiters()
        for task in loop._failed_tasks():
            self.add_failed(task)

    def add(self, task: Task[Any], stack: Stack) -> None:
        (state, name, wakers), awaited = state_of(task), awaited_by(task)
        if task in self.running:
            state, stack = "running", self.running[task]
        waits_on = kind_of_wait(awaited, name, stack) if state == "waiting" else ""
        owner = getattr(task, "_owner", None)
        parent = self.parents.pop(task, None if owner is None else owner._parent)
        self.parents.update(dict.fromkeys(subtasks_of(task), task))
        likeness = Likeness(state, waits_on, bool(task.cancelling()), parent is not None, stack)
        entry = self.entry_of[task] = self.entries[likeness]
        entry.size, entry.awaited, entry.wakers = entry.size + 1, awaited, wakers
        entry.tasks.add(task)
        if parent is not None:
            entry.parents.add(parent)
        if waits_on and (since := getattr(task, "_waiting_since", 0)):
            waited = max(time.monotonic() - since, 0)
            entry.shortest_wait = min(entry.shortest_wait, waited)
            entry.longest_wait = max(entry.longest_wait, waited)
        if waits_on and isinstance(awaited, Task):
            entry.awaited_tasks.add(awaited)

    def add_failed(self, task: Any) -> None:
        """Without the error's message, which may hold the program's data."""
        _, error = task._peek()
        calls = traceback.walk_tb(error.__traceback__)
        stack = tuple((frame.f_code, line or 0) for frame, line in calls)
        entry = self.entries[Likeness("failed", type(error).__name__, False, False, stack)]
        entry.size += 1
        entry.tasks.add(task)

    def find_awaiters(self) -> None:
        waiters_seen: Counter[int] = Counter()  # For each gather, or N waiters would cost N * N.
        for task, entry in self.entry_of.items():
            children = [awaited := awaited_by(task)]
            if type(awaited).__name__ == GATHER:
                waiters_seen[id(awaited)] += 1
                is_named = waiters_seen[id(awaited)] <= NAMES_SHOWN + 1
                children = getattr(awaited, "_children", []) if is_named else []
            for child in children:
                if isinstance(child, Task) and child in self.entry_of:
                    self.entry_of[child].awaiters.add(task)
            for callback, _ in getattr(task, "_callbacks", None) or ():
                if (awaiter := task_behind(callback)) not in (None, task):
                    entry.awaiters.add(awaiter)

    def text(self) -> str:
        connections = describe_connections(self.loop)
        if not self.entries and not connections:
            return ""
        states: Counter[str] = Counter()
        for likeness, entry in self.entries.items():
            states[likeness.state] += entry.size
        tally = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
        lines = [f"An executor with {count(states.total(), 'task')}: {tally}".removesuffix(": ")]
        for likeness, entry in sorted(
            self.entries.items(), key=lambda each: (each[0].state != "running", -each[1].size)
        ):
            lines += ["", printable(self.headline(likeness, entry))]
            lines += describe_stack(calls_in(likeness.stack))
        return "\n".join([*lines, *connections, ""])

    def headline(self, like: Likeness, entry: Entry) -> str:
        if like.state == "failed":
            words = [f"failed with {like.waits_on}, which nobody has retrieved"]
        else:
            words = [self.describe_wait(like.waits_on, entry) if like.waits_on else like.state]
        if like.is_cancelling:
            words.append("being cancelled")
        if entry.size == 1 and entry.wakers:
            words.append(f"{count(entry.wakers, 'waker')} out")
        if entry.parents:
            words.append(f"inside {entry.parents}")
        if entry.awaiters:
            words.append(f"awaited by {entry.awaiters}")
        title = entry.tasks if entry.size == 1 else f"{entry.size:,} tasks ({entry.tasks})"
        return f"{title}: {', '.join(words)}"

    def describe_wait(self, kind: str, entry: Entry) -> str:
        ends = dict.fromkeys(map(duration, (entry.shortest_wait, entry.longest_wait)))
        age = f" for {' to '.join(ends)}" if entry.longest_wait >= 0 else ""
        if kind == "sleep":
            return f"sleeping{age}"
        if kind == "task":
            kind += f" {entry.awaited_tasks}"
        elif entry.size == 1 and self.with_reprs and kind == type(entry.awaited).__name__:
            kind += safe_repr(entry.awaited)
        return f"waiting on {kind}{age}"


def stacks_of_running_tasks() -> dict[Task[Any], Stack]:
    """A running coroutine has no chain of awaits, so its stack is that of its thread."""
    steps = filter(None, [thread.step_so_far() for thread in executor_threads()])
    return {
        task: without_reporters(tuple(stack)) for _, _, task, stack in steps if task is not None
    }


def kind_of_wait(future: Any, name: str, stack: Stack) -> str:
    """A reader's name for the wait: asyncio's futures all look alike, but their callers do not."""
    if future is None:
        return ""
    if isinstance(future, Task):
        return "task"
    if asyncio.isfuture(future) and stack and stack[-1][0].co_filename.startswith(ASYNCIO):
        owner, _, function = stack[-1][0].co_qualname.partition(".")
        if owner == "sleep" or (function and not owner.endswith("Loop")):
            return owner
    if name == "Sleep" and type(future).__module__.startswith("wakeloop."):
        return "sleep"
    if type(future).__module__.startswith("wakeloop.sync."):
        return repr(future).removesuffix(".acquire()").removesuffix(".wait()")
    return "asyncio.gather" if name == GATHER else name


def safe_repr(future: object) -> str:
    """Only of the program's own futures. One of ours may hold a socket, or a function's data."""
    is_ours = type(future).__module__.startswith("wakeloop.")
    if is_ours or not isinstance(future, Future) or type(future).__repr__ is object.__repr__:
        return ""
    try:
        return f" {repr(future)[:LONGEST_REPR]}"
    except Exception:  # One bad __repr__ must not cost the whole report.
        return ""
