"""TLS as a layer over any stream, by the `ssl` module and two buffers in memory.

Whatever OpenSSL has to send goes straight to the unsent bytes of the stream beneath, which drain
by themselves. So no read waits for a write, and no handshake waits for its tickets to be read.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize

cimport wakeloop.net.stream
from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.ffi.socket_calls cimport LARGEST_READ
from wakeloop.net.layer cimport WAIT_TO_READ, WAIT_TO_WRITE, bottom_of
from wakeloop.net.socket cimport Operation
from wakeloop.net.stream cimport Stream
from wakeloop.runtime.reactor cimport READ

import copy
import functools
from contextlib import suppress
from threading import RLock

from wakeloop.core.coroutine import into_future
from wakeloop.net import linger
from wakeloop.runtime.sleep import sleep
from wakeloop.tasks.timeout import timeout

cdef enum:
    LARGEST_RECORD = 16384
    LARGEST_BATCH = 16 * LARGEST_RECORD

try:
    import ssl
except ImportError:  # Such a Python can make no context, so nothing below is reached.
    ssl = None


@functools.cache
def _ignore_eof_option():
    """Early releases of Python 3.11 set this option on every context, so there it shows no wish."""
    default = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).options
    return getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0) & ~default


@cython.final
cdef class TlsStream(Stream):
    """An encrypted stream. Get one from `stream.start_tls`.

    If the peer's end comes with no close notice, a read raises `ssl.SSLEOFError`.
    """

    cdef readonly object ssl_object
    cdef object incoming
    cdef object outgoing
    cdef object lock  # Held around OpenSSL, in which the GIL and critical sections are let go.
    cdef object read_error
    cdef bint peer_has_ended
    cdef bint has_read
    cdef bint has_waited_for_peer
    cdef bint is_sending_unsent

    def __init__(self, *args, **kwargs):
        raise TypeError("get a TlsStream from `await stream.start_tls(context)`")

    def fileno(self):
        """The descriptor, or -1 once it is closed."""
        return bottom_of(self).fd

    def __repr__(self):
        return f"<TlsStream over {self.beneath!r}>"

    cdef int check_open(self) except -1:
        return Stream.check_open(self) if self.beneath is None else self.beneath.check_open()

    # Reading.

    cdef Py_ssize_t fill(self, Py_ssize_t most, bint may_wait) except -1:
        cdef Py_ssize_t count = 0
        with self.lock:
            while not (count := self.decrypt()) and not self.peer_has_ended:
                if self.read_error is not None:
                    raise copy.copy(self.read_error)
                count = self.feed(may_wait)
                if count < 0:
                    break
                if count == 0:
                    if not self.ssl_object.context.options & _ignore_eof_option():
                        raise ended_early("without a TLS close notice")
                    self.peer_has_ended = True
        return count

    cdef Py_ssize_t feed(self, bint may_wait) except -1:
        """Give OpenSSL what has come from beneath. Returns as `fill` does."""
        cdef Py_ssize_t count = self.beneath.unread.size
        self.follow_fork()
        if count or (count := self.beneath.fill(LARGEST_READ, may_wait)) > 0:
            self.incoming.write(self.beneath.unread.take(self.beneath.unread.size))
            bottom_of(self).announce(READ)  # It may be what another reader or a writer needs.
        return count

    cdef Py_ssize_t decrypt(self) except -1:
        """Move the whole records that OpenSSL has to `unread`, and count their bytes."""
        cdef Py_ssize_t count = 0
        cdef bytes data
        while self.read_error is None and not self.peer_has_ended and self.incoming.pending:
            try:
                data = self.ssl_object.read(LARGEST_RECORD)
                self.unread.append_bytes(data)
                count += len(data)
                self.has_read, self.peer_has_ended = True, not data
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLZeroReturnError:
                self.has_read = self.peer_has_ended = True
            except ssl.SSLError as error:
                self.read_error = copy.copy(error)  # With no traceback to hold this stream.
            self.pass_down()  # An alert, or a certificate that the peer asked for.
        return count

    # Writing.

    cdef Py_ssize_t send_unsent(self) except -1:
        with self.lock:
            # A signal handler or a waker can come back in here, and would send some bytes twice.
            if self.is_sending_unsent:
                return WAIT_TO_WRITE
            self.is_sending_unsent = True
            try:
                return Stream.send_unsent(self)
            finally:
                self.is_sending_unsent = False

    cdef Py_ssize_t transmit(self, const char* data, Py_ssize_t size) except -1:
        # A copy, since another thread may move `unsent` while this one is in OpenSSL.
        batch = PyBytes_FromStringAndSize(data, min(size, <Py_ssize_t>LARGEST_BATCH))
        with self.lock:
            self.has_written = True
            return self.call_with_input(self.ssl_object.write, (batch,))

    cdef Py_ssize_t call_with_input(self, function, tuple arguments) except -1:
        """Call into OpenSSL, and feed it while a handshake is under way. Or WAIT_TO_READ."""
        cdef Py_ssize_t count
        while True:
            try:
                return function(*arguments) or 0
            except ssl.SSLWantReadError:
                pass
            finally:
                self.pass_down()
            self.check_failure()
            count = self.feed(False)
            if count == 0:
                raise ended_early("during the TLS handshake")
            if count < 0:
                return WAIT_TO_READ

    cdef int pass_down(self) except -1:
        if self.outgoing.pending:
            self.beneath.unsent.append_bytes(self.outgoing.read())
            self.beneath.drain()
        return 0

    # Ending.

    cdef int end_writing(self) except -1:
        cdef Stream beneath = <Stream>self.beneath
        if self.is_cut:  # A close notice would vouch for half a message.
            beneath.is_cut = beneath.is_shut = True
            return beneath.end_writing()
        with self.lock:
            held_back = self.incoming.read()  # `unwrap` would read it, and fail on data.
            try:
                with suppress(ssl.SSLWantReadError):
                    self.ssl_object.unwrap()
            finally:
                self.incoming.write(held_back)
            return self.pass_down()

    async def _end_with_peer(self):
        # A notice would wait behind another task's unfinished write, which the close is to cut.
        if not self.is_cut and not self.is_wrapped and self.writers.free:
            self.has_waited_for_peer = True
            with suppress(OSError):
                await timeout(linger.SECONDS_TO_LINGER, into_future(self._exchange_notices()))

    async def _exchange_notices(self):
        await self.shutdown()
        while await self.drop_input():
            pass

    cdef int close_beneath(self) except -1:
        cdef Stream beneath = <Stream>self.beneath
        if self.is_cut:
            return beneath.abort()
        try:
            with suppress(OSError), self.lock:
                if self.expects_tickets():
                    (<Stream>bottom_of(self)).seconds_for_tickets = self.time_for_tickets()
                if not self.is_shut:
                    self.is_shut = True
                    self.end_writing()
        finally:
            with suppress(OSError):
                beneath.close()
        return 0

    cdef object time_for_tickets(self):
        """A server that did not answer `aclose` in time gets no second long wait."""
        self.beneath.fill(LARGEST_READ, False)
        has_a_ticket = self.beneath.unread.size > 0 or self.ssl_object.session.has_ticket
        if has_a_ticket or self.has_waited_for_peer:
            return linger.SECONDS_AFTER_A_TICKET
        return linger.SECONDS_TO_LINGER

    cdef bint expects_tickets(self) except -1:
        """A TLS 1.3 server sends session tickets unasked, which must not meet a closed socket."""
        return (
            self.has_written
            and not self.has_read
            and not self.ssl_object.server_side
            and self.ssl_object.version() == "TLSv1.3"
        )


cdef object ended_early(str when):
    return ssl.SSLEOFError(ssl.SSL_ERROR_EOF, f"the peer closed the connection {when}")


def is_server_context(context, str caller):
    if not isinstance(context, ssl.SSLContext):
        raise TypeError(f"{caller} needs an ssl.SSLContext, not {context!r}")
    if context.protocol not in (ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER):
        raise ValueError(
            f"{caller} cannot tell which side this is: make its context with "
            "ssl.PROTOCOL_TLS_CLIENT or ssl.PROTOCOL_TLS_SERVER"
        )
    return context.protocol == ssl.PROTOCOL_TLS_SERVER


@cython.final
cdef class Handshake(Operation):
    """Closes the stream if it fails or is given up, even before it has begun."""

    cdef Stream stream
    cdef object context
    cdef bint is_server
    cdef object server_hostname
    cdef object seconds
    cdef Future timer
    cdef TlsStream secure

    def __cinit__(self):
        self.finished = True  # No warning is due if the arguments are refused.

    def __init__(self, Stream stream not None, context, server_hostname, seconds):
        self.is_server = is_server_context(context, "start_tls()")
        if context.check_hostname and not server_hostname:
            raise ValueError("start_tls() needs a server_hostname, since the context checks it")
        stream.check_unwrapped()
        self.stream, self.socket, self.context = stream, bottom_of(stream), context
        self.server_hostname, self.seconds, self.finished = server_hostname, seconds, False

    cdef TlsStream wrap(self):
        cdef TlsStream secure = TlsStream.__new__(TlsStream)
        self.stream.follow_fork()
        self.stream.check_unwrapped()
        self.stream.check_writable()
        if not self.stream.writers.free:
            raise RuntimeError("start_tls() began during a write on the stream: await that first")
        self.stream.is_wrapped = True
        self.stream.unread.restore()
        self.socket.announce(READ)  # So that a read which is waiting is refused.
        secure.incoming, secure.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        # Layers call down and wake up, so two threads would deadlock over a lock for each.
        secure.lock = (<TlsStream>self.stream).lock if type(self.stream) is TlsStream else RLock()
        name = self.server_hostname
        try:
            secure.ssl_object = self.context.wrap_bio(
                secure.incoming, secure.outgoing, self.is_server, name
            )
        except ValueError as error:
            raise ValueError(f"cannot use server_hostname={name!r}: {error}") from error
        secure.beneath, secure.sock = self.stream, self.stream.sock
        secure.known_peer = self.stream.known_peer
        secure.list_in_loop()
        return secure

    cdef object do_poll_now(self):
        return RawPending  # The timer needs a waker, and must start with the handshake.

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        outcome = Operation.do_poll(self, waker, cx)
        if outcome is not RawPending:
            self.stop_timer()
        elif self.seconds is not None:
            if self.timer is None:
                self.timer = sleep(self.seconds)
            if self.timer.raw_poll(waker, cx) is not RawPending:
                raise TimeoutError(
                    f"the peer did not finish the TLS handshake within {self.seconds} s"
                )
        return outcome

    cdef int stop_timer(self) except -1:
        return 0 if self.timer is None else self.timer.raw_close()

    cdef object attempt(self):
        if self.secure is None:
            self.secure = self.wrap()
        if self.secure.call_with_input(self.secure.ssl_object.do_handshake, ()) < 0:
            return RawPending
        if bottom_of(self.stream)._outermost is not None:
            bottom_of(self.stream)._outermost = self.secure
        return self.secure

    cdef int do_close(self) except -1:
        self.stop_timer()
        Operation.do_close(self)
        return self.stream.abort()

    cdef bint do_put_back(self, value) except -1:
        self.secure.abort()  # As if the handshake had been cancelled.
        return True

    def __repr__(self):
        return f"{type(self.stream).__name__}.start_tls()"


wakeloop.net.stream.make_handshake = Handshake
