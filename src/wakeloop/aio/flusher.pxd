from wakeloop.core.turn cimport LoopHost


cdef extern from "flusher.h":
    ctypedef struct Cork "wl_cork":
        pass


cdef bint enable_corking(LoopHost host) except -1
cdef int cork_flag(LoopHost host, Cork* cork, int fd, Py_ssize_t size) noexcept
cdef void push_soon(Cork* cork, int fd) noexcept
cdef void push_now(Cork* cork) noexcept
