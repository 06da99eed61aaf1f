from wakeloop.net.layer cimport Layer
from wakeloop.sync.wait_queue cimport WaitQueue


cdef class Stream(Layer):
    cdef WaitQueue writers  # Its one unit is the turn to write.
    cdef bint is_cut  # What was written may end in half a message.
    cdef bint is_shut
    cdef bint is_closing
    cdef bint is_wrapped  # By a TlsStream, which alone may now read and write it.
    cdef object read_refusal  # What every read raises, once the bytes would have a hole. Or None.
    cdef object seconds_for_tickets  # How long the executor's end may wait for them. Or None.
    cdef object known_peer
    cdef object weak_self
    cdef object __weakref__

    cdef int list_in_loop(self) except -1
    cdef int check_unwrapped(self) except -1
    cdef int check_writable(self) except -1
    cdef int end_writing(self) except -1
    cdef int close_beneath(self) except -1
    cdef bint push_before_close(self) except -1
    cdef int abort(self) except -1
    cdef object drop_input(self)


# Set by tls.pyx, which subclasses Stream and so cannot be imported by its module.
cdef object make_handshake
