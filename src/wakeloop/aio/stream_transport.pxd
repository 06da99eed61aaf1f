cimport cython

from wakeloop.aio.receiver cimport Receiver
from wakeloop.core.host cimport Host


@cython.final
cdef class StreamTransport(Receiver):
    cdef Py_ssize_t high_water
    cdef Py_ssize_t low_water
    cdef readonly bint _protocol_paused
    cdef readonly bint _eof
    cdef size_t writing_step  # The last step that wrote.
    cdef size_t writes  # In that step.
    cdef size_t writes_expected  # As many as the one before it made.
    cdef bint needs_push  # The kernel is keeping the last write back.

    cdef int start(self, Host host, object protocol, object server) except -1
    cdef int send(self, list pieces) except -1
    cdef bint may_hold(self, Py_ssize_t size) except -1
    cdef bint expects_more(self) except -1
    cdef int hold(self, object piece) except -1
    cdef bytes take_held(self)
    cdef int check_writable(self, str method) except -1
    cdef int drop_write(self) except -1
    cdef int queue(self, object pieces, Py_ssize_t sent, object error) except -1
    cdef int send_eof(self) except -1
    cdef int pause_if_full(self) except -1
    cdef int tell_protocol(self, str method) except -1
