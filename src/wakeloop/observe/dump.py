"""`dump()`: what every task is waiting for, right now. Tasks that are alike are one entry."""

import asyncio
import linecache
import os
from asyncio import Task
from collections import Counter, defaultdict
from types import CodeType
from typing import Any, NamedTuple

from wakeloop.aio.private import task_behind
from wakeloop.aio.spawn import awaited_by
from wakeloop.core.future import Future
from wakeloop.event_loop import EventLoop
from wakeloop.observe.probe import (
    all_tasks_of,
    deadlines_of,
    open_loops,
    stacks_of,
    state_of,
    subtasks_of,
)
from wakeloop.observe.words import count, printable

NO_TASKS = "No wakeloop executor has a task.\n"
LONGEST_REPR = 200
NAMES_SHOWN = 3
GATHER = "_GatheringFuture"
ASYNCIO = os.path.join(os.path.dirname(asyncio.__file__), "")
# A task that asks for a dump, or is interrupted for one, is in these. That is of no interest.
PACKAGE = os.path.dirname(os.path.dirname(__file__))
REPORTERS = tuple(os.path.join(PACKAGE, part, "") for part in ("observe", "cli"))

Stack = tuple[tuple[CodeType, int | None], ...]


class Likeness(NamedTuple):
    """What the tasks of one entry have in common."""

    state: str
    waits_on: str
    is_cancelling: bool
    is_subtask: bool
    stack: Stack


def dump() -> str:
    """Every unfinished task of every executor, as text. Any thread may call this.

    An entry has a state, what its tasks wait on and who waits on them, and their chain of `await`s.
    A task that is running has its thread's stack instead, which shows what blocks it.
    """
    sections = [Dump(loop, with_reprs=True).text() for loop in open_loops()]
    return "\n".join(filter(None, sections)) or NO_TASKS


class Dump:
    """One executor's tasks. A future's `repr` can show the program's data, so it is optional."""

    def __init__(self, loop: EventLoop, with_reprs: bool) -> None:
        self.with_reprs, self.now, self.deadlines = with_reprs, loop.time(), deadlines_of(loop)
        self.tasks = all_tasks_of(loop)
        self.states = {task: state_of(task) for task in self.tasks}
        self.awaited: dict[Task[Any], Any] = {task: awaited_by(task) for task in self.tasks}
        self.parents = {child: task for task in self.tasks for child in subtasks_of(task)}
        self.awaiters: defaultdict[int, list[Task[Any]]] = defaultdict(list)
        self.groups: defaultdict[Likeness, list[Task[Any]]] = defaultdict(list)
        stacks = stacks_of([task.get_coro() for task in self.tasks])
        for task, stack in zip(self.tasks, stacks, strict=True):
            (state, name, _), awaited = self.states[task], self.awaited[task]
            stack = tuple(call for call in stack if not call[0].co_filename.startswith(REPORTERS))
            waits_on = kind_of_wait(awaited, name, stack) if state == "waiting" else ""
            like = Likeness(state, waits_on, bool(task.cancelling()), task in self.parents, stack)
            self.groups[like].append(task)
            for child in getattr(awaited, "_children", ()) if name == GATHER else [awaited]:
                self.awaiters[id(child)].append(task)

    def text(self) -> str:
        if not self.tasks:
            return ""
        states = Counter(state for state, *_ in self.states.values())
        tally = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
        lines = [f"An executor with {count(len(self.tasks), 'task')}: {tally}"]
        for like in sorted(self.groups, key=lambda x: (x.state != "running", -len(self.groups[x]))):
            lines += ["", printable(self.headline(like, self.groups[like]))]
            lines += [describe_line(code, line or 0) for code, line in like.stack]
        return "\n".join([*lines, ""])

    def headline(self, like: Likeness, tasks: list[Task[Any]]) -> str:
        words = [self.describe_wait(like.waits_on, tasks) if like.waits_on else like.state]
        if like.is_cancelling:
            words.append("being cancelled")
        if len(tasks) == 1 and (wakers := self.states[tasks[0]][2]):
            words.append(f"{count(wakers, 'waker')} out")
        if parents := [self.parents[task] for task in tasks if task in self.parents]:
            words.append(f"inside {names(parents)}")
        if awaiters := [each for task in tasks for each in self.awaiters_of(task)]:
            words.append(f"awaited by {names(awaiters)}")
        title = names(tasks) if len(tasks) == 1 else f"{len(tasks):,} tasks ({names(tasks)})"
        return f"{title}: {', '.join(words)}"

    def awaiters_of(self, task: Task[Any]) -> list[Task[Any]]:
        callbacks = getattr(task, "_callbacks", None) or ()
        behind = [task_behind(callback) for callback, _ in callbacks]
        return self.awaiters.get(id(task), []) + [each for each in behind if each is not None]

    def describe_wait(self, kind: str, tasks: list[Task[Any]]) -> str:
        futures = [self.awaited[task] for task in tasks]
        if kind == "task":
            return f"waiting on task {names(futures)}"
        if kind == "sleep":
            ends = [self.deadlines.get(id(f)) or getattr(f, "_deadline", 0) or 0 for f in futures]
            least, most = (f"{max(end(ends) - self.now, 0):,.0f}" for end in (min, max))
            return f"sleeping, {least if least == most else f'{least} to {most}'} s left"
        if len(futures) == 1 and self.with_reprs and kind == type(futures[0]).__name__:
            kind += safe_repr(futures[0])
        return f"waiting on {kind}"


def kind_of_wait(future: Any, name: str, stack: Stack) -> str:
    """What a reader would call it: asyncio's futures all look alike, but their callers do not."""
    if future is None:
        return ""
    if isinstance(future, Task):
        return "task"
    if name == "Sleep" and type(future).__module__.startswith("wakeloop."):
        return "sleep"
    if type(future).__module__.startswith("wakeloop.sync."):
        return repr(future).removesuffix(".acquire()").removesuffix(".wait()")
    if asyncio.isfuture(future) and stack and stack[-1][0].co_filename.startswith(ASYNCIO):
        owner, _, function = stack[-1][0].co_qualname.partition(".")
        if owner == "sleep" or (function and not owner.endswith("Loop")):
            return owner
    return "asyncio.gather" if name == GATHER else name


def names(tasks: list[Any]) -> str:
    distinct = list(dict.fromkeys(tasks))
    shown = [task.get_name() for task in distinct[:NAMES_SHOWN]]
    return ", ".join(shown + ["..."] * (len(distinct) > NAMES_SHOWN))


def safe_repr(future: object) -> str:
    if not isinstance(future, Future) or type(future).__repr__ is object.__repr__:
        return ""
    try:
        return f" {repr(future)[:LONGEST_REPR]}"
    except Exception:  # One bad __repr__ must not cost the whole report.
        return ""


def describe_line(code: CodeType, line: int) -> str:
    text = printable(f'  File "{code.co_filename}", line {line}, in {code.co_qualname}')
    if source := linecache.getline(code.co_filename, line).strip():
        text += f"\n    {printable(source)}"
    return text
