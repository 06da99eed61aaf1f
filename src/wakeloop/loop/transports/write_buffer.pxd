cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.memoryview cimport PyMemoryView_GET_BUFFER


@cython.final
cdef class WriteBuffer:
    cdef object pieces  # A deque of bytes.
    cdef Py_ssize_t sent  # How much of the first piece has gone.
    cdef Py_ssize_t size

    cdef int keep(self, object piece, Py_ssize_t start) except -1
    cdef int flush(self, int fd) except -1


cdef object as_piece(object data)
cdef Py_ssize_t send_piece(int fd, object piece, int flags) noexcept
cdef Py_ssize_t send_pieces(int fd, object pieces, Py_ssize_t start, int flags) except -2


cdef inline Py_ssize_t size_of(object piece) noexcept:
    return PyBytes_GET_SIZE(piece) if type(piece) is bytes else PyMemoryView_GET_BUFFER(piece).len


cdef inline char* start_of(piece) noexcept:
    if type(piece) is bytes:
        return PyBytes_AS_STRING(piece)
    return <char*>PyMemoryView_GET_BUFFER(piece).buf
