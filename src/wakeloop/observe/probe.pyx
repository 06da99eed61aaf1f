"""Looking at a task from outside: where it has stopped, and what it waits on.

The tracer calls the cdef functions in the middle of a step. So they run none of the program's code,
not even its `__repr__`, and no bytecode, where a signal handler could raise.
"""

cimport cython
from cpython.unicode cimport PyUnicode_FromObject
from libc.stdint cimport uint64_t

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.core.future cimport Future
from wakeloop.core.thread_state cimport this_thread
from wakeloop.core.waker cimport set_waker_namer
from wakeloop.ffi.capi cimport start_other_threads, stop_other_threads
from wakeloop.ffi.csrc cimport WL_RUNNING, WL_SCHEDULED, wl_cell_peek, wl_waker, wl_wakers
from wakeloop.ffi.frames cimport calls_of
from wakeloop.loop.future cimport AsyncioFuture
from wakeloop.loop.handle cimport Handle
from wakeloop.loop.task cimport Task
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.ready_queue cimport task_vtable
from wakeloop.runtime.runtime cimport Runtime, run_eval_breaker
from wakeloop.sync.wait_queue cimport Queued
from wakeloop.tasks.combinator cimport Combinator
from wakeloop.tasks.spawn cimport future_awaited_by
from wakeloop.tasks.subtask cimport Subtask

import asyncio
import os
import site
from functools import partial
from operator import attrgetter
from types import BuiltinFunctionType, MethodType

from wakeloop.core.coroutine import CoroutineFuture
from wakeloop.loop.all_tasks import stock_tasks_of
from wakeloop.loop.loop_core import every_loop


cdef extern from "sys/introspection.h":
    long wl_count_descriptors() nogil


# By name, since each version of Cython has types of its own.
cdef frozenset NAMED = frozenset([
    "coroutine", "generator", "function", "cython_function_or_method",
    "builtin_function_or_method", "builtin_method",
])

cdef tuple SOCKET_MODULES = ("wakeloop.net.socket", "wakeloop.net.stream", "wakeloop.net.tls")
cdef str PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
cdef str STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# On Windows `site` also lists the prefix itself, which holds the standard library.
cdef tuple INSTALLED = tuple([
    folder
    for folder in (*site.getsitepackages(), site.getusersitepackages())
    if folder not in site.PREFIXES
])


cdef str plain(text):
    """A name or a path may be of a subclass of str, which Cython's `str` would refuse."""
    return PyUnicode_FromObject(text)


cdef int remoteness(str filename) except -1:
    if filename.startswith(PACKAGE):
        return 2
    if filename.startswith(INSTALLED):
        return 1
    return 2 if filename.startswith((STANDARD_LIBRARY, "<frozen ")) else 0


def library_of(file):
    """The top-level package or module that a file belongs to. "" for the program's own code."""
    cdef str filename = plain(file)
    if not remoteness(filename):
        return ""
    if filename.startswith(PACKAGE):
        return "wakeloop"
    for folder in (*INSTALLED, STANDARD_LIBRARY, "<frozen "):
        if filename.startswith(folder):
            name = filename.removeprefix(folder).strip(os.sep + ">")
            return name.partition(os.sep)[0].partition(".")[0]


cdef list from_nearest(list calls):
    """The calls from the innermost that is the program's own, or failing that a library's."""
    cdef int distance, least = 3
    cdef Py_ssize_t index, nearest = 0
    for index in reversed(range(len(calls))):
        distance = remoteness(plain(calls[index][0].co_filename))
        if distance < least:
            nearest, least = index, distance
    return calls[nearest:]


cpdef tuple nearest_place(list calls):
    """The (code, line) that the program's author would say a stack is at, or None."""
    return from_nearest(calls)[0] if calls else None


cpdef str spell(tuple place):
    return f"{place[0].co_filename}:{place[1]}" if place else ""


cdef str name_of_awaited(task):
    """A future that the program did not make itself is named for the call that waits on it."""
    cdef list calls
    future = future_awaited_by(task)
    cdef bint is_asyncios = type(future) is AsyncioFuture or type(future) is asyncio.Future
    if is_asyncios or isinstance(future, Queued) or is_operation(future):
        calls = from_nearest(calls_of(task.get_coro()))
        if len(calls) > 1:
            code, _ = calls[-1 if is_asyncios and calls[1][0].co_name.startswith("__") else 1]
            if is_asyncios:
                return f"{code.co_qualname}()'s Future"
            owner, is_special, _ = code.co_qualname.partition(".__")  # As in `async with`.
            return owner if is_special else f"{owner}()"
    return name_of_future(future)


cdef bint is_operation(future) except -1:
    """Whether it is a socket's future. Most programs never import those classes."""
    return type(future).__module__ in SOCKET_MODULES


