"""The reading half of a stream transport: it hands what arrives to the protocol."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

from wakeloop.ffi.capi cimport steal, take_error, try_method, try_method_with
from wakeloop.ffi.read_buffer cimport read_buffer
from wakeloop.ffi.socket_calls cimport LARGEST_READ, last_os_error, receive, would_block
from wakeloop.loop.transports.connection cimport Connection
from wakeloop.runtime.reactor cimport READ

import logging
from asyncio import BufferedProtocol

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


cdef class ReadTransport(Connection):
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
        data = PyBytes_FromStringAndSize(space, count)
        if count == LARGEST_READ:
            prepare_heap_for_bulk()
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
