cimport cython

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.runtime.completion cimport Completion, State


# What a task's `awaited` is.
cdef enum Wait:
    NOTHING
    ON_FUTURE  # An Awaiter, whose future the task polls.
    ON_ASYNCIO  # An asyncio future or a task, which cannot be polled and will call `unblock`.
    ASYNCIO_DONE  # The same, after that call.
    BAD_YIELD  # An error to raise at the `await`.


# Where a task's undelivered requests are. cancel.pyx explains each, and relies on their order.
cdef enum Progress:
    IDLE
    PASSED
    LATE
    KEPT
    DUE
    FORCED


cdef class Cancellable(Completion):
    cdef object awaited
    cdef list requests  # Oldest first. Each is the CancelScope that sent it, or None.
    cdef readonly object _owner  # The `Children` that alone passes requests to this task, or None.
    cdef object raised_instead  # The error that an `await` raised in place of a request, or None.
    cdef int delivered  # How many of the requests, from the oldest, have been raised in the task.
    cdef unsigned char wait  # A Wait.
    cdef unsigned char progress  # A Progress.

    cdef void wake(self) noexcept
    cdef bint has_undelivered(self) noexcept
    cdef Cancellable add_request(self, object message, CancelScope sender)
    cdef int keep_requests(self, Progress progress) except -1
    cdef Py_ssize_t take_back(self, CancelScope sender) except -1
    cdef int pass_to_future(self, Awaiter awaiter) except -1
    cdef int pass_to_asyncio(self, object future) except -1
    cdef object deliver(self, object error)
    cdef int settle_passed(self) except -1
    cdef int keep_for_next_await(self, object error) except -1
    cdef int report_displaced(self, object ending) except -1
    cdef bint complete(self, State state, object outcome) except -1


@cython.final
cdef class CancelScope:
    cdef object task
    cdef Py_ssize_t delivered_before  # The task's count, as the block began.
    cdef bint is_open
    cdef bint is_deadline  # Its request lets a value that is ready arrive first.
    cdef bint has_cancelled

    cdef int cancel(self) except -1
    cdef bint exit(self, object error) except -1
    cdef int repeat_request(self, object leaver, object cancellation, object error) except -1


cdef inline bint must_cancel(Cancellable task) noexcept:
    """Whether the task has a request to act on before it goes any further."""
    return task.progress >= KEPT


cdef inline bint has_owner(task) noexcept:
    return isinstance(task, Cancellable) and (<Cancellable>task)._owner is not None


cdef int cancel_chain(Cancellable task, object message, CancelScope sender) except -1
cdef CancelScope new_scope(object task, bint is_deadline)
