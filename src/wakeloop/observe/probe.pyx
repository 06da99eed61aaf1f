"""Looking at a task from outside: where it has stopped, and what it waits on.

The tracer calls the cdef functions in the middle of a step. So they run none of the program's code,
not even its `__repr__`, and no bytecode, where a signal handler could raise.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_FromObject
from libc.stdint cimport uint64_t

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.core.future cimport Future
from wakeloop.core.thread_state cimport fork_count, this_thread
from wakeloop.core.waker cimport set_waker_namer
from wakeloop.ffi.capi cimport start_other_threads, steal, stop_other_threads
from wakeloop.ffi.csrc cimport WL_RUNNING, WL_SCHEDULED, wl_cell_peek, wl_heap, wl_waker, wl_wakers
from wakeloop.ffi.frames cimport calls_of, line_of
from wakeloop.loop.future cimport AsyncioFuture
from wakeloop.loop.handle cimport TimerHandle
from wakeloop.loop.task cimport Task
from wakeloop.net.socket cimport Operation
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.meter cimport Meter
from wakeloop.runtime.ready_queue cimport task_vtable
from wakeloop.runtime.runtime cimport Runtime, current_runtime, run_eval_breaker
from wakeloop.sync.wait_queue cimport Queued
from wakeloop.tasks.combinator cimport Combinator
from wakeloop.tasks.spawn cimport future_awaited_by
from wakeloop.tasks.subtask cimport Subtask

import asyncio
import os
import site
import sys
from functools import partial
from operator import attrgetter
from types import BuiltinFunctionType, CoroutineType, MethodType

from wakeloop.core.coroutine import CoroutineFuture
from wakeloop.loop.all_tasks import stock_tasks_of
from wakeloop.loop.loop_core import every_loop


cdef extern from "Python.h":
    PyObject* PyThreadState_GetFrame "(PyObject*)PyThreadState_GetFrame" (void* thread)
    unsigned long PyThread_get_thread_ident()
    bint PyGC_Disable()
    bint PyGC_Enable()


# By name, since each version of Cython has types of its own.
cdef frozenset NAMED = frozenset([
    "coroutine", "generator", "function", "cython_function_or_method",
    "builtin_function_or_method", "builtin_method",
])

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


cdef tuple nearest_place(list calls):
    """The (code, line) that the program's author would say a stack is at, or None."""
    return from_nearest(calls)[0] if calls else None


cdef tuple place_of(coroutine):
    return nearest_place(calls_of(coroutine))


cdef tuple look_at_step(Runtime runtime):
    """The stack of the step that a runtime is running, its task if ours, and when it began."""
    cdef Meter meter = runtime.meter
    cdef PyObject* innermost
    stop_other_threads()
    cdef bint was_collecting = PyGC_Disable()  # A finalizer could let that thread go on.
    try:
        if not meter.thread or runtime.forks != fork_count():
            return [], None, 0
        task = <object>runtime.thread.task if runtime.thread.task else None
        innermost = PyThreadState_GetFrame(meter.thread)
        frames = frames_to(steal(innermost) if innermost else None, meter.outer_frame)
        return calls_in(frames), task, meter.now
    finally:
        if was_collecting:
            PyGC_Enable()
        start_other_threads()


cdef object asyncio_task_running_on(Runtime runtime):
    task = None if runtime.on_worker else asyncio.current_task(runtime.get_loop())
    return task if task is not None and getattr(task.get_coro(), "cr_running", False) else None


cdef list frames_to(frame, size_t outer_frame):
    """A thread's frames, outermost first."""
    cdef list frames = []
    while frame is not None and <size_t><void*>frame != outer_frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


cdef list calls_in(list frames):
    return [(frame.f_code, line_of(frame)) for frame in frames]


cdef str name_of_awaited(task):
    """A future that the program did not make itself is named for the call that waits on it."""
    cdef list calls
    future = future_awaited_by(task)
    cdef bint is_asyncios = type(future) is AsyncioFuture or type(future) is asyncio.Future
    if is_asyncios or is_operation(future):
        calls = from_nearest(calls_of(task.get_coro()))
        if len(calls) > 1:
            code, _ = calls[-1 if is_asyncios and calls[1][0].co_name.startswith("__") else 1]
            if is_asyncios:
                return f"{code.co_qualname}()'s Future"
            owner, is_special, _ = code.co_qualname.partition(".__")  # As in `async with`.
            return owner if is_special else f"{owner}()"
    return name_of_future(future)


cdef bint is_operation(future) except -1:
    """Whether it is a compiled future of a lock, a channel or a socket."""
    return isinstance(future, (Queued, Operation))


cdef str name_of_future(future):
    if future is None:
        return "a bare yield"
    if type(future) is Task or type(future) is asyncio.Task:
        return f"task {future.get_name()}"
    if type(future) is AsyncioFuture or type(future) is asyncio.Future:
        return "asyncio.Future"
    if isinstance(future, Queued):
        return repr(future)
    if isinstance(future, Operation):  # Without the arguments, which may be the program's data.
        socket, _, method = repr(future).partition("(")[0].rpartition(".")
        return f"{socket.lstrip('<').partition(' ')[0]}.{method}()"
    return plain(type(future).__name__)


cdef object unwrapped(runnable):
    """The function inside any partials and bound methods."""
    while type(runnable) is partial or type(runnable) is MethodType:
        runnable = runnable.func if type(runnable) is partial else runnable.__func__
    return runnable


