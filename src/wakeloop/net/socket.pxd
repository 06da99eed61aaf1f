from wakeloop.core.csrc cimport wl_waker
from wakeloop.core.future cimport NativeFuture
from wakeloop.core.reactor cimport Direction, Waiter, Watch


cdef class Socket:
    cdef int fd  # -1 unless it is open.
    cdef object sock
    cdef Watch latest_watch
    cdef list watches

    cdef int check_open(self) except -1
    cdef Watch watch_here(self)
    cdef int disown_watches(self) except -1


cdef class Operation(NativeFuture):
    cdef Socket socket
    cdef Waiter waiter
    cdef Direction direction

    cdef object attempt(self)
