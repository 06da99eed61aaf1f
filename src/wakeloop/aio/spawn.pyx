"""Starting a task, from a task."""

from wakeloop.core.coroutine cimport as_coroutine
from wakeloop.runtime.runtime cimport require_runtime
from wakeloop.runtime.ready_queue cimport fork_count, this_thread
from wakeloop.aio.task cimport Task, start_task
from wakeloop.aio.task_host cimport TaskHost

from wakeloop.core.errors import closed_executor, discard


cdef Task spawn_on(TaskHost runtime, awaitable, name, str caller):
    if runtime.closed or runtime.forks != fork_count():
        discard(awaitable)
        if not runtime.closed:
            runtime.check_usable()
        raise closed_executor(caller)
    return start_task(runtime, as_coroutine(awaitable, caller), name, None, False)


cdef TaskHost runtime_for_spawn(awaitable, str caller):
    if not this_thread().runtime:
        discard(awaitable)
    return <TaskHost>require_runtime(caller)


def spawn(awaitable, name=None):
    """Start a task that runs `awaitable`, on a worker if the executor has any.

    The executor owns the task: it runs on if its handle is dropped, and a failure that nobody
    awaited is reported.
    """
    cdef TaskHost runtime = runtime_for_spawn(awaitable, "spawn()")
    return spawn_on(runtime.spawn_runtime(), awaitable, name, "spawn")


def spawn_local(awaitable, name=None):
    """Start a task on the thread that runs the asyncio loop, where asyncio libraries work."""
    cdef TaskHost runtime = runtime_for_spawn(awaitable, "spawn_local()")
    return spawn_on(runtime.loop_runtime(), awaitable, name, "spawn_local")
