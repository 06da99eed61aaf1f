"""Reading and writing a connected stream socket."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_SetFromErrno
from cpython.number cimport PyIndex_Check
from libc.string cimport memcpy

from wakeloop.core.poll cimport RawPending
from wakeloop.ffi.read_buffer cimport read_buffer
from wakeloop.ffi.socket_calls cimport LARGEST_READ, receive, send, would_block
from wakeloop.net.socket cimport Operation, Socket
from wakeloop.runtime.reactor cimport READ, WRITE, Registration

from asyncio import IncompleteReadError

from wakeloop.core.basics import ready


cdef extern from "<sys/socket.h>":
    const int SHUT_WR


cdef enum:
    WOULD_BLOCK = -2


cdef class Stream(Socket):
    """A two-way stream of bytes. One task may read it while another writes."""

    cdef bytearray unread  # What `read_exact` has received, and nobody has been given.
    cdef Registration drained_in
    cdef unsigned long drained_at

    def __cinit__(self):
        self.unread = bytearray()

    def read(self, size):
        """A future for 1 to `size` bytes, or `b""` at the end. Cancelling it loses nothing."""
        return start_read(self, size, False)

    def read_exact(self, size):
        """A future for exactly `size` bytes. It raises `asyncio.IncompleteReadError` at the end.

        Cancelling it leaves what it has received in the stream, for the next read.
        """
        return start_read(self, size, True)

    def write_all(self, data):
        """A future that sends all of `data`. If it is cancelled, a part may have been sent.

        Two at once may interleave their bytes, so tasks that share a stream need a `Lock`.
        """
        cdef WriteAll write = WriteAll.__new__(WriteAll)
        write.socket = self
        write.direction = WRITE
        PyObject_GetBuffer(data, &write.data, PyBUF_SIMPLE)
        return write

    def shutdown(self):
        """Tell the peer that nothing more will be written. Reading goes on.

        It never has to wait, so it acts at once, and awaiting what it returns is optional.
        """
        self._socket.shutdown(SHUT_WR)
        return ready(None)

    @property
    def peer_address(self):
        """The address of the other end."""
        return self._socket.getpeername()

    cdef Py_ssize_t receive_into(self, char* buffer, Py_ssize_t size) except -1:
        cdef Py_ssize_t count = receive(self.fd, buffer, size)
        if count < 0 and not would_block():
            PyErr_SetFromErrno(OSError)
        self.drained_in = self.registration if count and count < size else None
        if self.drained_in is not None:
            self.drained_at = self.drained_in.times_ready[<int>READ]
        return WOULD_BLOCK if count < 0 else count

    cdef bint looks_empty(self) except -1:
        """Whether the last read emptied the socket, and the reactor has seen nothing since."""
        cdef Registration registration = self.drained_in
        return (
            registration is not None
            and registration.times_ready[<int>READ] == self.drained_at
            and registration is self.registration
        )

    cdef int keep(self, const char* data, Py_ssize_t count) except -1:
        cdef Py_ssize_t had = len(self.unread)
        PyByteArray_Resize(self.unread, had + count)
        memcpy(PyByteArray_AS_STRING(self.unread) + had, data, count)
        return 0

    cdef int wake_readers(self) except -1:
        cdef Registration registration
        for registration in tuple(self.registrations):
            registration.wake_all(READ)
        return 0

    cdef bytes take(self, Py_ssize_t size):
        size = min(size, len(self.unread))
        taken = PyBytes_FromStringAndSize(PyByteArray_AS_STRING(self.unread), size)
        del self.unread[:size]
        return taken


@cython.final
cdef class Read(Operation):
    cdef Py_ssize_t size
    cdef bint exact
    cdef bint kept_more

    cdef object attempt(self):
        cdef Stream stream = <Stream?>self.socket
        self.kept_more = False
        outcome = self.read_from(stream)
        # The reactor cannot tell another reader of bytes that have left the socket.
        if self.kept_more and stream.unread:
            stream.wake_readers()
        return outcome

    cdef object read_from(self, Stream stream):
        cdef char* buffer = read_buffer()
        cdef Py_ssize_t count
        while len(stream.unread) < (self.size if self.exact else min(self.size, 1)):
            # Skip a call that would almost surely fail. If it would not, the reactor will say so.
            if self.waiter is None and stream.looks_empty():
                return RawPending
            count = stream.receive_into(
                buffer, LARGEST_READ if self.exact else min(self.size, <Py_ssize_t>LARGEST_READ)
            )
            if count == WOULD_BLOCK:
                return RawPending
            if not self.exact or (count == self.size and not stream.unread):
                return PyBytes_FromStringAndSize(buffer, count)
            if not count:
                raise IncompleteReadError(stream.take(self.size), self.size)
            stream.keep(buffer, count)
            self.kept_more = True
        return stream.take(self.size)

    def __repr__(self):
        return f"{self.socket!r}.{'read_exact' if self.exact else 'read'}({self.size})"


cdef Read start_read(Stream stream, wanted, bint exact):
    if not PyIndex_Check(wanted):
        raise TypeError(f"a read's size is a whole number of bytes, not {wanted!r}")
    cdef Py_ssize_t size = wanted
    if size < 0:
        raise ValueError(f"cannot read {size} bytes: to read everything, read until it gives b''")
    cdef Read read = Read.__new__(Read)
    read.socket = stream
    read.direction = READ
    read.size = size
    read.exact = exact
    return read


@cython.final
cdef class WriteAll(Operation):
    cdef Py_buffer data
    cdef Py_ssize_t sent

    def __dealloc__(self):
        PyBuffer_Release(&self.data)

    cdef object attempt(self):
        cdef char* start = <char*>self.data.buf
        cdef Py_ssize_t count
        while self.sent < self.data.len:
            count = send(self.socket.fd, start + self.sent, self.data.len - self.sent, 0)
            if count >= 0:
                self.sent += count
            elif would_block():
                return RawPending
            else:
                PyErr_SetFromErrno(OSError)
        PyBuffer_Release(&self.data)  # So that a bytearray can be resized again.
        return None

    cdef int do_close(self) except -1:
        self.sent = self.data.len
        PyBuffer_Release(&self.data)
        return Operation.do_close(self)

    def __repr__(self):
        return f"{self.socket!r}.write_all({self.data.len} bytes)"
