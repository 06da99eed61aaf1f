from libc.stdint cimport uint64_t

from wakeloop.core.future cimport Future
from wakeloop.ffi.csrc cimport wl_cell, wl_entry, wl_entry_kind
from wakeloop.runtime.completion cimport Completion
from wakeloop.runtime.runtime cimport Runtime


# What a task's `awaited` is.
cdef enum Wait:
    NOTHING
    ON_FUTURE  # An Awaiter, whose future the task polls.
    ON_FOREIGN  # Something that cannot be polled, and will call `unblock`: an asyncio future.
    FOREIGN_DONE  # The same, after that call.
    BAD_YIELD  # An error to raise at the `await`.


# How far a request to cancel it has come.
cdef enum Cancel:
    NOT_CANCELLED
    BEGUN  # The awaited future is winding down.
    # The next step acts on these three.
    DEFERRED  # That future gave a value instead, so the next wait is cancelled.
    REQUESTED
    FORCED  # As REQUESTED, but not passed on: it has gone round a ring of tasks.


cdef enum StepResult:
    BROKEN = -1
    FINISHED
    YIELDED  # It is to run again after the other ready tasks.
    NEEDS_WAKER
    BLOCKED  # On something foreign.


cdef class RawTask(Completion):
    cdef wl_cell* cell  # NULL once it is done.
    cdef object coroutine
    cdef object context
    cdef object awaited
    cdef RawTask older  # In its runtime's list.
    cdef void* newer
    cdef int unraised  # Requests to cancel it that no CancelledError has answered.
    cdef unsigned char wait  # A Wait.
    cdef unsigned char cancel_state  # A Cancel.
    cdef unsigned char has_waited
    cdef unsigned char is_owned  # By its runtime. A subtask is owned by its parent.

    cdef wl_cell* bind(self, const wl_entry_kind* kind, uint64_t state) except NULL
    cdef int release(self) except -1
    cdef int run(self, Runtime runner) except -1
    cdef StepResult step(self, Runtime runner) except BROKEN
    cdef int finish(self, object result) except -1
    cdef int fail(self, object error) except -1
    cdef int interrupt(self, object message, Cancel how) except -1
    cdef object take_cancellation(self, object error)
    cdef void wake(self) noexcept
    cdef bint wait_on_foreign(self, object yielded, Runtime runner) except -1
    cdef object resume_from_foreign(self)


cdef class Observer:
    cdef int spawned(self, RawTask task) except -1
    cdef int step_began(self, RawTask task) except -1
    cdef int polled(self, RawTask task, Future future, bint ready) except -1
    cdef int step_ended(self, RawTask task) except -1


cdef const wl_entry_kind* task_entry_kind() noexcept
cdef int run_entry(wl_entry* entry, void* runner) except -1
cdef bint is_blocked(RawTask task) noexcept
cdef void set_awaited(RawTask task, Wait wait, object awaited) noexcept
cdef list tasks_of(Runtime runtime)
cdef int abandon_tasks(Runtime runtime) except -1
cdef void set_observer(Observer observer) noexcept
cdef int note_spawn(RawTask task) except -1
