"""Reading and writing a connected stream socket."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_SetFromErrno
from libc.string cimport memcpy

from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context, Waker, adopt_waker
from wakeloop.ffi.csrc cimport WL_READABLE, wl_waker, wl_waker_clone
from wakeloop.ffi.read_buffer cimport read_buffer
from wakeloop.ffi.socket_calls cimport LARGEST_READ, receive, send, would_block
from wakeloop.net.socket cimport Operation, Socket
from wakeloop.runtime.reactor cimport READ, WRITE, Registration
from wakeloop.sync.wait_queue cimport Place, WaitQueue, place_in

from asyncio import IncompleteReadError

from wakeloop.core.basics import ready
from wakeloop.net.read_checks import check_line, check_size, line_too_long
from wakeloop.net.tls import start_tls


cdef extern from "<sys/socket.h>":
    const int SHUT_WR


cdef extern from "<string.h>":
    void* memmem(const void* haystack, size_t size, const void* needle, size_t length)


cdef enum:
    WOULD_BLOCK = -2


cdef class Stream(Socket):
    """A two-way stream of bytes. One task may read it while another writes."""

    cdef bytearray unread  # What has been received, and nobody has been given.
    cdef Py_ssize_t taken  # How many bytes have left `unread`.
    cdef WaitQueue writers  # Its one unit is the turn to write.
    cdef Registration drained_in
    cdef unsigned long drained_at

    def __cinit__(self):
        self.unread = bytearray()
        self.writers = WaitQueue(1)

    def read(self, size):
        """A future for 1 to `size` bytes, or `b""` at the end. Cancelling it loses nothing."""
        return start_read(self, size, False)

    def read_exact(self, size):
        """A future for exactly `size` bytes. It raises `asyncio.IncompleteReadError` at the end.

        Cancelling it leaves what it has received in the stream, for the next read.
        """
        return start_read(self, size, True)

    def read_until(self, separator, limit=65536):
        """A future for the bytes up to and including `separator`. Cancelling it loses nothing.

        It raises `asyncio.IncompleteReadError` at the end. If more than `limit` bytes come before
        the separator, it raises `asyncio.LimitOverrunError` and leaves them in the stream.
        """
        cdef ReadUntil read = ReadUntil.__new__(ReadUntil)
        if type(separator) is bytes and separator and type(limit) is int and 0 < limit < 1 << 30:
            read.separator, read.size = separator, limit
        else:
            read.separator, read.size = check_line(separator, limit)
        read.socket = self
        return read

    def start_tls(self, context, server_hostname=None, *, handshake_timeout=60):
        """A future for a `TlsStream`, which owns this stream. If it fails, the stream is closed."""
        return start_tls(self, context, server_hostname, handshake_timeout)

    def write_all(self, data):
        """A future that sends all of `data`. If it is cancelled, a part may have been sent.

        Writes take turns, so the bytes of two are never mixed.
        """
        cdef WriteAll write = WriteAll.__new__(WriteAll)
        PyObject_GetBuffer(data, &write.data, PyBUF_SIMPLE)
        write.socket = self
        write.direction = WRITE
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
        """Whether the last read emptied the socket, and the reactor has watched it since."""
        cdef Registration registration = self.drained_in
        return (
            registration is not None
            and registration.times_ready[<int>READ] == self.drained_at
            and registration.interest & WL_READABLE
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
            registration.wake(READ)
        return 0

    cdef bytes take(self, Py_ssize_t size):
        size = min(size, len(self.unread))
        taken = PyBytes_FromStringAndSize(PyByteArray_AS_STRING(self.unread), size)
        del self.unread[:size]
        self.taken += size
        return taken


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

    cdef Py_ssize_t try_receive(self, Stream stream, char* buffer, Py_ssize_t most) except -1:
        # Skip a call that would almost surely fail. If it would not, the reactor will say so.
        if self.may_wait and stream.looks_empty():
            return WOULD_BLOCK
        return stream.receive_into(buffer, min(most, <Py_ssize_t>LARGEST_READ))

    cdef object read_from(self, Stream stream):
        cdef char* buffer = read_buffer()
        cdef Py_ssize_t count
        while len(stream.unread) < (self.size if self.exact else min(self.size, 1)):
            count = self.try_receive(stream, buffer, LARGEST_READ if self.exact else self.size)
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


@cython.final
cdef class ReadUntil(Read):
    """Its `size` is the limit."""

    cdef bytes separator
    cdef Py_ssize_t searched  # Counted as `taken` is. No separator begins before this.

    cdef object read_from(self, Stream stream):
        cdef char* buffer = read_buffer()
        cdef Py_ssize_t count, start, length = len(self.separator)
        cdef const char* unread
        cdef const char* found
        while True:
            unread, count = PyByteArray_AS_STRING(stream.unread), len(stream.unread)
            start = max(self.searched - stream.taken, 0)
            found = <char*>memmem(unread + start, count - start, <char*>self.separator, length)
            start = found - unread if found else max(count - length + 1, 0)
            if start > self.size:
                raise line_too_long(self.separator, self.size, start)
            if found:
                return stream.take(start + length)
            self.searched = stream.taken + start
            count = self.try_receive(stream, buffer, LARGEST_READ)
            if count == WOULD_BLOCK:
                return RawPending
            if not count:
                raise IncompleteReadError(stream.take(len(stream.unread)), None)
            stream.keep(buffer, count)
            self.kept_more = True

    def __repr__(self):
        return f"{self.socket!r}.read_until({self.separator!r})"


cdef Read start_read(Stream stream, size, bint exact):
    cdef Read read = Read.__new__(Read)
    read.socket = stream
    read.direction = READ
    read.size = size if type(size) is int and 0 <= size < 1 << 30 else check_size(size)
    read.exact = exact
    return read


@cython.final
cdef class WriteAll(Operation):
    cdef Py_buffer data
    cdef Py_ssize_t sent
    cdef Place place  # None unless it has had to wait for its turn.
    cdef bint has_turn

    cdef bint take_turn(self) except -1:
        with cython.critical_section(self.socket):
            self.has_turn = self.has_turn or (<Stream?>self.socket).writers.take(self.place)
        return self.has_turn

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        self.was_tried = True
        while not self.take_turn():
            self.socket.check_open()
            if self.place is None:
                self.place = place_in((<Stream>self.socket).writers, self.socket)
            if self.place.wait(adopt_waker(wl_waker_clone(waker))):
                return RawPending
        return Operation.do_poll(self, waker, cx)

    cdef object attempt(self):
        if not self.take_turn():
            return RawPending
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
        self.do_close()
        return None

    cdef int do_close(self) except -1:
        cdef Waker successor = None
        self.sent = self.data.len
        PyBuffer_Release(&self.data)  # So that a bytearray can be resized again.
        if self.has_turn:
            with cython.critical_section(self.socket):
                self.has_turn, successor = False, (<Stream>self.socket).writers.give()
        elif self.place is not None:
            self.place.leave()
        if successor is not None:
            successor.wake_by_ref()
        return Operation.do_close(self)

    def __repr__(self):
        return f"{self.socket!r}.write_all({self.data.len} bytes)"
