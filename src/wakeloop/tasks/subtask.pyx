"""What a combinator polls for an argument that is no `Future`: a subtask, or a task's outcome."""

cimport cython

from wakeloop.core.coroutine cimport as_coroutine
from wakeloop.core.future cimport BuiltinFuture, Future
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport PyCoro_CheckExact, raise_error
from wakeloop.ffi.csrc cimport (
    wl_cell_finish,
    wl_wake_set_add,
    wl_wake_set_close,
    wl_wake_set_collect,
    wl_wake_set_next,
    wl_wake_set_watch,
    wl_waker,
)
from wakeloop.loop.foreign cimport ForeignRuntime, report, runtime_here
from wakeloop.loop.task cimport Task
from wakeloop.runtime.cancel cimport ON_FOREIGN, cancel_chain
from wakeloop.runtime.completion cimport SUCCEEDED, UNFINISHED
from wakeloop.runtime.join_future cimport OWNS, WATCHES, join_future
from wakeloop.runtime.observer cimport note_spawn
from wakeloop.runtime.raw_task cimport is_blocked, task_entry_kind
from wakeloop.runtime.ready_queue cimport new_wake_set
from wakeloop.runtime.runtime cimport Runtime
from wakeloop.tasks.spawn cimport adopt, spawn_owned

import asyncio
import reprlib

from wakeloop.core.errors import discard


@cython.final
@cython.no_gc_clear
@cython.trashcan(True)
cdef class Subtask(BuiltinFuture):
    """A real task, with its own context, that runs only inside the poll of this future.

    Its scheduler is no ready queue but a wake set, which wakes whoever polled it last.
    """

    def __dealloc__(self):
        if self.task is not None and self.task.cell:
            wl_cell_finish(self.task.cell, NULL)
            self.task.cell = NULL
        if self.woken:
            wl_wake_set_close(self.woken)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Runtime runtime = runtime_here()
        cdef Task task = self.task
        if task is None:
            task = start(self, runtime)
            task.run_nested(runtime)
        else:
            wl_wake_set_collect(self.woken)
            if wl_wake_set_next(self.woken) and not is_blocked(task):
                task.run_nested(runtime)
        if task.state == UNFINISHED:
            wl_wake_set_watch(self.woken, waker)
            return RawPending
        self.task, self.finished = None, True
        wl_wake_set_close(self.woken)
        self.woken = NULL
        if task.state != SUCCEEDED:
            return raise_error(task.error())
        if self.is_orphan and task.outcome is not None:
            report(f"a closed combinator's child went on to return {reprlib.repr(task.outcome)}")
        return task.outcome

    cdef bint do_begin_cancel(self, message) except -1:
        cdef Task task = self.task
        if task is None:
            return False
        cancel_chain(task, message, None)
        # Another loop's future would call back a turn later, and a loser must end in this poll.
        if task.wait == ON_FOREIGN and task.awaited.done():
            task.unblock()
        return True

    cdef int do_close(self) except -1:
        cdef Task task = self.task
        if task is None:
            awaitable, self.awaitable = self.awaitable, None
            discard(awaitable)
            return 0
        cdef Subtask heir = Subtask.__new__(Subtask)
        heir.task, heir.woken, heir.is_orphan = task, self.woken, True
        self.task, self.woken = None, NULL
        loop = task.get_loop()
        if loop is None or loop.is_closed():
            task.coroutine.close()
        else:
            task.cancel()
            finish_on(task.runtime, heir)
        return 0


cdef bint finish_in_a_task(Future future) except -1:
    """Have a new task poll a future that has lost its poller. False if no loop is running."""
    cdef Runtime runtime = runtime_here()
    return runtime.get_loop() is not None and finish_on(runtime, future)


cdef bint finish_on(Runtime runtime, Future future) except -1:
    task = spawn_anywhere(runtime, future, None)
    adopt(task, task)  # See `abandon` in cancel.pyx.
    return True


cdef object spawn_anywhere(Runtime runtime, awaitable, owner):
    if type(runtime) is not ForeignRuntime:
        return spawn_owned(runtime, awaitable, None, owner)
    # Not `create_task`, whose factory may run the coroutine at once.
    return asyncio.Task(as_coroutine(awaitable, "join"), loop=runtime.get_loop())


cdef Task start(Subtask subtask, Runtime runtime):
    cdef Task task = Task.__new__(Task)
    task.prepare(runtime, as_coroutine(subtask.awaitable, "select"), None)
    subtask.woken = new_wake_set()
    task.cell = wl_wake_set_add(subtask.woken, task_entry_kind(), <void*>task)
    if not task.cell:
        raise MemoryError
    subtask.task, subtask.awaitable = task, None
    note_spawn(task)
    return task


cpdef Future as_child(awaitable, bint spawns, bint owns_tasks, owner):
    """The future to poll for an argument. `spawns` makes it a task, where there is a loop."""
    if not PyCoro_CheckExact(awaitable) and asyncio.isfuture(awaitable):
        if owns_tasks:
            adopt(awaitable, owner)
        return join_future(awaitable, OWNS if owns_tasks else WATCHES)
    cdef Runtime runtime = runtime_here() if spawns else None
    if runtime is not None and runtime.get_loop() is not None:
        return join_future(spawn_anywhere(runtime, awaitable, owner), OWNS)
    if isinstance(awaitable, Future):
        return awaitable
    cdef Subtask subtask = Subtask.__new__(Subtask)
    subtask.awaitable = awaitable
    return subtask
