"""System calls on a socket's descriptor, and the memory that they read into and send from.

No call here blocks, so each keeps the GIL.
"""

cimport cython
from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.object cimport Py_TYPE
from libc.stdlib cimport free, malloc

from wakeloop.ffi.socket_calls cimport (
    LARGEST_READ,
    LARGEST_SEND,
    MOST_PIECES,
    Piece,
    error_for,
    piece_at,
    send,
    send_together,
    would_block,
)

import _socket
from collections import deque


cdef extern from "sys/threads.h":
    ctypedef unsigned wl_key

    bint wl_key_create(wl_key* key)
    void* wl_key_get(wl_key key)
    bint wl_key_set(wl_key key, void* memory)


cdef extern from "sys/sockets.h":
    enum:
        AF_INET
        AF_INET6


# Not `socket.SocketType` and `socket.socket`, which libraries such as gevent replace.
cdef object BaseSocket = _socket.socket
cdef object Socket = [cls for cls in BaseSocket.__subclasses__() if cls.__module__ == "socket"][0]
cdef object family_of = BaseSocket.family.__get__


cdef object blank_socket():
    return Socket.__new__(Socket)


cdef object closed_socket(tuple kind):
    """One of this family, type and protocol. Its `__init__` would open a descriptor."""
    sock = blank_socket()
    set_kind(sock, kind[0], kind[1], kind[2])
    sock._io_refs, sock._closed = 0, True
    return sock


cdef object sample = closed_socket((AF_INET, 1, 6))
if (descriptor_in(sample), sample.family, sample.type, sample.proto) != (-1, AF_INET, 1, 6):
    raise ImportError("wakeloop does not support this Python's socket objects: upgrade wakeloop")


cpdef bint is_plain(sock) except -1:
    """Whether it is a `socket.socket`, and not a subclass whose methods must be called."""
    return type(sock).__base__ is BaseSocket


cdef int descriptor_of_plain(sock) except? -1:
    """Ask for it each time: if the program closes the socket, its number goes to another."""
    if <void*>Py_TYPE(sock).tp_base != <void*>BaseSocket:
        raise TypeError(f"a socket.socket was expected, got {sock!r}")
    return descriptor_in(sock)


cpdef bint is_plain_internet(sock) except -1:
    # The subclass's own `family` makes an enum member, which costs as much as a system call.
    return is_plain(sock) and <int>family_of(sock) in (AF_INET, AF_INET6)


def has_peer(int fd):
    cdef Address peer
    find_peer_address(fd, &peer)
    return peer.size != 0


def needs_no_lookup(sock, address):
    """Whether `sock` is a plain Internet socket, and `address` a numeric (host, port) for it."""
    cdef Address parsed
    return is_plain_internet(sock) and address_from_python(address, family_of(sock), &parsed)


def os_error(int code):
    return error_for(code)


# Receiving.

cdef wl_key key
if not wl_key_create(&key):
    raise MemoryError


cdef char* read_buffer() except NULL:
    """`LARGEST_READ` bytes of this thread's own. Copy out what arrives before any Python runs.

    It is made at a thread's first read. A thread-local array would be reserved for every thread.
    """
    cdef void* buffer = wl_key_get(key)
    if not buffer:
        buffer = malloc(LARGEST_READ)
        if not buffer or not wl_key_set(key, buffer):
            free(buffer)
            raise MemoryError
    return <char*>buffer


@cython.final
cdef class PeerNames:
    """Converts one socket's addresses. Datagrams tend to come in runs, so it keeps the last."""

    def __cinit__(self, sock):
        self.family = family_of(sock)

    cdef object name_of(self, const Address* sender):
        with cython.critical_section(self):
            if same_address(sender, &self.last_sender):
                return self.last_name
        name = address_to_python(sender)
        with cython.critical_section(self):
            self.last_sender, self.last_name = sender[0], name
        return name

    cdef bint parse(self, name, Address* address) except -1:
        with cython.critical_section(self):
            if name is self.last_name and name is not None:  # A reply.
                address[0] = self.last_sender
                return True
        return address_from_python(name, self.family, address)


# Sending. A piece is a `bytes`, or a contiguous `memoryview` that only we hold. The functions
# return how many bytes went, which is 0 if the socket is full, or -1 with `errno` set.

@cython.final
cdef class WriteBuffer:
    """Bytes that wait to be sent, each copied at most once. Its transport's lock guards it."""

    def __cinit__(self):
        self.pieces = deque()

    cdef int keep(self, piece, Py_ssize_t start) except -1:
        """Queue `piece` from `start` on. What its owner could still change is copied."""
        cdef Py_ssize_t size = size_of(piece) - start
        if type(piece) is bytes and not self.size:
            self.sent = start
        elif type(piece) is not bytes or start:
            piece = PyBytes_FromStringAndSize(start_of(piece) + start, size)
        self.pieces.append(piece)
        self.size += size
        return 0

    cdef int flush(self, int fd) except -1:
        """Send what the socket will take. False, with `errno` set, if that failed."""
        cdef Py_ssize_t count = send_pieces(fd, self.pieces, self.sent, 0)
        if count < 0:
            return False
        self.size -= count
        self.sent += count
        while self.sent and self.sent >= size_of(self.pieces[0]):
            self.sent -= size_of(self.pieces.popleft())
        return True


cdef object as_piece(data):
    if type(data) is bytes:
        return data
    view = PyMemoryView_FromObject(data)
    return view if PyBuffer_IsContiguous(PyMemoryView_GET_BUFFER(view), b"C") else view.tobytes()


cdef inline Py_ssize_t zero_if_full(Py_ssize_t count) noexcept:
    return 0 if count < 0 and would_block() else count


cdef Py_ssize_t send_piece(int fd, piece, int flags) noexcept:
    return zero_if_full(send(fd, start_of(piece), size_of(piece), flags))


cdef Py_ssize_t send_pieces(int fd, pieces, Py_ssize_t start, int flags) except -2:
    """Send in one system call, leaving out the first `start` bytes of the first piece."""
    cdef Piece[MOST_PIECES] parts
    cdef int count = 0
    cdef Py_ssize_t size, room = LARGEST_SEND
    if len(pieces) == 1 and not start:  # The plain call is the cheaper.
        return send_piece(fd, pieces[0], flags)
    for piece in pieces:
        size = min(size_of(piece) - start, room)
        parts[count] = piece_at(start_of(piece) + start, size)
        start = 0
        count += 1
        room -= size
        if count == MOST_PIECES or not room:
            break
    return zero_if_full(send_together(fd, parts, count, flags))
