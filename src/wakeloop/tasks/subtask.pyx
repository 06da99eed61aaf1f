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
from wakeloop.loop.task cimport Task
from wakeloop.runtime.cancel cimport ON_ASYNCIO, cancel_chain
from wakeloop.runtime.completion cimport SUCCEEDED, UNFINISHED
from wakeloop.runtime.join_future cimport join_future
from wakeloop.runtime.raw_task cimport is_blocked, task_entry_kind
from wakeloop.runtime.ready_queue cimport new_wake_set, note_spawn
from wakeloop.runtime.runtime cimport Runtime, report, runtime_here
from wakeloop.tasks.children cimport let_finish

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
            if not self.woken:
                self.woken = new_wake_set()
            task = self.task = new_subtask(self.woken, runtime, self.awaitable, None)
            self.awaitable = None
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
        if task.wait == ON_ASYNCIO and task.awaited.done():
            task.unblock(task.awaited)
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
            let_finish(task.runtime, heir, "select")
        return 0


cdef Task new_subtask(wl_wake_set* woken, Runtime runtime, awaitable, context):
    """A task whose wakes go to `woken`. Its cell is RUNNING, for the caller to step or queue."""
    cdef Task task = Task.__new__(Task)
    task.prepare(runtime, as_coroutine(awaitable, "select"), context)
    task.cell = wl_wake_set_add(woken, task_entry_kind(), <void*>task)
    if not task.cell:
        raise MemoryError
    note_spawn(task)
    return task


cdef Future as_future(awaitable, bint passes_cancel):
    """`passes_cancel` says whether cancelling the future cancels a task or an asyncio future."""
    if isinstance(awaitable, Future):
        return awaitable
    if not PyCoro_CheckExact(awaitable) and asyncio.isfuture(awaitable):
        return join_future(awaitable, passes_cancel)
    cdef Subtask subtask = Subtask.__new__(Subtask)
    subtask.awaitable = awaitable
    return subtask
