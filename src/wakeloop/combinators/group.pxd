cimport cython

from wakeloop.core.future cimport BuiltinFuture
from wakeloop.ffi.csrc cimport wl_cell, wl_wake_set, wl_waker


cdef struct Child:
    wl_cell* cell  # NULL before its first poll, and after its last.
    bint is_due  # It is to be polled: it is new, or its cell has been started.


@cython.final
cdef class Raised:
    cdef object error


cdef class Group(BuiltinFuture):
    cdef list futures  # The arguments, then the children. None stands for one that has finished.
    cdef Child* children  # NULL until the first poll.
    cdef wl_wake_set* woken
    cdef Py_ssize_t size
    cdef Py_ssize_t unfinished
    cdef tuple cancellation  # Holds the message, once it has been cancelled.
    cdef bint in_parallel
    cdef bint owns_tasks

    cdef object poll_children(self, const wl_waker* waker)
    cdef object poll_child(self, Py_ssize_t index)
    cdef Py_ssize_t next_woken(self) noexcept
    cdef int cancel_children(self, object message) except -1
    cdef list let_go(self)


cdef Raised raised(object error)
cdef bint is_cancellation(object outcome) except -1