cdef str name_of_code(runnable):
    """What to call a coroutine or a callback."""
    runnable = unwrapped(runnable)
    if type(runnable) is Awaiter:
        return name_of_future((<Awaiter>runnable).future)
    kind = type(runnable).__name__
    return plain(runnable.__qualname__ if kind in NAMED else kind)


cdef object asyncio_task_stepped_by(callback):
    if type(callback).__name__ == "TaskStepMethWrapper":
        return callback.__self__
    if type(callback) is BuiltinFunctionType and callback.__name__ == "task_wakeup":
        return callback.__self__
    return None


cpdef list open_loops():
    """Iterating the WeakSet would run bytecode, where the sampler could lose the GIL."""
    loops = [reference() for reference in every_loop.data.copy()]
    # A loop is listed before its __init__ has run, and asyncio's sets `_transports` last.
    loops = [loop for loop in loops if hasattr(loop, "_transports")]
    loops = [loop for loop in loops if not loop._closed and not loop._is_inherited]
    return sorted(loops, key=attrgetter("_number"))


def tasks_by_executor():
    """For each executor that is open, its unfinished tasks: ours, and then asyncio's own.

    A task's subtasks follow it.
    """
    return [all_tasks_of(loop) for loop in open_loops()]


cpdef list all_tasks_of(loop):
    return with_subtasks([*loop._tasks(), *stock_tasks_of(loop)])


cdef list with_subtasks(list tasks):
    cdef list found = []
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


cpdef list runtimes_of(CurrentThread loop):
    """The loop's own runtime, and those of its workers."""
    workers = loop.spawn_runtime()
    return [loop] if workers is loop else [loop, *workers.runtimes()]


def counters_of(CurrentThread loop not None):
    """The loop's meters, and the counts that cost little to read. From any thread."""
    cdef Runtime runtime, workers = loop.spawn_runtime()
    counts = dict.fromkeys(["tasks_alive", "tasks_spawned", "timers", "descriptors"], 0)
    for runtime in runtimes_of(loop):
        counts["tasks_alive"] += runtime.tasks_alive * runtime.on_worker
        counts["tasks_spawned"] += runtime.tasks_spawned
    for runtime in {loop, workers}:
        counts["timers"] += runtime.timers.heap.count
        counts["descriptors"] += runtime.reactor.watched
    stop_other_threads()
    cdef size_t queued = loop.ready_queue.length()
    start_other_threads()
    counts["queued"] = queued + (0 if workers is loop else (<object>workers).queued())
    return [(<Runtime>each).meter for each in runtimes_of(loop)], counts


def deadlines_of(CurrentThread loop not None):
    """The time of each timer, by the id of its first argument: for `asyncio.sleep`, its future."""
    cdef wl_heap* heap = &loop.timers.heap
    cdef size_t index = 0
    cdef void* callback
    deadlines = {}
    while True:
        with cython.critical_section(loop.timers):
            if index >= heap.count:
                return deadlines
            callback = heap.slots[index].timer.callback
            timer = <object>callback if callback else None
        if type(timer) is TimerHandle:
            with cython.critical_section(timer):
                key = <size_t><void*>(<TimerHandle>timer).first
            deadlines[key] = timer._when
        index += 1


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


def stacks_of(list coroutines):
    """For each, from any thread, a tuple of (code, line) with the outermost first.

    A running coroutine has no chain of awaits, so its stack is that of the thread which runs it.
    """
    cdef list stacks = [], frames
    cdef dict running = {}  # The index of each running coroutine, by its frame.
    stop_other_threads()
    try:
        for coroutine in coroutines:
            if type(coroutine) is CoroutineType and coroutine.cr_running:
                running[coroutine.cr_frame] = len(stacks)
            stacks.append(tuple(calls_of(coroutine)))
    finally:
        start_other_threads()
    for frames, calls in read_threads().values() if running else ():
        for depth, frame in enumerate(frames):
            if frame in running:
                stacks[running[frame]] = calls[depth:]
    return stacks


cdef dict read_threads():
    """Each thread's frames and its stack, by its `threading.get_ident()`."""
    cdef dict threads = sys._current_frames()
    stop_other_threads()
    try:
        for ident, innermost in threads.items():
            frames = frames_to(innermost, 0)
            threads[ident] = frames, tuple(calls_in(frames))
    finally:
        start_other_threads()
    return threads


def stacks_of_threads():
    """The stack of each other thread. That of an executor's thread is only its running callback."""
    cdef Runtime runtime
    stacks = {ident: stack for ident, (_, stack) in read_threads().items()}
    for loop in open_loops():
        for runtime in runtimes_of(loop):
            if runtime.meter.thread and runtime.forks == fork_count():
                calls, task, _ = look_at_step(runtime)
                is_in_task = task is not None or asyncio_task_running_on(runtime) is not None
                stacks[runtime.meter.thread_ident] = () if is_in_task else tuple(calls)
    if current_runtime() is None:
        stacks.pop(PyThread_get_thread_ident(), None)
    return stacks


cdef str owner_of_waker(const wl_waker* waker):
    """The task that a waker wakes, in words, or None. A cell's own pointer is unsafe to follow."""
    if waker.vtable != task_vtable():
        return None
    cdef void* current = this_thread().task
    if current and (<Task>current).cell == waker.data:
        return f"task {(<object>current).get_name()!r}"
    for tasks in tasks_by_executor():
        for task in tasks:
            if type(task) is Task and (<Task>task).cell == waker.data:
                return f"task {task.get_name()!r}"
    return "a task"


set_waker_namer(owner_of_waker)
