"""The per-packet path of an established TLS connection.

The handshake, the shutdown and every unusual state are left to asyncio's `SSLProtocol`, and the
cryptography to the `ssl` module. The fields below are that class's own: it reads and writes them
as attributes, and this code without a lookup.
"""

cimport cython

import threading
from asyncio import sslproto

from wakeloop.aio.stream_transport import StreamTransport
from wakeloop.core.asyncio_private import TLS_ESTABLISHED, StockTlsProtocol, StockTlsTransport

cdef object Stock = StockTlsProtocol
cdef object ESTABLISHED = TLS_ESTABLISHED
cdef object LARGEST_RECORD = 16 * 1024


class Scratch(threading.local):
    """Where a thread's connections receive. Each copies its bytes out at once, so one will do."""

    def __init__(self):
        self.view = memoryview(bytearray(Stock.max_size))


cdef object scratch = Scratch()


cdef class Records:
    cdef public object _state
    cdef public object _sslobj
    cdef public object _incoming
    cdef public object _outgoing
    cdef public object _transport
    cdef public object _app_protocol
    cdef public object _write_backlog
    cdef public object _outgoing_high_water
    cdef public bint _app_protocol_is_buffer
    cdef public bint _app_reading_paused
    cdef public bint _app_writing_paused
    cdef public bint _ssl_reading_paused
    cdef public bint _ssl_writing_paused

    # Bound methods, looked up once.
    cdef object decrypt, encrypt, feed, drain

    def _bind_methods(self):
        tls = self._sslobj
        # The ssl module's own class only passes these two calls on. A subclass may do more.
        if type(tls).__module__ == "ssl":
            tls = getattr(tls, "_sslobj", tls)
        methods = tls.read, tls.write, self._incoming.write, self._outgoing.read
        with cython.critical_section(self):
            self.decrypt, self.encrypt, self.feed, self.drain = methods

    @property
    def _ssl_buffer_view(self):
        return scratch.view

    @_ssl_buffer_view.setter
    def _ssl_buffer_view(self, unused):
        pass

    def get_buffer(self, size_hint, /):
        return scratch.view

    cdef bint is_flowing(self) except -1:
        return self._state is ESTABLISHED and not self._write_backlog and not (
            self._app_writing_paused or self._ssl_writing_paused
        )

    @cython.critical_section
    def buffer_updated(self, count, /):
        self.receive(count)

    cdef object receive(self, count):
        if self._app_reading_paused or self._ssl_reading_paused or not self.is_flowing():
            return Stock.buffer_updated(self, count)
        self.feed(scratch.view[:count])
        try:
            if not (self.fill_buffer() if self._app_protocol_is_buffer else self.deliver_bytes()):
                self._call_eof_received()
                self._start_shutdown()
            # Reading can make TLS itself answer, or let a write that was stuck go on.
            if self._write_backlog or self._outgoing.pending:
                self._do_write()
            if self._incoming.pending:
                self._control_ssl_reading()
        except Exception as error:
            self._fatal_error(error, "Fatal error on SSL protocol")

    cdef bint deliver_bytes(self) except -1:
        """Give the protocol each whole record that has come. False if the peer has shut down."""
        cdef list records = []
        cdef bint is_open = True
        try:
            # Asking first spares the exception that a read with nothing to give would raise.
            while is_open and (not records or self._incoming.pending):
                record = self.decrypt(LARGEST_RECORD)
                is_open = len(record) > 0
                if is_open:
                    records.append(record)
        except sslproto.SSLAgainErrors:
            pass
        if records:
            self._app_protocol.data_received(records[0] if len(records) == 1 else b"".join(records))
        return is_open

    cdef bint fill_buffer(self) except -1:
        """The same, for a `BufferedProtocol`."""
        cdef Py_ssize_t count = 1, filled = 0
        protocol = self._app_protocol
        buffer = protocol.get_buffer(self._incoming.pending)
        cdef Py_ssize_t size = len(buffer)
        try:
            filled = count = self.decrypt(size, buffer)
            while count and filled < size and self._incoming.pending:
                count = self.decrypt(size - filled, memoryview(buffer)[filled:])
                filled += count
        except sslproto.SSLAgainErrors:
            pass
        if filled:
            if filled == size:
                self._loop.call_soon(self._do_read)
            protocol.buffer_updated(filled)
        return count > 0

    @cython.critical_section
    def _write_appdata(self, list_of_data):
        # What cannot be encrypted at once is kept, so it must be safe from later changes.
        return self.send([
            data if type(data) is bytes else bytes(memoryview(data)) for data in list_of_data
        ])

    cdef object send(self, list pieces):
        if not self.is_flowing():
            return Stock._write_appdata(self, pieces)
        cdef Py_ssize_t written = 0
        try:
            try:
                for data in pieces:
                    count = self.encrypt(data)
                    if count < len(data):
                        pieces[written] = data[count:]
                        break
                    written += 1
            except sslproto.SSLAgainErrors:
                pass
            if written < len(pieces):
                return Stock._write_appdata(self, pieces[written:])
            self._transport.write(self.drain())
            if not self._outgoing_high_water:
                self._process_outgoing()
        except Exception as error:
            self._fatal_error(error, "Fatal error on SSL protocol")


class SSLTransport(StockTlsTransport):
    """What the application holds. Like asyncio's, it can be told by the SSL in its name."""

    @cython.binding(True)
    def write(self, data):
        records = self._ssl_protocol
        if type(data) is not bytes or not data or not isinstance(records, Records):
            return StockTlsTransport.write(self, data)
        with cython.critical_section(records):
            (<Records>records).send([data])

    @cython.binding(True)
    def close(self):
        protocol = self._ssl_protocol
        StockTlsTransport.close(self)
        send_held_writes(protocol)

    @cython.binding(True)
    def get_write_buffer_size(self):
        send_held_writes(self._ssl_protocol)
        return StockTlsTransport.get_write_buffer_size(self)


cdef int send_held_writes(protocol) except -1:
    beneath = None if protocol is None else protocol._transport
    if isinstance(beneath, (StreamTransport, SSLTransport)):
        beneath.get_write_buffer_size()
    return 0


class TlsProtocol(Records, StockTlsProtocol):
    def __init__(self, *args, **options):
        # For as long as it takes asyncio to make a buffer of this size, which would go unused.
        self.max_size = 0
        Stock.__init__(self, *args, **options)
        del self.max_size
        self._bind_methods()
        self._app_transport.__class__ = SSLTransport
