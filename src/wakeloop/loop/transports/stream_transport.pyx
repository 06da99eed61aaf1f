"""The transport of a TCP or Unix stream socket: reading, writing and flow control.

It calls its protocol when asyncio's would, in the same order. A write hands its bytes to the kernel
before it returns, unless the socket is full.
"""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

from wakeloop.ffi.capi cimport steal, take_error, try_method, try_method_with
from wakeloop.ffi.socket_calls cimport LARGEST_READ, last_os_error, receive, would_block
from wakeloop.loop.handle cimport call_soon
from wakeloop.loop.transports.connection cimport Connection
from wakeloop.loop.transports.raw_socket cimport (
    Address,
    WriteBuffer,
    accept_connection,
    as_piece,
    descriptor_of_plain,
    read_buffer,
    send_piece,
    send_pieces,
    size_of,
    start_of,
)
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.reactor cimport READ, WRITE

import logging
import socket
import sys
from asyncio import BufferedProtocol, constants

from wakeloop.loop.private import AsyncioTransport, set_result_unless_cancelled

cdef enum:
    HIGH_WATER = 64 * 1024

cdef object logger = logging.getLogger("asyncio")
cdef bint heap_is_prepared = False


cdef int prepare_heap_for_bulk() except -1:
    """glibc gives the top of its heap back whenever that exceeds twice the largest block that it
    has unmapped. A protocol's copies of full reads would then fault their pages in anew each time.
    So free one larger block, whose pages are never touched."""
    global heap_is_prepared
    if not heap_is_prepared:
        heap_is_prepared = True
        bytes(8 * LARGEST_READ)
    return 0


cdef inline object read_error(Py_ssize_t count):
    return last_os_error() if count < 0 and not would_block() else None


cdef int require_bytes(data) except -1:
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"data argument must be a bytes-like object, not {type(data).__name__!r}")
    return 0


