cimport cython

from wakeloop.loop.transports.raw_socket cimport Address
from wakeloop.runtime.current_thread cimport CurrentThread


cdef extern from "sys/flusher.h":
    ctypedef struct wl_cork:
        pass


# Where a connection is in HTTP/1, as far as our own writes show.
cdef enum Exchange:
    PEER_MAY_SEND
    PEER_IS_WAITING  # For the message that is being written.
    CLOSE_FOLLOWS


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
    cdef Exchange exchange
    # Counts of writes, which wrap. They show whether the loop has any other connection in use.
    cdef unsigned own_writes
    cdef unsigned others_at_this_message
    cdef unsigned others_at_last_message
    cdef long long request_bytes_to_come  # From the peer. Below zero, see http_head.h.
    cdef bint is_encrypted
    cdef bint has_requested
    cdef bint was_answered  # Until then, TLS session tickets may come unasked.

    cdef void note_write(self, const char* text, Py_ssize_t size) noexcept
    cdef void note_read(self) noexcept
    cdef void note_plain_input(self, const char* text, Py_ssize_t size) noexcept
    cdef void note_handshake(self) noexcept
    cdef int flag(self, int fd, Py_ssize_t size) except -1
    cdef unsigned writes_by_others(self) noexcept
    cdef bint would_pay(self) except -1
    cdef void after_write(self, int fd, bint is_corked) noexcept
    cdef void push_now(self) noexcept


cdef Cork cork_for(CurrentThread runtime, const Address* local, const Address* peer)
