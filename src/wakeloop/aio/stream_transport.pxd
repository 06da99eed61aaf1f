cimport cython

from wakeloop.aio.connection cimport Connection
from wakeloop.core.host cimport Host


@cython.final
cdef class StreamTransport(Connection):
    cdef public Py_ssize_t max_size
    cdef Py_ssize_t high_water
    cdef Py_ssize_t low_water
    cdef bint fills_buffers  # The protocol is a BufferedProtocol.
    cdef readonly bint _paused
    cdef readonly bint _protocol_paused
    cdef readonly bint _eof

    cdef int start(self, Host host, object protocol, object server) except -1
    cdef int start_reading(self) except -1
    cdef int log(self, str message) except -1
    cdef int read_bytes(self) except -1
    cdef int read_into_buffer(self) except -1
    cdef int read_nothing(self, Py_ssize_t count, object error) except -1
    cdef int send(self, list pieces) except -1
    cdef bint may_hold(self, Py_ssize_t size) except -1
    cdef int hold(self, object piece) except -1
    cdef bytes take_held(self)
    cdef int check_writable(self, str method) except -1
    cdef int drop_write(self) except -1
    cdef int queue(self, object pieces, Py_ssize_t sent, object error) except -1
    cdef int send_eof(self) except -1
    cdef int pause_if_full(self) except -1
    cdef int tell_protocol(self, str method) except -1
