"""The transport of a TCP or Unix stream socket: a `Receiver`, plus writing and flow control.

It calls its protocol when asyncio's would, in the same order and the same contexts.
"""

cimport cython
from cpython.bytes cimport PyBytes_Concat
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF

from wakeloop.aio.backlog cimport Backlog, as_piece, send_piece, send_pieces, size_of
from wakeloop.aio.raw_socket cimport MORE_FOLLOWS, is_internet, last_os_error, push
from wakeloop.aio.receiver cimport Receiver
from wakeloop.core.capi cimport steal, take_error, try_method
from wakeloop.core.contexts cimport capture_context, made
from wakeloop.core.handle cimport call_soon
from wakeloop.core.host cimport Host
from wakeloop.core.reactor cimport WRITE
from wakeloop.core.scheduler cimport fork_count, this_thread
from wakeloop.core.socket_calls cimport LARGEST_READ
from wakeloop.core.turn cimport UNTIL_STEP_ENDS, UNTIL_TURN_ENDS, LoopHost

import logging
import socket
import sys
from asyncio import constants

from wakeloop.core.asyncio_private import StockTransport, set_result_unless_cancelled

cdef enum:
    HIGH_WATER = 64 * 1024
    MOST_HELD = 32 * 1024

cdef object logger = logging.getLogger("asyncio")


cdef int require_bytes(data) except -1:
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(
            "data argument must be a bytes, bytearray, or memoryview object, "
            f"not {type(data).__name__!r}"
        )
    return 0


