from wakeloop.aio.task_host cimport OwnedTask


# What a task's `waiter` is.
cdef enum Wait:
    NOTHING
    LEAF  # An Awaiter, whose future the task polls.
    BLOCKED  # An asyncio future that is not done.
    UNBLOCKED  # An asyncio future that is done.
    MISTAKE  # An error to raise at the `await`.


cdef class WaitingTask(OwnedTask):
    cdef object waiter
    cdef int cancel_requests
    cdef unsigned char wait  # A Wait.
    cdef unsigned char must_cancel
    cdef unsigned char breaks_ring  # So the pending request must not be passed on.

    cdef void set_waiter(self, Wait wait, object waiter) noexcept
    cdef int send_down(self, object message) except -1
    cdef WaitingTask request(self, object message)
    cdef object awaited(self)
    cdef int interrupt(self, object message) except -1
    cdef bint pass_cancellation_on(self) except -1
    cdef object take_cancellation(self, object error)
