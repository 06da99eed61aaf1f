from libc.stdint cimport uint64_t

from wakeloop.ffi.csrc cimport wl_cell, wl_entry, wl_entry_kind
from wakeloop.runtime.cancel cimport Cancellable, Wait
from wakeloop.runtime.runtime cimport Runtime


cdef enum StepResult:
    BROKEN = -1
    CONTINUE  # The step goes on.
    FINISHED
    YIELDED  # The task is to run again after the other ready tasks.
    NEEDS_WAKER
    BLOCKED  # On an asyncio future, which will call `unblock`.


cdef class RawTask(Cancellable):
    cdef wl_cell* cell  # NULL once the task is done.
    cdef object coroutine
    cdef object context
    cdef RawTask older  # In its runtime's list.
    cdef void* newer
    cdef double waiting_since  # The meter's time as its latest wait began, or else 0.
    cdef unsigned char is_spawned  # It is in its runtime's list. A combinator's subtask is not.
    cdef unsigned char keeps_exit  # A SystemExit is the task's outcome, and stops no loop.

    cdef wl_cell* bind(self, const wl_entry_kind* kind, uint64_t state) except NULL
    cdef int release(self) except -1
    cdef int run(self, Runtime current_runtime) except -1
    cdef StepResult step(self, Runtime current_runtime) except BROKEN
    cdef int finish(self, object result) except -1
    cdef int fail(self, object error) except -1
    cdef bint wait_on_asyncio(self, object yielded, Runtime current_runtime) except -1
    cdef object resume_from_asyncio(self)


cdef const wl_entry_kind* task_entry_kind() noexcept
cdef int run_entry(wl_entry* entry, void* current_runtime) except -1
cdef bint is_blocked(RawTask task) noexcept
cdef void set_awaited(RawTask task, Wait wait, object awaited) noexcept
cdef list tasks_of(Runtime runtime)
cdef int abandon_tasks(Runtime runtime) except -1
