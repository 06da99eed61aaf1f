from wakeloop.aio.backlog cimport Backlog
from wakeloop.aio.flusher cimport Cork
from wakeloop.aio.raw_socket cimport Address
from wakeloop.core.reactor cimport Direction, Watch
from wakeloop.core.turn cimport LoopHost


cdef class Connection:
    cdef LoopHost host
    cdef Watch watch
    # An accepted connection has only a descriptor, until someone asks for its socket object.
    cdef int bare_fd  # -1 if there is none.
    cdef tuple kind  # The family, type and protocol of that object.
    cdef object sock
    cdef Address local
    cdef Address peer
    cdef object protocol
    cdef object server
    cdef dict extra  # Made, and filled, as it is asked for.
    cdef Backlog backlog  # None while nothing waits to be sent.
    cdef object context  # Where the loop calls the protocol, whoever set that off.
    cdef Cork cork  # None if its writes are never corked.
    cdef object drained  # A future for the backlog's end. Set for as long as a sendfile lasts.
    cdef object attributes
    cdef object __weakref__
    cdef unsigned lost  # Once nothing more can be sent: one, plus the writes dropped since.
    cdef bint is_open  # Whether the socket is still ours to close.
    cdef bint closing
    cdef bint has_view  # A `SocketView` refers to the socket object.

    cdef void take_descriptor(self, int fd, tuple kind, const Address* peer) noexcept
    cdef int take_socket(self, object sock, object peername) except -1
    cdef int open(self, LoopHost host, object server, object context) except -1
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
