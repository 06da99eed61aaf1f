"""`dump()`: what every task is waiting for, right now."""

import functools
import linecache
import os
from asyncio import Task
from collections import Counter
from collections.abc import Callable
from typing import Any

from wakeloop.core.future import Future
from wakeloop.trace.probe import stacks_of, state_of, subtasks_of, tasks_by_executor
from wakeloop.trace.text import count, printable

LONGEST_REPR = 200
# A task that asks for a dump, or is interrupted for one, is in these. That is of no interest.
REPORTERS = tuple(
    os.path.join(os.path.dirname(os.path.dirname(__file__)), part, "") for part in ("trace", "cli")
)


def dump() -> str:
    """Every unfinished task of every executor, as text. Any thread may call this.

    Each has its state, the future it waits on, how many wakers it has out, and its chain of
    `await`s. A task that is running has its thread's stack instead, which shows what blocks it.
    """
    source = functools.cache(describe_line)
    sections = [describe_executor(tasks, source) for tasks in tasks_by_executor() if tasks]
    return "\n".join(sections) or "No wakeloop executor has a task.\n"


def describe_executor(tasks: list[Task[Any]], source: Callable[[str, str, int], str]) -> str:
    states: Counter[str] = Counter()
    lines = []
    parents = {child: task for task in tasks for child in subtasks_of(task)}
    for task, stack in zip(tasks, stacks_of([task.get_coro() for task in tasks]), strict=True):
        state, headline = describe_task(task)
        if task in parents:
            headline += f", inside {parents[task].get_name()}"
        states[state] += 1
        lines += ["", printable(headline)]
        for code, line in stack:
            if not code.co_filename.startswith(REPORTERS):
                lines.append(source(code.co_filename, code.co_qualname, line or 0))
    tally = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    return "\n".join([f"An executor with {count(len(tasks), 'task')}: {tally}", *lines, ""])


def describe_task(task: Task[Any]) -> tuple[str, str]:
    state, future, future_name, wakers = state_of(task)
    words = [state]
    if state == "waiting" and future is not None:
        words[0] += f" on {describe_future(future, future_name)}"
    if task.cancelling():
        words.append("being cancelled")
    words.append("a stock asyncio task" if wakers is None else f"{count(wakers, 'waker')} out")
    return state, f"{task.get_name()}: {', '.join(words)}"


def describe_future(future: object, name: str) -> str:
    if not isinstance(future, Future) or type(future).__repr__ is object.__repr__:
        return name
    try:
        return f"{name} {repr(future)[:LONGEST_REPR]}"
    except Exception:  # One bad __repr__ must not cost the whole report.
        return name


def describe_line(filename: str, function: str, line: int) -> str:
    text = printable(f'  File "{filename}", line {line}, in {function}')
    if code := linecache.getline(filename, line).strip():
        text += f"\n    {printable(code)}"
    return text
