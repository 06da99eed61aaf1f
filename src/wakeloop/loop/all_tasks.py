"""Our tasks in `asyncio.all_tasks()`, and which tasks are cancelled through another.

asyncio reads a WeakSet, and an entry there would cost more than all the rest of a spawn. So that
set is taught to read each loop's own list, when someone asks.
"""

import asyncio
import itertools
import threading
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

from wakeloop.loop.loop_core import every_loop
from wakeloop.loop.private import canceller_behind, find_task_set
from wakeloop.loop.task import Task, Wakeup

asking = threading.local()


class TaskSet(WeakSet[Any]):
    def __iter__(self) -> Iterator[Any]:
        loops = [] if getattr(asking, "for_stock_tasks", False) else every_loop()
        return itertools.chain(super().__iter__(), *[loop._listed_tasks() for loop in loops])

    def add(self, task: Any) -> None:
        if type(task) is Task:
            task._is_hidden = False
        else:
            WeakSet.add(self, task)

    def discard(self, task: Any) -> None:
        if type(task) is Task:
            task._is_hidden = True
        else:
            WeakSet.discard(self, task)


def awaiters_of(task: asyncio.Task[Any]) -> list[object]:
    """The tasks, and the wakers of combinators, that would pass a cancellation on to the task."""
    found: list[object] = []
    futures: list[Any] = [task]
    while futures:
        future = futures.pop()
        for waiter, _ in future._waiters() if type(future) is Task else future._callbacks or ():
            if type(waiter) is Wakeup:
                found.append(waiter.task)
            elif type(waiter) is Task or getattr(waiter, "_passes_cancel", False):
                found.append(waiter)
            elif (canceller := canceller_behind(waiter, future)) is not None:
                (found if isinstance(canceller, asyncio.Task) else futures).append(canceller)
    return found


def stock_tasks_of(loop: asyncio.AbstractEventLoop) -> set[asyncio.Task[Any]]:
    """The loop's unfinished tasks that are not ours. Only `all_tasks()` can find those."""
    asking.for_stock_tasks = True
    try:
        return asyncio.all_tasks(loop)
    finally:
        asking.for_stock_tasks = False


def count_tasks(loop: Any) -> int:
    """The unfinished tasks of the loop's own thread, with those that have an owner."""
    return int(loop._count_tasks()) + len(stock_tasks_of(loop))


find_task_set().__class__ = TaskSet
