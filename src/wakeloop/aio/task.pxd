cimport cython
from libc.stdint cimport uint64_t

from wakeloop.core.future cimport Awaiter, Future
from wakeloop.aio.task_host cimport TaskHost
from wakeloop.aio.waiting cimport WaitingTask


# How a step ended.
cdef enum Pause:
    BROKEN = -1
    FINISHED
    AGAIN
    FOR_WAKER
    FOR_ASYNCIO


@cython.final
cdef class Task(WaitingTask):
    cdef object coroutine
    cdef object context
    cdef object name  # None means "Task-" and its number.
    cdef uint64_t number

    cdef int start(self, TaskHost runtime, coroutine, name, context, bint eager) except -1
    cdef int run_eagerly(self, TaskHost runtime) except -1
    cdef int run(self, TaskHost runner) except -1
    cdef Pause step(self, TaskHost runner) except BROKEN
    cdef bint poll_leaf(self, Awaiter awaiter) except -1
    cdef bint block_on(self, object yielded, TaskHost runner) except -1
    cdef object waiter_error(self)
    cdef int finish(self, object result) except -1
    cdef int fail(self, object error) except -1


@cython.final
cdef class Wakeup:
    cdef Task task


cdef class Observer:
    cdef int spawned(self, Task task) except -1
    cdef int step_began(self, Task task) except -1
    cdef int polled(self, Task task, Future future, bint ready) except -1
    cdef int step_ended(self, Task task) except -1


cdef void set_observer(Observer observer) noexcept
cdef Task start_task(TaskHost runtime, object coroutine, object name, object context, bint eager)
