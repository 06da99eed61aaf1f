cimport cython

from wakeloop.core.waker cimport Waker


@cython.final
cdef class AsyncioBridge:
    cdef object loop
    cdef tuple parked  # (callback, argument, context), while the stock task waits.
    cdef bint woken
    cdef object alarm  # A weak reference to the Alarm that every live waker shares.

    cdef Waker begin_poll(self)
    cdef bint wake_is_lost(self) except -1
    cdef int park(self, object callback, object argument, object context) except -1
    cdef int wake(self) except -1
