from wakeloop.core.future cimport BuiltinFuture
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.runtime.reactor cimport Direction, Registration, Waiter


cdef class Socket:
    cdef int fd  # -1 unless it is open.
    cdef object sock
    cdef Registration registration
    cdef list registrations

    cdef int check_open(self) except -1
    cdef Registration register_here(self)
    cdef int deregister(self) except -1


cdef class Operation(BuiltinFuture):
    cdef Socket socket
    cdef Waiter waiter
    cdef Direction direction
    cdef bint was_tried
    cdef bint may_wait  # For the reactor, without trying first. See `do_poll`.

    cdef object attempt(self)
