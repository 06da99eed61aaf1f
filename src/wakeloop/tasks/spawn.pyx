"""Starting a task, and finding the one that is running and what one waits on."""

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.core.thread_state cimport this_thread
from wakeloop.loop.task cimport Task, spawn_on, start_on
from wakeloop.runtime.cancel cimport has_owner
from wakeloop.runtime.join_future cimport OWNS, JoinFuture, join_future
from wakeloop.runtime.runtime cimport Runtime, require_runtime

import asyncio
from types import CoroutineType

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.errors import discard


cdef Runtime runtime_for_spawn(awaitable, str caller):
    if not this_thread().runtime:
        discard(awaitable)
    return require_runtime(caller)


def spawn(awaitable, name=None):
    """Start a task that runs `awaitable`, on a worker if the executor has any.

    The executor owns the task: it runs on if its handle is dropped, and a failure that nobody
    awaited is reported.
    """
    cdef Runtime runtime = runtime_for_spawn(awaitable, "spawn()")
    return spawn_on(runtime.spawn_runtime(), awaitable, name, "spawn")


def spawn_local(awaitable, name=None):
    """Start a task on the thread that runs the asyncio loop, where asyncio libraries work."""
    cdef Runtime runtime = runtime_for_spawn(awaitable, "spawn_local()")
    return spawn_on(runtime.get_loop(), awaitable, name, "spawn_local")


cdef Task spawn_owned(Runtime runtime, awaitable, name, owner):
    """The owner is set before a worker can run the task, or a close could find it unowned."""
    cdef Task task = Task.__new__(Task)
    task._owner, task.keeps_exit = owner, isinstance(owner, asyncio.Task)
    return start_on(task, runtime, awaitable, name, "spawn")


def spawn_child(awaitable, name, owner, bint is_local):
    """`spawn` or `spawn_local`, for a task whose cancellation and exit go through `owner`."""
    cdef Runtime runtime = runtime_for_spawn(awaitable, "spawn()")
    runtime = runtime.get_loop() if is_local else runtime.spawn_runtime()
    if type(awaitable) is not CoroutineType and asyncio.isfuture(awaitable):
        adopt(awaitable, owner)
        awaitable, runtime = join_future(awaitable, OWNS), runtime.get_loop()
    return spawn_owned(runtime, awaitable, name, owner)


def spawn_job(job):
    """`spawn`, for the future of a blocking call. A SystemExit there is only that call's error."""
    cdef Task task = Task.__new__(Task)
    task.keeps_exit = True
    return start_on(task, require_runtime("spawn_blocking()").spawn_runtime(), job, None, "spawn")


cpdef adopt(future, owner):
    """If `future` is a task that has no owner, have a close leave it to this one."""
    if isinstance(future, asyncio.Task) and not future.done() and not has_owner(future):
        future._owner = owner


cpdef current_task():
    """The task that is running on this thread, or None. It works on a worker too."""
    if (loop := running_loop()) is not None:
        return asyncio.current_task(loop)
    cdef void* task = this_thread().task
    return <object>task if task else None


cdef object future_awaited_by(task):
    """For a wait on a worker's task, this is the `JoinFuture` and not that task."""
    waiter = getattr(task, "_fut_waiter", None)
    return (<Awaiter>waiter).future if type(waiter) is Awaiter else waiter


def awaited_by(task):
    """What a task waits on: an asyncio future or task, a `Future`, or None."""
    awaited = future_awaited_by(task)
    return awaited.target if type(awaited) is JoinFuture else awaited