@cython.final
cdef class StreamTransport(Receiver):
    """It behaves as asyncio's socket transport, and passes for one in `isinstance`."""

    _start_tls_compatible = True
    _sendfile_compatible = StockTransport._sendfile_compatible

    cdef int start(self, Host host, protocol, server) except -1:
        host.check_usable()
        connection_made = protocol.connection_made
        self.max_size = LARGEST_READ
        self.high_water, self.low_water = HIGH_WATER, HIGH_WATER // 4
        self.set_protocol(protocol)
        self.open(host, server)
        call_soon(host, connection_made, (self,), None)
        call_soon(host, self._start_reading, (), None)
        return 0

    @cython.critical_section
    def write(self, data):
        """Send `data`, or queue it. The caller is free to change it as soon as this returns."""
        cdef Py_ssize_t sent = 0
        cdef int flags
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
        if self.may_hold(size):
            self.hold(data)
        elif self.held is not None:
            self.send([data])
        else:
            if self.backlog is None:
                flags = MORE_FOLLOWS if self.expects_more() else 0
                sent = send_piece(self.descriptor(), data, flags)
            if sent != size:
                self.queue((data,), sent, None if sent >= 0 else last_os_error())

    @cython.critical_section
    def writelines(self, list_of_data):
        """Write each item, in one system call and without joining them."""
        cdef Py_ssize_t size = 0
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
        if self.may_hold(size):
            for piece in pieces:
                self.hold(piece)
        else:
            self.send(pieces)

    cdef int send(self, list pieces) except -1:
        if self.held is not None:
            pieces.insert(0, self.take_held())
        cdef Py_ssize_t sent = 0
        if self.backlog is None:
            sent = send_pieces(self.descriptor(), pieces, 0)
        return self.queue(pieces, sent, None if sent >= 0 else last_os_error())

    # Joining small writes. Whatever could tell that one has been held back catches up first.

    cdef bint may_hold(self, Py_ssize_t size) except -1:
        """Whether the turn is busy, and this much more could not make the protocol pause."""
        if self.held is not None:
            size += len(self.held)
        return (
            (<LoopHost?>self.host).patience == UNTIL_TURN_ENDS
            and self.backlog is None
            and not self.closing
            and size <= min(self.high_water, <Py_ssize_t>MOST_HELD)
            and this_thread().host == <void*>self.host
            and not self.socket_is_shared()
        )

    cdef bint expects_more(self) except -1:
        """Whether this step is likely to write again, going by the last step that wrote.

        The kernel then keeps the bytes for the same packet. If the guess is wrong, they are pushed
        out when the step ends.
        """
        cdef LoopHost host = <LoopHost?>self.host
        if host.patience != UNTIL_STEP_ENDS or this_thread().host != <void*>host:
            return False
        if self.writing_step != host.steps:
            self.writing_step, self.writes_expected, self.writes = host.steps, self.writes, 0
        self.writes += 1
        cdef bint more = (
            self.writes < self.writes_expected and not self.closing and is_internet(&self.local)
        )
        if more and not self.needs_push:
            host.put_off(self)
        self.needs_push = more
        return more

    cdef int hold(self, piece) except -1:
        if self.held is None:
            self.held_context = capture_context()
            (<LoopHost>self.host).put_off(self)
            self.held = piece if type(piece) is bytes else piece.tobytes()
            return 0
        # Given the only reference, this appends in place.
        cdef PyObject* joined = <PyObject*>self.held
        Py_INCREF(self.held)
        self.held = None
        PyBytes_Concat(&joined, piece)
        self.held = <bytes>steal(joined)  # NULL raises the MemoryError.
        return 0

    cdef bytes take_held(self):
        held, self.held, self.held_context = self.held, None, None
        return held if self.host.forks == fork_count() else b""  # They are the parent's to send.

    cdef int catch_up(self) except -1:
        cdef Py_ssize_t sent
        with cython.critical_section(self):
            if self.needs_push:
                self.needs_push = False
                push(self.descriptor())
            if self.held is None:
                return 0
            context = self.held_context
            held = self.take_held()
            sent = send_piece(self.descriptor(), held, 0) if held else 0
            if sent == len(held):
                return 0
            error = None if sent >= 0 else last_os_error()
        made(context).run(self._queue, held, sent, error)
        return 0

    @cython.critical_section
    def _queue(self, bytes piece not None, Py_ssize_t sent, error):
        self.queue((piece,), max(sent, 0), error)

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
        cdef Backlog backlog = self.backlog
        for piece in pieces:
            if sent >= size_of(piece):
                sent -= size_of(piece)
                continue
            if backlog is None:
                backlog = Backlog.__new__(Backlog)
                self.when_ready(WRITE, self._write_ready)
                self.backlog = backlog
            backlog.keep(piece, sent)
            sent = 0
        return self.pause_if_full()

    @cython.critical_section
    def _write_ready(self):
        cdef Backlog backlog = self.backlog
        if backlog is None:
            return
        if not backlog.flush(self.descriptor()):
            error = last_os_error()
            self.fail(error, "Fatal write error on socket transport")
            self.tell_sendfile(error)
            return
        if not backlog.size:
            self.backlog = None
        if self._protocol_paused and backlog.size <= self.low_water:
            self._protocol_paused = False
            self.tell_protocol("resume_writing")
        if self.backlog is not None or self.lost:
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
        self.catch_up()
        if self.closing or self._eof:
            return
        self._eof = True
        if self.backlog is None:
            self.send_eof()

    # Flow control.

    @cython.critical_section
    def get_write_buffer_size(self):
        self.catch_up()
        return 0 if self.backlog is None else self.backlog.size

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
            self.catch_up()
            self.pause_if_full()

    cdef int pause_if_full(self) except -1:
        if self._protocol_paused or self.backlog is None or self.backlog.size <= self.high_water:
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
        self.catch_up()
        self.drained = drained
        if self.backlog is None:
            self.tell_sendfile(None)

    @cython.critical_section
    def _take_back(self):
        self.drained = None

    @property
    def _uses_descriptor(self):
        return not self.closing and self.drained is None


def open_transport(Host host not None, sock, protocol, waiter, peername, server):
    """Take over a connected socket. `waiter`, if any, is set once `connection_made` has run."""
    cdef StreamTransport transport = StreamTransport.__new__(StreamTransport)
    transport.take_socket(sock, peername)
    transport.start(host, protocol, server)
    if waiter is not None:
        call_soon(host, set_result_unless_cancelled, (waiter, None), None)
    return transport
