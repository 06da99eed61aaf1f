from wakeloop.core.future cimport Future, MustAwait
from wakeloop.ffi.csrc cimport wl_cell, wl_wake_set, wl_waker
from wakeloop.runtime.completion cimport Failure


cdef struct Child:
    wl_cell* cell  # NULL before the child's first poll, and after its last.
    bint needs_poll  # The child is new, or has been woken.


cdef class Combinator(MustAwait):
    cdef list futures  # The arguments, then the children. None is one that needs no poll.
    cdef Child* children  # NULL until the first poll.
    cdef wl_wake_set* woken
    cdef Py_ssize_t size
    cdef Py_ssize_t unfinished
    cdef tuple cancellation  # Holds the message, once the combinator has been cancelled.
    cdef Failure failure  # The error to raise, unless there is a value to give.
    cdef Future source  # The child whose value is the result, for `put_back`.
    cdef bint has_winner  # The race is decided, though losers may be cleaning up. See rule 2.

    cdef int prepare(self, list awaitables) except -1
    cdef Future future_for(self, Py_ssize_t index, object argument)
    cdef object poll_children(self, const wl_waker* waker)
    cdef object poll_child(self, Py_ssize_t index)
    cdef object poll_only_child(self)
    cdef Py_ssize_t next_woken(self) noexcept
    cdef int keep_failure(self, Failure failure) except -1
    cdef Failure take_failure(self)
    cdef int cancel_children(self, object message, Py_ssize_t spared) except -1
    cdef list take_children(self)
    cdef str verdict(self)


cdef inline bint has_winner(future) noexcept:
    return isinstance(future, Combinator) and (<Combinator>future).has_winner


cdef list verdicts_of(object future)
cdef bint is_cancellation(object outcome) except -1
cdef bint put_back(Future future, object value) except -1
cdef int close_child(Future future) except -1
