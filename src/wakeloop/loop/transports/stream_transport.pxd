cimport cython

from wakeloop.loop.transports.read_transport cimport ReadTransport
from wakeloop.runtime.current_thread cimport CurrentThread


@cython.final
cdef class StreamTransport(ReadTransport):
    cdef Py_ssize_t high_water
    cdef Py_ssize_t low_water
    cdef readonly bint _protocol_paused
    cdef readonly bint _eof

    cdef int start(self, CurrentThread runtime, protocol, server, context) except -1
    cdef int send_flags(self, object first_piece, Py_ssize_t size) except -1
    cdef object after_send(self, Py_ssize_t sent, int flags)
    cdef int check_writable(self, str method) except -1
    cdef int drop_write(self) except -1
    cdef int queue(self, object pieces, Py_ssize_t sent, object error) except -1
    cdef int send_eof(self) except -1
    cdef int pause_if_full(self) except -1
    cdef int tell_protocol(self, str method) except -1
