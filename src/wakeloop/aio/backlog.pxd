cimport cython


@cython.final
cdef class Backlog:
    cdef object pieces  # A deque of bytes.
    cdef Py_ssize_t sent  # How much of the first piece has gone.
    cdef Py_ssize_t size

    cdef int keep(self, object piece, Py_ssize_t start) except -1
    cdef int flush(self, int fd) except -1


cdef object as_piece(object data)
cdef Py_ssize_t size_of(object piece) noexcept
cdef Py_ssize_t send_piece(int fd, object piece) noexcept
cdef Py_ssize_t send_pieces(int fd, object pieces, Py_ssize_t start) except -2
