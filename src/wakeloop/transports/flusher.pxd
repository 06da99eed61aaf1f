cimport cython

from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.transports.raw_socket cimport Address


cdef extern from "flusher.h":
    ctypedef struct wl_cork:
        pass


@cython.final
cdef class Cork:
    cdef wl_cork listing
    cdef void* runtime
    # These three are None unless the peer is on this machine.
    cdef object port
    cdef object both_ports
    cdef set ports_here  # One for each end of the connection that is in this process.
    cdef unsigned turn  # The loop's, at the last write.
    cdef bint is_beside_work  # The loop had other work at the last write.

    cdef int flag(self, int fd, Py_ssize_t size) except -1
    cdef bint would_pay(self) except -1
    cdef void after_write(self, int fd, bint is_corked) noexcept
    cdef void push_now(self) noexcept


cdef Cork cork_for(CurrentThread runtime, const Address* local, const Address* peer)
