cimport cython
from libc.stdint cimport uint64_t

from wakeloop.core.csrc cimport wl_cell, wl_home
from wakeloop.core.future cimport Awaiter, Budget, Future
from wakeloop.core.host cimport Host
from wakeloop.core.promise cimport Promise


# What `Task.waiter` is.
cdef enum Wait:
    NOTHING
    LEAF  # An Awaiter, whose future the task polls.
    BLOCKED  # An asyncio future that is not done.
    UNBLOCKED  # An asyncio future that is done.
    MISTAKE  # An error to raise at the `await`.


# How a step ended.
cdef enum Pause:
    BROKEN = -1
    FINISHED
    AGAIN
    FOR_WAKER
    FOR_ASYNCIO


cdef class Task
cdef class Observer


cdef class TaskHost(Host):
    cdef wl_home* home
    cdef Task newest
    cdef size_t briefly_listed
    cdef uint64_t next_number
    cdef uint64_t numbers_left
    cdef Budget* budget  # That of the thread which is running this host.
    cdef bint task_is_current
    cdef bint in_plain_batch

    cdef void* enter(self) noexcept
    cdef int leave(self, void* outer) except -1
    cdef TaskHost spawn_host(self)
    cdef TaskHost loop_host(self)
    cdef wl_cell* adopt(self, Task task, uint64_t state) except NULL
    cdef int forget(self, Task task) except -1
    cdef int clear_current_task(self) except -1
    cdef list tasks(self)
    cdef int abandon_tasks(self) except -1


@cython.final
cdef class Task(Promise):
    cdef wl_cell* cell  # NULL once it is done.
    cdef object coroutine
    cdef object context
    cdef object name  # Or its number, until someone asks.
    cdef object waiter
    cdef object cancel_message
    cdef Task older
    cdef void* newer
    cdef int cancel_requests
    cdef unsigned char wait  # A Wait.
    cdef unsigned char listed_briefly
    cdef unsigned char must_cancel

    cdef int start(self, TaskHost host, coroutine, name, context, bint eager) except -1
    cdef int run_eagerly(self, TaskHost host) except -1
    cdef int run(self, TaskHost runner) except -1
    cdef Pause step(self, TaskHost runner) except BROKEN
    cdef void set_waiter(self, Wait wait, object waiter) noexcept
    cdef bint poll_leaf(self, Awaiter awaiter) except -1
    cdef int block_on(self, object yielded, TaskHost runner) except -1
    cdef object waiter_error(self)
    cdef object take_cancellation(self, object error)
    cdef bint pass_cancellation_on(self) except -1
    cdef int finish(self, object result) except -1
    cdef int fail(self, object error) except -1
    cdef int retire(self) except -1
    cdef int unlist(self) except -1
    cdef void wake(self) noexcept
    cdef object awaited(self)
    cdef int interrupt(self, object message) except -1


@cython.final
cdef class Wakeup:
    cdef Task task


cdef class Observer:
    cdef int spawned(self, Task task) except -1
    cdef int step_began(self, Task task) except -1
    cdef int polled(self, Task task, Future future, bint ready) except -1
    cdef int step_ended(self, Task task) except -1


cdef void set_observer(Observer observer) noexcept
cdef Task start_task(TaskHost host, object coroutine, object name, object context, bint eager)
cdef Task spawn_on(TaskHost host, object awaitable, object name, str caller)
