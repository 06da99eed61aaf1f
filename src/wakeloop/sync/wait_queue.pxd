cimport cython

from wakeloop.core.future cimport MustAwait
from wakeloop.core.waker cimport Waker


cdef enum Standing:
    OUTSIDE
    IN_LINE
    PROMISED  # A unit is set aside for it, and it has been woken.
    DISMISSED  # The queue was opened while it stood in line.


@cython.final
cdef class Ticket:
    cdef Ticket behind
    cdef Ticket ahead
    cdef Waker waker
    cdef Standing standing


@cython.final
cdef class WaitQueue:
    cdef Ticket first
    cdef Ticket last
    cdef Py_ssize_t free  # Units that anyone may take. Below zero, units that are owed.
    cdef Py_ssize_t promised
    cdef bint is_open  # Nobody has to wait.

    cdef bint take(self, Place place) noexcept
    cdef Waker give(self)
    cdef int dismiss_all(self, list wakers) except -1
    cdef int list_wakers(self, list wakers) except -1
    cdef void link(self, Ticket ticket) noexcept
    cdef Waker unlink(self, Ticket ticket, Standing standing)


@cython.final
cdef class Place:
    cdef object guard
    cdef WaitQueue queue
    cdef Ticket ticket

    cdef bint wait(self, Waker waker) except -1
    cdef int leave(self) except -1


cdef class Queued(MustAwait):
    cdef Place place  # None until it has had to wait.

    cdef Place new_place(self)
    cdef int give_up_place(self) except -1


cdef Place place_in(WaitQueue queue, object guard)
cdef int wake_all(list wakers) except -1