cdef str name_of_future(future):
    if future is None:
        return "a bare yield"
    if type(future) is Task or type(future) is asyncio.Task:
        return f"task {future.get_name()}"
    if type(future) is AsyncioFuture or type(future) is asyncio.Future:
        return "asyncio.Future"
    if isinstance(future, Queued) or type(future).__module__ == "wakeloop.tasks.children":
        return repr(future)
    if is_operation(future):  # Without the arguments, which may be the program's data.
        return f"{repr(future).partition('(')[0]}()"
    return plain(type(future).__name__)


cpdef str name_of_code(runnable):
    """What to call a coroutine or a callback."""
    while type(runnable) is partial or type(runnable) is MethodType:
        runnable = runnable.func if type(runnable) is partial else runnable.__func__
    if runnable is None:
        return "a cancelled callback"
    if type(runnable) is Awaiter:
        return name_of_future((<Awaiter>runnable).future)
    kind = type(runnable).__name__
    return plain(runnable.__qualname__ if kind in NAMED else kind)


cpdef tuple task_and_code_of(stepped):
    """For an entry of the ready queue, its task or None, and the coroutine or the callback."""
    if type(stepped) is Task:
        return stepped, stepped.get_coro()
    callback = (<Handle>stepped)._callback if isinstance(stepped, Handle) else stepped
    if type(callback).__name__ == "TaskStepMethWrapper" or (
        type(callback) is BuiltinFunctionType and callback.__name__ == "task_wakeup"
    ):
        return callback.__self__, callback.__self__.get_coro()
    return None, callback


cpdef list open_loops():
    loops = [loop for loop in every_loop() if not loop._closed and not loop._is_inherited]
    return sorted(loops, key=attrgetter("_number"))


cpdef list all_tasks_of(loop):
    """The unfinished tasks: ours, and then asyncio's own. A task's subtasks follow it."""
    cdef list found = [], tasks = [*loop._tasks(), *stock_tasks_of(loop)]
    tasks.reverse()
    while tasks:
        run_eval_breaker()  # There may be very many, and their loop needs the GIL.
        found.append(tasks.pop())
        tasks += reversed(subtasks_of(found[-1]))
    return found


cpdef list subtasks_of(task):
    """The tasks that run inside this one's polls, as the children of what it awaits."""
    cdef list found = [], futures = [future_awaited_by(task)]
    while futures:
        future = futures.pop()
        if not isinstance(future, Future):
            continue
        with cython.critical_section(future):
            if isinstance(future, Combinator) and (<Combinator>future).futures is not None:
                futures += (<Combinator>future).futures[::-1]
            elif type(future) is Subtask and (<Subtask>future).task is not None:
                found.append((<Subtask>future).task)
        if type(future) is CoroutineFuture:
            futures.append(future.waiting_on)
    return found


def counters_of(CurrentThread loop not None):
    """The loop's meters, and the counts that cost little to read. From any thread."""
    cdef Runtime runtime, workers = loop.spawn_runtime()
    counts = dict.fromkeys(["tasks_alive", "tasks_spawned", "timers", "descriptors"], 0)
    runtimes = [loop] if workers is loop else [loop, *(<object>workers).runtimes()]
    for runtime in runtimes:
        counts["tasks_alive"] += runtime.tasks_alive if runtime.on_worker else 0
        counts["tasks_spawned"] += runtime.tasks_spawned
    for runtime in {loop, workers}:
        counts["timers"] += runtime.timers.heap.count
        counts["descriptors"] += runtime.reactor.watched
    stop_other_threads()
    cdef size_t queued = loop.ready_queue.length()
    start_other_threads()
    counts["queued"] = queued + (0 if workers is loop else (<object>workers).queued())
    return [(<Runtime>each).meter for each in runtimes], counts


def state_of(task):
    """A task's state, the name of the future that it waits on, and for ours its wakers."""
    cdef uint64_t word = 0
    future = future_awaited_by(task)
    if type(task) is Task:
        with cython.critical_section(task):
            if (<Task>task).cell:
                word = wl_cell_peek((<Task>task).cell)
        running, queued, wakers = word & WL_RUNNING, word & WL_SCHEDULED, wl_wakers(word)
    else:
        running, wakers = getattr(task.get_coro(), "cr_running", False), None
        queued = future is None or (asyncio.isfuture(future) and future.done())
    state = "running" if running else "queued" if queued else "waiting"
    return "done" if task.done() else state, name_of_future(future), wakers


def count_descriptors():
    """Not by `os.listdir`, which waits for the GIL once for each entry."""
    with nogil:
        count = wl_count_descriptors()
    return count


cdef str owner_of_waker(const wl_waker* waker):
    """The task that a waker wakes, in words, or None. A cell's own pointer is unsafe to follow."""
    if waker.vtable != task_vtable():
        return None
    cdef void* current = this_thread().task
    if current and (<Task>current).cell == waker.data:
        return f"task {(<object>current).get_name()!r}"
    for loop in open_loops():
        for task in all_tasks_of(loop):
            if type(task) is Task and (<Task>task).cell == waker.data:
                return f"task {task.get_name()!r}"
    return "a task"


set_waker_namer(owner_of_waker)
