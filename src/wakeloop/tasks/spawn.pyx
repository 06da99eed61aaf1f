"""Starting a task that has no owner, and finding what a task waits on."""

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.core.thread_state cimport this_thread
from wakeloop.loop.task cimport Task, start_on
from wakeloop.runtime.join_future cimport JoinFuture
from wakeloop.runtime.runtime cimport Runtime, require_runtime

from wakeloop.core.errors import discard


cdef Runtime runtime_for_spawn(awaitable, str caller):
    if not this_thread().runtime:
        discard(awaitable)
    return require_runtime(caller)


def spawn(awaitable, name=None):
    """Start a task that runs `awaitable`, on a worker if the executor has any.

    The task has no owner. It runs on if its handle is dropped, and a failure that nobody awaited is
    reported.
    """
    cdef Runtime runtime = runtime_for_spawn(awaitable, "spawn()")
    return start_on(Task.__new__(Task), runtime.spawn_runtime(), awaitable, name, None, "spawn")


def spawn_local(awaitable, name=None):
    """Start a task on the thread that runs the asyncio loop, where asyncio libraries work."""
    cdef Runtime runtime = runtime_for_spawn(awaitable, "spawn_local()")
    return start_on(Task.__new__(Task), runtime.get_loop(), awaitable, name, None, "spawn_local")


def spawn_job(job):
    """`spawn`, for the future of a blocking call. A SystemExit there is only that call's error."""
    cdef Task task = Task.__new__(Task)
    task.keeps_exit = True
    cdef Runtime runtime = require_runtime("spawn_blocking()").spawn_runtime()
    start_on(task, runtime, job, None, None, "spawn_blocking")
    task._log_destroy_pending = False  # The call goes on in its thread.
    return task


cdef object future_awaited_by(task):
    """For a wait on a worker's task, this is the `JoinFuture` and not that task."""
    waiter = getattr(task, "_fut_waiter", None)
    return (<Awaiter>waiter).future if type(waiter) is Awaiter else waiter


def awaited_by(task):
    """What a task waits on: an asyncio future or task, a `Future`, or None."""
    awaited = future_awaited_by(task)
    return awaited.target if type(awaited) is JoinFuture else awaited
