"""Our tasks in `asyncio.all_tasks()`, and which tasks are cancelled through another.

asyncio reads a WeakSet, and an entry there would cost more than all the rest of a spawn. So that
set is taught to read each loop's own list, when someone asks.
"""

from wakeloop.core.asyncio_bridge cimport DoneWaker
from wakeloop.loop.task cimport Task, Wakeup
from wakeloop.runtime.completion cimport JoinWaker
from wakeloop.runtime.raw_task cimport tasks_of
from wakeloop.runtime.runtime cimport Runtime

import asyncio
import threading
from weakref import WeakSet

from wakeloop.loop.loop_core import every_loop
from wakeloop.loop.private import canceller_behind, find_task_set

asking = threading.local()


class TaskSet(WeakSet):
    def __iter__(self):
        yield from super().__iter__()
        for loop in () if getattr(asking, "for_stock_tasks", False) else list(every_loop):
            yield from [task for task in tasks_of(loop) if is_listed(task)]

    def add(self, task):
        if type(task) is Task:
            (<Task>task).is_hidden = False
        else:
            WeakSet.add(self, task)

    def discard(self, task):
        if type(task) is Task:
            hide_task(task)
        else:
            WeakSet.discard(self, task)


cdef bint is_listed(Task task) except -1:
    """Programs cancel every task that is listed, as `asyncio.Runner` does at its end.

    An owner then passes its own request on. One that is a stock task does not know the cause of
    that request, and so would cut the child's cleanup short.
    """
    owner = task._owner
    is_stocks = type(owner) is not Task and isinstance(owner, asyncio.Task) and not owner.done()
    return not task.is_hidden and not is_stocks


cpdef list awaiters_of(task):
    """The waiters that would pass a cancellation on to the task."""
    cdef list found = [], futures = [task]
    while futures:
        future = futures.pop()
        for waiter, _ in future._waiters() if type(future) is Task else future._callbacks or ():
            if type(waiter) is Wakeup:
                found.append((<Wakeup>waiter).task)
            elif type(waiter) is Task:
                found.append(waiter)
            elif type(waiter) is JoinWaker:
                if (<JoinWaker>waiter).passes_cancel and (<JoinWaker>waiter).waker is not None:
                    found.append(waiter)
            elif type(waiter) is DoneWaker:
                found += [waiter] * (<DoneWaker>waiter).passes_cancel
            elif (canceller := canceller_behind(waiter, future)) is not None:
                (found if isinstance(canceller, asyncio.Task) else futures).append(canceller)
    return found


def stock_tasks_of(loop):
    """The loop's unfinished tasks that are not ours. Only `all_tasks()` can find those."""
    asking.for_stock_tasks = True
    try:
        return asyncio.all_tasks(loop)
    finally:
        asking.for_stock_tasks = False


def count_tasks(Runtime loop not None):
    """The unfinished tasks of the loop's own thread, with those that have an owner."""
    cdef Py_ssize_t ours = 0
    for task in tasks_of(loop):
        ours += not (<Task>task).is_hidden
    return ours + len(stock_tasks_of(loop))


def hide_task(Task task not None):
    """Leave a task out of `all_tasks()`."""
    task.is_hidden = True


find_task_set().__class__ = TaskSet
