"""The life of a stream transport's socket: who owns it, its addresses, and how it ends.

`StreamTransport` adds reading and writing. Like asyncio's, a transport is for its loop's thread.
Each method holds the critical section only so that a call from elsewhere cannot crash.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT
from cpython.version cimport PY_VERSION_HEX
from cpython.weakref cimport PyWeakref_NewRef

from wakeloop.ffi.capi cimport PyContext_CopyCurrent, PyObject_GenericGetDict, install_dict
from wakeloop.ffi.socket_calls cimport close_descriptor
from wakeloop.loop.handle cimport call_soon, new_handle, report_caught
from wakeloop.loop.loop_core cimport cancel_handler
from wakeloop.loop.transports.flusher cimport cork_for
from wakeloop.loop.transports.raw_socket cimport (
    Address,
    WriteBuffer,
    address_to_python,
    blank_socket,
    closed_socket,
    descriptor_in,
    descriptor_of_plain,
    find_local_address,
    find_peer_address,
    is_internet,
    send_without_delay,
)
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.reactor cimport READ, WRITE, Direction

import logging
import warnings

from wakeloop.loop.private import AsyncioTransport
from wakeloop.loop.transports.socket_view import SocketView


cdef extern from "capi.h":
    PyObject** wl_dict_slot(Connection owner)
    void wl_clear_dict(Connection owner)


cdef object logger = logging.getLogger("asyncio")
cdef object warn = warnings.warn
# Before `close_clients`, a server only counted them.
cdef bint SERVER_KNOWS_CLIENTS = PY_VERSION_HEX >= 0x030D0000


cdef class Connection:
    def __cinit__(self):
        wl_clear_dict(self)
        self.bare_fd = -1
        self.closing = self.lost = True  # Until it is opened.

    def __dealloc__(self):
        if self.bare_fd >= 0:
            close_descriptor(self.bare_fd)

    cdef void take_descriptor(self, int fd, tuple kind, const Address* peer) noexcept:
        self.bare_fd, self.kind, self.peer = fd, kind, peer[0]
        find_local_address(fd, &self.local)

    cdef int take_socket(self, sock, peername) except -1:
        cdef int fd = descriptor_of_plain(sock)
        self.sock = sock
        self.extra = {} if peername is None else {"peername": peername}
        find_local_address(fd, &self.local)
        if is_internet(&self.local):
            find_peer_address(fd, &self.peer)
        else:
            self.extra["sockname"] = address_or_none(sock.getsockname)
            self.extra.setdefault("peername", address_or_none(sock.getpeername))
        return 0

    cdef int open(self, CurrentThread runtime, server, context) except -1:
        if self.runtime is not None:
            raise RuntimeError(f"{self!r} has been opened before")
        self.runtime = runtime
        self.registration = runtime.reactor.register(self.descriptor())
        self.context = PyContext_CopyCurrent() if context is None else context
        if is_internet(&self.local) and send_without_delay(self.registration.fd):
            self.cork = cork_for(runtime, &self.local, &self.peer)
        if server is not None:
            server._attach(self) if SERVER_KNOWS_CLIENTS else server._attach()
        self._server = server
        # Callbacks may be left from whoever had this descriptor before.
        if self.registration.wanted():
            cancel_handler(self.registration.set_runnable(READ, None))
            cancel_handler(self.registration.set_runnable(WRITE, None))
        runtime.get_loop()._streams[self.registration.fd] = PyWeakref_NewRef(self, None)
        self.registration.own(self)
        self.is_open = True
        self.closing = self.lost = False
        return 0

    cdef int descriptor(self) noexcept:
        return self.bare_fd if self.sock is None else descriptor_in(self.sock)

    cdef bint socket_is_shared(self) noexcept:
        """Whether the program has the socket object itself, and so could close it at any time."""
        return self.sock is not None and _Py_REFCNT(<PyObject*>self.sock) > 1 + self.has_view

    cdef object socket_object(self):
        cdef int fd = self.bare_fd
        if self.sock is not None:
            return self.sock
        if fd < 0:
            return closed_socket(self.kind)
        sock = blank_socket()
        try:
            sock.__init__(*self.kind, fileno=fd)
            descriptor_of_plain(sock)  # `descriptor` trusts its type.
        except BaseException:
            sock.detach()  # Or it would close a descriptor that is still in use here.
            raise
        if self.sock is not None or fd != self.bare_fd:  # Making it let other code run.
            sock.detach()
            return self.socket_object()
        self.sock, self.bare_fd = sock, -1
        sock.setblocking(False)
        return sock

    cdef int close_socket(self) except -1:
        cdef int fd = self.bare_fd
        self.uncork(True)
        if fd >= 0:
            self.bare_fd = -1
            with nogil:  # With SO_LINGER set, this waits.
                close_descriptor(fd)
        elif self.sock is not None:
            self.sock.close()
        return 0

    cdef int when_ready(self, Direction direction, callback) except -1:
        """Have `callback` run whenever the socket is ready. None stops that."""
        if self.is_open and self.registration.owner == <void*>self:
            handle = None
            if callback is not None:
                handle = new_handle(self.runtime, callback, (), self.context)
            cancel_handler(self.registration.set_runnable(direction, handle))
        return 0

    @cython.critical_section
    def get_extra_info(self, name, default=None):
        return self.info(name, default)

    cdef object info(self, name, default):
        if self.extra is not None and name in self.extra:
            return self.extra[name]
        if name == "socket":
            value = SocketView(self.socket_object())
            value._transport = PyWeakref_NewRef(self, None)
            self.has_view = True
        elif name == "sockname":
            value = address_to_python(&self.local)
        elif name == "peername":
            value = address_to_python(&self.peer)
        else:
            return default
        if self.extra is None:
            self.extra = {}
        return self.extra.setdefault(name, value)

    @cython.critical_section
    def get_protocol(self):
        return self.protocol

    def is_closing(self):
        return self.closing

    @cython.critical_section
    def _uncork(self, bint for_good):
        self.uncork(for_good)

    cdef void uncork(self, bint for_good) noexcept:
        """Take the socket from the flusher, because it is about to be closed or used elsewhere."""
        if self.cork is not None:
            self.cork.push_now()
        if for_good:
            self.cork = None

    # Ending.

    @cython.critical_section
    def close(self):
        """Stop reading, send what is queued, and then call `connection_lost`."""
        if self.closing:
            return
        if self.write_buffer is None:
            self.lose(None)
        else:
            self.closing = True
            self.when_ready(READ, None)

    @cython.critical_section
    def abort(self):
        """Close, and drop what is queued."""
        self.lose(None)

    @cython.critical_section
    def _force_close(self, error):
        self.lose(error)

    cdef int fail(self, error, str message) except -1:
        """End the connection because of `error`. What the network does is not worth a report."""
        if not isinstance(error, OSError):
            self.report(error, message)
        elif self.runtime.debug:
            logger.debug("%r: %s", self, message, exc_info=error)
        return self.lose(error)

    cdef int report(self, error, str message) except -1:
        if isinstance(error, (SystemExit, KeyboardInterrupt)):
            raise error
        return report_caught(
            self.runtime,
            {"message": message, "exception": error, "transport": self, "protocol": self.protocol},
        )

    cdef int lose(self, error) except -1:
        if self.lost:
            return 0
        self.closing = self.lost = True
        self.write_buffer = None
        self.when_ready(READ, None)
        self.when_ready(WRITE, None)
        # The program may close the socket before we do.
        self.registration.disown(self)
        self.uncork(False)
        call_soon(self.runtime, self._call_connection_lost, (error,), self.context)
        return 0

    @cython.critical_section
    def _call_connection_lost(self, error):
        self.end(error)

    cdef int end(self, error) except -1:
        if not self.is_open:
            return 0
        self.closing = self.lost = True
        try:
            self.protocol.connection_lost(error)
        finally:
            self.release()
            if self.drained is not None:
                self.tell_sendfile(ConnectionError("Connection is closed by peer"))
        return 0

    cdef int tell_sendfile(self, error) except -1:
        """The write buffer has gone: it was sent, or there is an `error`."""
        drained = self.drained
        if drained is None or drained.done():
            return 0
        if error is None:
            drained.set_result(None)
        else:
            drained.set_exception(error)
        return 0

    cdef int release(self) except -1:
        if not self.is_open:
            return 0
        self.is_open = False
        self.closing = self.lost = True
        self.registration.disown(self)
        server = self._server
        self.protocol = self._server = self.write_buffer = None
        self.close_socket()
        if server is not None:
            server._detach(self) if SERVER_KNOWS_CLIENTS else server._detach()
        return 0

    def __del__(self):
        if self.is_open:
            try:
                warn(f"unclosed transport {self!r}", ResourceWarning, source=self)
            finally:
                self.release()

    def __repr__(self):
        cdef WriteBuffer write_buffer
        if self.registration is None:
            return f"<{type(self).__name__} uninitialized>"
        with cython.critical_section(self):
            write_buffer = self.write_buffer
        parts = [type(self).__name__]
        if self.closing:
            parts.append("closing" if self.is_open else "closed")
        parts.append(f"fd={self.registration.fd}")
        if self.is_open and not self.runtime.closed:
            reading = "idle" if self.registration.get_runnable(READ) is None else "polling"
            writing = "idle" if write_buffer is None else "polling"
            size = 0 if write_buffer is None else write_buffer.size
            parts.append(f"read={reading} write=<{writing}, bufsize={size}>")
        return f"<{' '.join(parts)}>"

    # What asyncio and its libraries expect beyond the public methods.

    @property
    def __class__(self):
        return AsyncioTransport

    @property
    def __dict__(self):
        return PyObject_GenericGetDict(self, NULL)

    @property
    def _extra(self):
        with cython.critical_section(self):
            for name in "socket", "sockname", "peername":
                self.info(name, None)
            return self.extra

    @property
    def _wakeloop_context(self):
        return self.context

    @property
    def _loop(self):
        return self.runtime.get_loop() if self.is_open else None

    @property
    def _sock(self):
        with cython.critical_section(self):
            self.uncork(False)
            return self.socket_object() if self.is_open else None

    @property
    def _sock_fd(self):
        return self.registration.fd

    @property
    def _protocol(self):
        return self.get_protocol()

    @property
    def _closing(self):
        return self.closing


# Tests replace a transport's methods, and libraries set attributes of their own.
cdef Connection sample = Connection.__new__(Connection)
install_dict(sample, wl_dict_slot(sample))
sample = None  # Or a search of the heap would find it.


cdef object address_or_none(method):
    try:
        return method()
    except OSError:
        return None
