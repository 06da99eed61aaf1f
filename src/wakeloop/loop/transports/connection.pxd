from wakeloop.loop.transports.flusher cimport Cork
from wakeloop.loop.transports.raw_socket cimport Address, WriteBuffer
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.reactor cimport Direction, Registration


cdef class Connection:
    cdef CurrentThread runtime
    cdef Registration registration
    # An accepted connection has only a descriptor, until someone asks for its socket object.
    cdef int bare_fd  # -1 if there is none.
    cdef tuple kind  # The family, type and protocol of that object.
    cdef object sock
    cdef Address local
    cdef Address peer
    cdef object protocol
    cdef readonly object _server
    cdef dict extra  # Made, and filled, as it is asked for.
    cdef WriteBuffer write_buffer  # None while nothing waits to be sent.
    cdef object context  # Where the loop calls the protocol, whoever set that off.
    cdef Cork cork  # None if its writes are never corked.
    cdef object drained  # A future for the write buffer's end. Set for as long as a sendfile lasts.
    cdef object attributes
    cdef object __weakref__
    cdef unsigned lost  # Once nothing more can be sent: one, plus the writes dropped since.
    cdef bint is_open  # Whether the socket is still ours to close.
    cdef bint closing
    cdef bint has_view  # A `SocketView` refers to the socket object.

    cdef void take_descriptor(self, int fd, tuple kind, const Address* peer) noexcept
    cdef int take_socket(self, object sock, object peername) except -1
    cdef int open(self, CurrentThread runtime, object server, object context) except -1
    cdef bint socket_is_shared(self) noexcept
    cdef object socket_object(self)
    cdef void uncork(self, bint for_good) noexcept
    cdef int close_socket(self) except -1
    cdef object info(self, object name, object default)
    cdef int descriptor(self) noexcept
    cdef int when_ready(self, Direction direction, object callback) except -1
    cdef int fail(self, object error, str message) except -1
    cdef int report(self, object error, str message) except -1
    cdef int lose(self, object error) except -1
    cdef int end(self, object error) except -1
    cdef int tell_sendfile(self, object error) except -1
    cdef int release(self) except -1
