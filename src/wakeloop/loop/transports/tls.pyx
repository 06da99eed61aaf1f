"""The per-packet path of an established TLS connection.

The handshake, the shutdown and every unusual state are left to asyncio's `SSLProtocol`, and the
cryptography to the `ssl` module. The fields below are that class's own: it reads and writes them
as attributes, and this code without a lookup.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

from wakeloop.loop.transports.connection cimport Connection
from wakeloop.loop.transports.flusher cimport Cork

import threading
from asyncio import sslproto

from wakeloop.loop.private import TLS_ESTABLISHED, AsyncioTlsProtocol, AsyncioTlsTransport

cdef object Base = AsyncioTlsProtocol
cdef object ESTABLISHED = TLS_ESTABLISHED
cdef object LARGEST_RECORD = 16 * 1024


class ReceiveBuffer(threading.local):
    """Where a thread's connections receive. Each copies its bytes out at once, so one will do."""

    def __init__(self):
        self.view = memoryview(bytearray(Base.max_size))


cdef object receive_buffer = ReceiveBuffer()


cdef Cork cork_of(transport):
    if not isinstance(transport, Connection):
        return None
    with cython.critical_section(transport):
        return (<Connection>transport).cork


cdef class TlsFastPath:
    """The base of `TlsProtocol` that decrypts and encrypts while nothing unusual happens."""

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

    cdef object context  # The connection's.
    cdef bint may_have_more  # Whether bytes may be left for a `BufferedProtocol`'s next buffer.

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
        return receive_buffer.view

    @_ssl_buffer_view.setter
    def _ssl_buffer_view(self, unused):
        pass

    def connection_made(self, transport):
        context = getattr(transport, "_wakeloop_context", None)
        with cython.critical_section(self):
            self.context = context
        cdef Cork cork = cork_of(transport)
        if cork is not None:
            cork.note_handshake()
        Base.connection_made(self, transport)

    @property
    def _context(self):
        with cython.critical_section(self):
            return self.context

    def get_buffer(self, size_hint, /):
        return receive_buffer.view

    cdef bint is_flowing(self) except -1:
        return self._state is ESTABLISHED and not self._write_backlog and not (
            self._app_writing_paused or self._ssl_writing_paused
        )

    @cython.critical_section
    def buffer_updated(self, count, /):
        self.receive(count)

    cdef object receive(self, count):
        if self._app_reading_paused or self._ssl_reading_paused or not self.is_flowing():
            return Base.buffer_updated(self, count)
        self.feed(receive_buffer.view[:count])
        try:
            if not (self.fill_buffer() if self._app_protocol_is_buffer else self.deliver_bytes()):
                self.end_with_peer()
            # Reading can make TLS itself answer, or let a write that was stuck go on.
            if self._write_backlog or self._outgoing.pending:
                self._do_write()
            if self._incoming.pending:
                self._control_ssl_reading()
        except Exception as error:
            self._fatal_error(error, "Fatal error on SSL protocol")

    cdef int note_input(self, text) except -1:
        cdef Cork cork = cork_of(self._transport)
        cdef Py_buffer view
        if cork is not None:
            PyObject_GetBuffer(text, &view, PyBUF_SIMPLE)
            cork.note_plain_input(<char*>view.buf, view.len)
            PyBuffer_Release(&view)
        return 0

    cdef int end_with_peer(self) except -1:
        self._call_eof_received()
        self._start_shutdown()
        return 0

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
            data = records[0] if len(records) == 1 else b"".join(records)
            self.note_input(data)
            self._app_protocol.data_received(data)
        return is_open

    cdef bint fill_buffer(self) except -1:
        """The same, for a `BufferedProtocol`."""
        cdef Py_ssize_t count = 1, filled = 0
        protocol = self._app_protocol
        self.may_have_more = False
        # A slice of anything but a memoryview would be a copy.
        space = memoryview(protocol.get_buffer(self._incoming.pending)).cast("B")
        cdef Py_ssize_t size = len(space)
        if not size:
            raise RuntimeError("get_buffer() returned an empty buffer")
        try:
            filled = count = self.decrypt(size, space)
            while count and filled < size and self._incoming.pending:
                count = self.decrypt(size - filled, space[filled:])
                filled += count
        except sslproto.SSLAgainErrors:
            pass
        if filled:
            self.note_input(space[:filled])
        space.release()  # The protocol may resize its buffer now.
        if filled == size:
            self.may_have_more = True
            self._loop.call_soon(self._do_read, context=self.context)
        if filled:
            protocol.buffer_updated(filled)
        return count > 0

    @cython.critical_section
    def _do_read__buffered(self):
        if not self.fill_buffer():
            self.end_with_peer()

    # At the connection's end asyncio fills one more buffer, and drops whatever does not fit.

    cdef bint deliver_the_rest(self) except -1:
        """False if the protocol has paused, with bytes that may be left for it."""
        if self._app_protocol_is_buffer and self._incoming.pending:
            self.may_have_more = True
        while self.may_have_more and not self._app_reading_paused:
            self.may_have_more = False
            self._do_read()
        return not self._app_reading_paused or not (self.may_have_more or self._incoming.pending)

    def eof_received(self):
        self.deliver_the_rest()
        return Base.eof_received(self)

    def _resume_reading(self):
        if self._app_reading_paused:
            self._app_reading_paused = False
            self._loop.call_soon(self._read_again, context=self._context)

    def _read_again(self):
        if not self._eof_received or self.deliver_the_rest():
            Base.buffer_updated(self, 0)

    # Writing.

    def _owe_resume_writing(self):
        """The protocol was paused before TLS began. Resume it once it has its new transport."""
        self._app_writing_paused = True
        self._loop.call_soon(self._resume_if_open, context=self._context)

    def _resume_if_open(self):
        if self._app_protocol is not None:
            self._control_app_writing()

    @cython.critical_section
    def _write_appdata(self, list_of_data):
        # What cannot be encrypted at once is kept, so it must be safe from later changes.
        return self.send([
            data if type(data) is bytes else bytes(memoryview(data)) for data in list_of_data
        ])

    cdef object send(self, list pieces):
        cdef Cork cork = cork_of(self._transport)
        if cork is not None and pieces:
            cork.note_write(<bytes>pieces[0], len(pieces[0]))
        if not self.is_flowing():
            return Base._write_appdata(self, pieces)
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
                return Base._write_appdata(self, pieces[written:])
            self._transport.write(self.drain())
            if not self._outgoing_high_water:
                self._process_outgoing()
        except Exception as error:
            self._fatal_error(error, "Fatal error on SSL protocol")


class SSLTransport(AsyncioTlsTransport):
    """What the application holds. Like asyncio's, it can be told by the SSL in its name."""

    @cython.binding(True)
    def write(self, data):
        tls = self._ssl_protocol
        if type(data) is not bytes or not data or not isinstance(tls, TlsFastPath):
            return AsyncioTlsTransport.write(self, data)
        with cython.critical_section(tls):
            (<TlsFastPath>tls).send([data])

    @cython.binding(True)
    def _get_context(self):
        return self._ssl_protocol._context

    @cython.binding(True)
    def _is_paused(self):
        return self._ssl_protocol._app_writing_paused

    # For TLS inside TLS.
    _wakeloop_context = property(_get_context)
    _protocol_paused = property(_is_paused)


class TlsProtocol(TlsFastPath, AsyncioTlsProtocol):
    def __init__(self, *args, **options):
        # For as long as it takes asyncio to make a buffer of this size, which would go unused.
        self.max_size = 0
        Base.__init__(self, *args, **options)
        del self.max_size
        self._bind_methods()
        self._app_transport.__class__ = SSLTransport