@cython.final
cdef class StreamTransport(Connection):
    """It behaves as asyncio's socket transport, and passes for one in `isinstance`."""

    cdef public Py_ssize_t max_size
    cdef bint fills_buffers  # The protocol is a BufferedProtocol.
    cdef readonly bint _paused
    cdef Py_ssize_t high_water
    cdef Py_ssize_t low_water
    cdef readonly bint _protocol_paused
    cdef readonly bint _eof

    _start_tls_compatible = True
    _sendfile_compatible = AsyncioTransport._sendfile_compatible

    cdef int start(self, CurrentThread runtime, protocol, server, context) except -1:
        runtime.check_usable()
        connection_made = protocol.connection_made
        self.max_size = LARGEST_READ
        self.high_water, self.low_water = HIGH_WATER, HIGH_WATER // 4
        self.set_protocol(protocol)
        self.open(runtime, server, context)
        call_soon(runtime, connection_made, (self,), self.context)
        call_soon(runtime, self._start_reading, (), self.context)
        return 0

    @cython.critical_section
    def _start(self, CurrentThread runtime not None, protocol, server):
        self.start(runtime, protocol, server, None)

    @cython.critical_section
    def _discard(self):
        if not self.is_open:
            self.close_socket()

    # Reading.

    @cython.critical_section
    def set_protocol(self, protocol):
        self.fills_buffers = isinstance(protocol, BufferedProtocol)
        self.protocol = protocol

    def is_reading(self):
        return not self.closing and not self._paused

    @cython.critical_section
    def pause_reading(self):
        if self.closing or self._paused:
            return
        self._paused = True
        self.when_ready(READ, None)
        self.log("%r pauses reading")

    @cython.critical_section
    def resume_reading(self):
        if self.closing or not self._paused:
            return
        self._paused = False
        self.start_reading()
        self.log("%r resumes reading")

    @cython.critical_section
    def _start_reading(self):
        if not self.closing and not self._paused:
            self.start_reading()

    cdef int start_reading(self) except -1:
        return self.when_ready(READ, self._read_ready)

    cdef int log(self, str message) except -1:
        if self.runtime.debug:
            logger.debug(message, self)
        return 0

    @cython.critical_section
    def _read_ready(self):
        if self.lost:
            return
        if self.fills_buffers:
            self.read_into_buffer()
        else:
            self.read_bytes()

    cdef Py_ssize_t read_socket(self, int fd, void* space, Py_ssize_t size) noexcept:
        cdef Py_ssize_t count = receive(fd, space, size)
        if self.cork is not None:
            self.cork.note_read()
            if count > 0 and not self.cork.is_encrypted:
                self.cork.note_plain_input(<char*>space, count)
        return count

    cdef int read_bytes(self) except -1:
        cdef char* space = read_buffer()
        cdef Py_ssize_t size = self.max_size if 0 < self.max_size < LARGEST_READ else LARGEST_READ
        cdef Py_ssize_t count = self.read_socket(self.descriptor(), space, size)
        if count <= 0:
            return self.read_nothing(count, read_error(count))
        try:
            data = PyBytes_FromStringAndSize(space, count)
            if count == LARGEST_READ:
                prepare_heap_for_bulk()
        except MemoryError as error:  # The bytes have left the socket, so no later read may follow.
            return self.fail(error, "Fatal read error on socket transport")
        protocol = self.protocol
        cdef PyObject* answer = try_method_with(protocol, "data_received", data)
        if not answer:
            return self.fail(take_error(), "Fatal error: protocol.data_received() call failed.")
        Py_DECREF(<object>answer)
        return 0

    cdef int read_into_buffer(self) except -1:
        cdef Py_buffer space
        cdef int fd
        protocol = self.protocol
        try:
            message = "Fatal error: protocol.get_buffer() call failed."
            buffer = protocol.get_buffer(-1)
            if not len(buffer):
                raise RuntimeError("get_buffer() returned an empty buffer")
            message = "Fatal read error on socket transport"
            fd = self.descriptor()
            PyObject_GetBuffer(buffer, &space, PyBUF_WRITABLE)
        except BaseException as mistake:
            return self.fail(mistake, message)
        cdef Py_ssize_t count = self.read_socket(fd, space.buf, space.len)
        error = read_error(count)
        PyBuffer_Release(&space)
        if count <= 0:
            return self.read_nothing(count, error)
        protocol = self.protocol
        cdef PyObject* answer = try_method_with(protocol, "buffer_updated", count)
        if not answer:
            return self.fail(take_error(), "Fatal error: protocol.buffer_updated() call failed.")
        Py_DECREF(<object>answer)
        return 0

    cdef int read_nothing(self, Py_ssize_t count, error) except -1:
        """`recv` gave 0 for the stream's end, or -1."""
        if count < 0:
            return 0 if error is None else self.fail(error, "Fatal read error on socket transport")
        self.log("%r received EOF")
        protocol = self.protocol
        cdef PyObject* keep_open = try_method(protocol, "eof_received")
        if not keep_open:
            return self.fail(take_error(), "Fatal error: protocol.eof_received() call failed.")
        if steal(keep_open):
            return self.when_ready(READ, None)
        self.close()
        return 0

    # Writing.

    @cython.critical_section
    def write(self, data):
        """Send `data`, or queue it. The caller is free to change it as soon as this returns."""
        cdef Py_ssize_t sent = 0
        cdef int flags = 0
        if type(data) is not bytes:
            require_bytes(data)
            data = as_piece(data)
        self.check_writable("write")
        cdef Py_ssize_t size = size_of(data)
        if not size:
            return
        if self.lost:
            self.drop_write()
            return
        flags = self.send_flags(data, size)
        if self.write_buffer is None:
            sent = send_piece(self.descriptor(), data, flags)
        error = self.after_send(sent, flags)
        if sent != size:
            self.queue((data,), sent, error)

    @cython.critical_section
    def writelines(self, list_of_data):
        """Write each item, in one system call and without joining them."""
        cdef Py_ssize_t size = 0, sent = 0
        cdef int flags = 0
        cdef list pieces = []
        for data in list_of_data:
            piece = as_piece(data)
            if size_of(piece):
                size += size_of(piece)
                pieces.append(piece)
        self.check_writable("writelines")
        if not pieces:
            return
        if self.lost:
            self.drop_write()
            return
        flags = self.send_flags(pieces[0], size)
        if self.write_buffer is None:
            sent = send_pieces(self.descriptor(), pieces, 0, flags)
        error = self.after_send(sent, flags)
        if sent != size:
            self.queue(pieces, sent, error)

    cdef int send_flags(self, first_piece, Py_ssize_t size) except -1:
        if self.cork is None:
            return 0
        self.cork.note_write(start_of(first_piece), size_of(first_piece))
        if self.write_buffer is not None or self.closing or self.socket_is_shared():
            return 0
        return self.cork.flag(self.descriptor(), size)

    cdef object after_send(self, Py_ssize_t sent, int flags):
        """Returns the error of the send that was just made, or None."""
        if sent < 0:
            return last_os_error()
        if self.cork is not None:
            self.cork.after_write(self.descriptor(), flags and sent)

    cdef int check_writable(self, str method) except -1:
        if self._eof:
            raise RuntimeError(f"Cannot call {method}() after write_eof()")
        if self.drained is not None:
            raise RuntimeError(f"unable to {method}; sendfile is in progress")
        return 0

    cdef int drop_write(self) except -1:
        self.lost += 1
        if self.lost > constants.LOG_THRESHOLD_FOR_CONNLOST_WRITES:
            logger.warning("socket.send() raised exception.")
        return 0

    cdef int queue(self, pieces, Py_ssize_t sent, error) except -1:
        """Keep what a send has left of `pieces`, unless it failed with `error`."""
        if error is not None:
            return self.fail(error, "Fatal write error on socket transport")
        cdef WriteBuffer write_buffer = self.write_buffer
        for piece in pieces:
            if sent >= size_of(piece):
                sent -= size_of(piece)
                continue
            if write_buffer is None:
                write_buffer = WriteBuffer.__new__(WriteBuffer)
                self.when_ready(WRITE, self._write_ready)
                self.write_buffer = write_buffer
            write_buffer.keep(piece, sent)
            sent = 0
        return self.pause_if_full()

    @cython.critical_section
    def _write_ready(self):
        cdef WriteBuffer write_buffer = self.write_buffer
        if write_buffer is None:
            return
        if not write_buffer.flush(self.descriptor()):
            error = last_os_error()
            self.fail(error, "Fatal write error on socket transport")
            self.tell_sendfile(error)
            return
        if not write_buffer.size:
            self.write_buffer = None
        if self._protocol_paused and write_buffer.size <= self.low_water:
            self._protocol_paused = False
            self.tell_protocol("resume_writing")
        if self.write_buffer is not None or self.lost:
            return
        self.when_ready(WRITE, None)
        self.tell_sendfile(None)
        if self.closing:
            self.end(None)
        elif self._eof:
            self.send_eof()

    cdef int send_eof(self) except -1:
        self.socket_object().shutdown(socket.SHUT_WR)
        return 0

    def can_write_eof(self):
        return True

    @cython.critical_section
    def write_eof(self):
        """Close the sending half, once what is queued has gone."""
        if self.closing or self._eof:
            return
        self._eof = True
        if self.write_buffer is None:
            self.send_eof()

    # Flow control.

    @cython.critical_section
    def get_write_buffer_size(self):
        return 0 if self.write_buffer is None else self.write_buffer.size

    def get_write_buffer_limits(self):
        return self.low_water, self.high_water

    def set_write_buffer_limits(self, high=None, low=None):
        if high is None:
            high = HIGH_WATER if low is None else 4 * low
        if low is None:
            low = high // 4
        if not high >= low >= 0:
            raise ValueError(f"high ({high!r}) must be >= low ({low!r}) must be >= 0")
        self.high_water, self.low_water = int(min(sys.maxsize, high)), int(min(sys.maxsize, low))
        with cython.critical_section(self):
            self.pause_if_full()

    cdef int pause_if_full(self) except -1:
        cdef WriteBuffer buffer = self.write_buffer
        if self._protocol_paused or buffer is None or buffer.size <= self.high_water:
            return 0
        self._protocol_paused = True
        return self.tell_protocol("pause_writing")

    cdef int tell_protocol(self, str method) except -1:
        protocol = self.protocol
        cdef PyObject* answer = try_method(protocol, method)
        if not answer:
            return self.report(take_error(), f"protocol.{method}() failed")
        Py_DECREF(<object>answer)
        return 0

    # Lending the socket to sendfile.

    @cython.critical_section
    def _lend(self, drained):
        """Refuse writes until `_take_back`, and set `drained` once the earlier ones are sent."""
        self.check_writable("sendfile")
        self.uncork(False)
        self.drained = drained
        if self.write_buffer is None:
            self.tell_sendfile(None)

    @cython.critical_section
    def _take_back(self):
        self.drained = None

    @property
    def _uses_descriptor(self):
        return not self.closing and self.drained is None


def open_transport(CurrentThread runtime not None, sock, protocol, waiter, peer, server, context):
    """Take over a connected socket. `waiter`, if any, is set once `connection_made` has run."""
    cdef StreamTransport transport = StreamTransport.__new__(StreamTransport)
    transport.take_socket(sock, peer)
    transport.start(runtime, protocol, server, context)
    if waiter is not None:
        call_soon(runtime, set_result_unless_cancelled, (waiter, None), None)
    return transport


def accept_transport(listener, tuple kind not None):
    """A waiting TCP connection, as a transport to `_start` or `_discard`. None if there is none."""
    cdef Address peer
    cdef StreamTransport transport = StreamTransport.__new__(StreamTransport)
    cdef int fd = accept_connection(descriptor_of_plain(listener), &peer)
    if fd >= 0:
        transport.take_descriptor(fd, kind, &peer)
        return transport
    if not would_block():
        raise last_os_error()
