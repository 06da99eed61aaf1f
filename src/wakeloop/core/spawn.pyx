"""Starting a task, from a task."""

from wakeloop.core.coroutine cimport as_coroutine
from wakeloop.core.host cimport require_host
from wakeloop.core.scheduler cimport fork_count, this_thread
from wakeloop.core.task cimport Task, start_task
from wakeloop.core.task_host cimport TaskHost

from wakeloop.core.awaitables import closed_executor, discard


cdef Task spawn_on(TaskHost host, awaitable, name, str caller):
    if host.closed or host.forks != fork_count():
        discard(awaitable)
        if not host.closed:
            host.check_usable()
        raise closed_executor(caller)
    return start_task(host, as_coroutine(awaitable, caller), name, None, False)


cdef TaskHost host_for_spawn(awaitable, str caller):
    if not this_thread().host:
        discard(awaitable)
    return <TaskHost>require_host(caller)


def spawn(awaitable, name=None):
    """Start a task that runs `awaitable`, on a worker if the executor has any.

    The executor owns the task: it runs on if its handle is dropped, and a failure that nobody
    awaited is reported.
    """
    cdef TaskHost host = host_for_spawn(awaitable, "spawn()")
    return spawn_on(host.spawn_host(), awaitable, name, "spawn")


def spawn_local(awaitable, name=None):
    """Start a task on the thread that runs the asyncio loop, where asyncio libraries work."""
    cdef TaskHost host = host_for_spawn(awaitable, "spawn_local()")
    return spawn_on(host.loop_host(), awaitable, name, "spawn_local")
