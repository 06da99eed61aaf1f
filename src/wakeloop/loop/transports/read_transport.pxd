from wakeloop.loop.transports.connection cimport Connection


cdef class ReadTransport(Connection):
    cdef public Py_ssize_t max_size
    cdef bint fills_buffers  # The protocol is a BufferedProtocol.
    cdef readonly bint _paused

    cdef int start_reading(self) except -1
    cdef int log(self, str message) except -1
    cdef Py_ssize_t read_socket(self, int fd, void* space, Py_ssize_t size) noexcept
    cdef int read_bytes(self) except -1
    cdef int read_into_buffer(self) except -1
    cdef int read_nothing(self, Py_ssize_t count, object error) except -1
