"""Sending to a stream socket, and keeping what it will not take yet.

A piece is a `bytes`, or a contiguous `memoryview` that only we hold. The send functions return how
many bytes went, which is 0 if the socket is full, or -1 with `errno` set. They never block, so
they keep the GIL.
"""

cimport cython
from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER

from wakeloop.ffi.socket_calls cimport (
    LARGEST_SEND,
    MOST_PIECES,
    Piece,
    piece_at,
    send,
    send_together,
    would_block,
)

from collections import deque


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
