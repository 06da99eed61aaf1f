"""`Stream`, and the futures that read and write one. They are the same with and without TLS."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject

from wakeloop.core.future cimport warn_never_awaited
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport fork_count
from wakeloop.core.waker cimport Context, Waker, adopt_waker
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone
from wakeloop.ffi.recycle cimport keep_spare, take_spare
from wakeloop.ffi.socket_calls cimport LARGEST_READ, error_for
from wakeloop.net.layer cimport (
    DONE,
    FAILED,
    PAUSED,
    SHARE,
    Buffer,
    Layer,
    bottom_of,
    charge_for,
    direction_for,
)
from wakeloop.net.socket cimport Operation, Socket
from wakeloop.runtime.reactor cimport READ
from wakeloop.runtime.runtime cimport Runtime, current_runtime
from wakeloop.sync.wait_queue cimport Place, WaitQueue, place_in

import errno
import socket
import weakref
from asyncio import IncompleteReadError, LimitOverrunError
from contextlib import suppress
from copy import copy

from wakeloop.core.basics import ready
from wakeloop.net.linger import linger
from wakeloop.net.read_checks import check_line, check_size, line_too_long
from wakeloop.system.sockets import is_delivering

cdef enum:
    MOST_UNSENT = 65536


cdef enum ReadKind:
    READ_SOME
    READ_EXACT
    READ_UNTIL
    DROP_INPUT


cdef enum WriteKind:
    WRITE_SOME
    WRITE_ALL
    WRITE_BUFFERED
    FLUSH
    SHUTDOWN


cdef class Stream(Layer):
    """A two-way stream of bytes. Tasks may read it while others write, and writes take turns."""

    def __cinit__(self):
        self.writers, self.weak_self = WaitQueue(1), weakref.ref(self)

    def __init__(self, sock, peer_address=None):
        Socket.__init__(self, sock)
        self.known_peer = peer_address
        if peer_address is None:
            with suppress(OSError):
                self.known_peer = sock.getpeername()
        self.list_in_loop()

    def read(self, size):
        """A future for 1 to `size` bytes, or `b""` at the end. Cancelling it loses nothing."""
        return start_read(self, READ_SOME, as_size(size))

    def read_exact(self, size):
        """A future for exactly `size` bytes. It raises `asyncio.IncompleteReadError` at the end.

        Cancelling it leaves what it has received in the stream, for the next read.
        """
        return start_read(self, READ_EXACT, as_size(size))

    def read_until(self, separator, limit=65536):
        """A future for the bytes up to and including `separator`. Cancelling it loses nothing.

        It raises `asyncio.IncompleteReadError` at the end. If more than `limit` bytes come before
        the separator, it raises `asyncio.LimitOverrunError` and leaves them in the stream.
        """
        cdef Py_ssize_t most = small_int(limit)
        if type(separator) is not bytes or not len(<bytes>separator) or most < 1:
            separator, most = check_line(separator, limit)
        cdef Read read = start_read(self, READ_UNTIL, most)
        read.separator = <bytes>separator
        return read

    def write(self, data):
        """A future that takes at least one byte of `data`, and gives how many it took.

        If it is cancelled, it has taken none.
        """
        return start_write(self, WRITE_SOME, data)

    def write_all(self, data):
        """A future that sends all of `data`.

        If it is cancelled after it has sent a part, every later write raises `BrokenPipeError`.
        """
        return start_write(self, WRITE_ALL, data)

    def write_buffered(self, data):
        """A future that copies `data` to a buffer, which is sent as the executor's turn ends.

        It first waits while over 64 KiB is unsent. If it is cancelled, it has taken nothing.
        The next write or flush raises a failure to send.
        """
        return start_write(self, WRITE_BUFFERED, data)

    def flush(self):
        """A future that is ready once the kernel has all that was written."""
        return start_write(self, FLUSH, b"")

    def shutdown(self):
        """A future that flushes, and tells the peer that no more will be written. Reading goes on.

        If there is nothing to wait for, this call has done so already.
        """
        cdef Write trial = start_write(self, SHUTDOWN, b"")
        try:
            with cython.critical_section(trial.socket):
                self.check_open()
                outcome = trial.attempt()
        finally:
            trial.raw_close()
        return start_write(self, SHUTDOWN, b"") if outcome is RawPending else ready(None)

    def start_tls(self, context, server_hostname=None, *, handshake_timeout=60):
        """A future for a `TlsStream`, which owns this stream. If it fails, the stream is closed."""
        return make_handshake(self, context, server_hostname, handshake_timeout)

    def close(self):
        """Send what the kernel will take, and close. Whoever waits on the stream gets an OSError.

        It raises OSError if bytes that a write had taken are lost. `aclose` waits for them.
        """
        cdef Layer bottom = bottom_of(self)
        cdef bint is_ours = self.forks == fork_count()  # If not, the connection is the parent's.
        with cython.critical_section(bottom):
            if self.is_closing or self.sock is None:
                return
            self.is_closing = True
            self.is_cut |= not is_ours or not self.writers.free
            bottom.left_input |= self.unread.size > 0 or self.unread.put_backs is not None
            try:
                if is_ours and not self.push_before_close():
                    self.is_cut = True
                has_lost_bytes, failure = is_ours and self.owes_bytes(), bottom.failure
            finally:
                self.has_taken_bytes = False
                self.close_beneath()
        if has_lost_bytes:
            raise copy(failure) or OSError(
                errno.ECONNABORTED,
                f"this {type(self).__name__} was closed with bytes unsent: "
                "await flush() first, or use `async with`",
            )

    async def aclose(self):
        """Flush, and close. It closes even if it fails or is cancelled."""
        try:
            if self.owes_bytes():
                await self.flush()
            await self._end_with_peer()
        except BaseException:
            with suppress(OSError):
                self.close()
            raise
        self.close()

    def _owes_bytes(self):
        return self.owes_bytes()

    async def _end_with_peer(self):
        pass

    def __exit__(self, *exception):
        self.close() if exception[0] is None else self.abort()

    async def __aexit__(self, *exception):
        await self.aclose() if exception[0] is None else self.abort()

    @property
    def peer_address(self):
        """The address of the other end, even once that has gone."""
        sock = self._socket
        try:
            return sock.getpeername()
        except OSError:
            if self.known_peer is None:
                raise
            return self.known_peer

    cdef int list_in_loop(self) except -1:
        """For the dump and the metrics. A TLS stream takes the place of the one beneath it."""
        cdef Runtime runtime = current_runtime()
        if runtime is not None and (loop := runtime.get_loop()) is not None:
            loop._net_streams[bottom_of(self).fd] = self.weak_self
        return 0

    @property
    def _peer(self):
        return self.known_peer

    @property
    def _unsent(self):
        """None once the stream is closed."""
        return None if bottom_of(self).fd < 0 else self.backlog()

    cdef int check_unwrapped(self) except -1:
        if self.is_wrapped:
            raise RuntimeError(
                f"this {type(self).__name__} was given to start_tls(): "
                "use the TlsStream which that returned"
            )
        return 0

    cdef int check_writable(self) except -1:
        self.check_failure()
        if self.is_closing:
            raise self.closed_error()
        if self.is_cut:
            raise OSError(
                errno.EPIPE,
                f"a write_all() on this {type(self).__name__} was cut short, and another write "
                "would be glued to half a message: close the stream",
            )
        if self.is_shut:
            raise OSError(errno.EPIPE, f"this {type(self).__name__} is shut down")
        return 0

    cdef int end_writing(self) except -1:
        """Tell the peer of the end. Nothing is unsent."""
        try:
            self.sock.shutdown(socket.SHUT_WR)
        except OSError as error:
            if error.errno != errno.ENOTCONN:
                raise
            # The connection is over. macOS says so after a clean end too, which is no failure.
            if code := self.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise self.keep_failure(error_for(code)) from None
        return 0

    cdef int close_beneath(self) except -1:
        """Unread input would reset the connection, which drops what has not been delivered."""
        cdef bint must_linger = False
        try:
            if self.has_written and self.forks == fork_count():
                # If a read came last and all is delivered, the input is a reply that is not wanted.
                is_receiving = self.discard_input() or self.left_input
                must_linger = is_receiving and (self.wrote_last or is_delivering(self.sock))
        finally:
            if must_linger or self.seconds_for_tickets is not None:
                self.deregister()
                linger(self.sock, self.seconds_for_tickets or 0)
            else:
                Socket.close(self)
        return 0

    cdef bint push_before_close(self) except -1:
        """Whether the kernel took everything. A full socket is first asked to make more room."""
        cdef Py_ssize_t state = push_all(self)
        if state != DONE and state != FAILED:
            # Only a full one is asked, since a size above the system's limit shrinks the buffer.
            with suppress(OSError):
                size = self.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
                self.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, min(2 * size, 1 << 30))
            state = push_all(self)
        return state == DONE

    cdef int abort(self) except -1:
        """Close after an error. It must not be hidden, nor the peer take a part for the whole."""
        self.is_cut = True
        with suppress(OSError):
            self.close()
        return 0

    cdef object drop_input(self):
        """As `read`, for bytes that go to nobody. Other reads then fail, and so miss no part."""
        return start_read(self, DROP_INPUT, LARGEST_READ)


cdef Py_ssize_t push_all(Layer layer) except -1:
    cdef Py_ssize_t state = PAUSED
    while state == PAUSED:
        state = layer.push()
    return state


cdef inline Py_ssize_t small_int(number) except -2:
    """The number if it is an ordinary size, or else -1."""
    cdef int overflow = 0
    return max(PyLong_AsLongAndOverflow(number, &overflow), -1) if type(number) is int else -1


cdef inline Py_ssize_t as_size(size) except -1:
    cdef Py_ssize_t count = small_int(size)
    return count if count >= 0 else check_size(size)


# A future that never had to wait is used again. A spare must not keep its stream open.
cdef PyObject* spare_read = NULL
cdef PyObject* spare_write = NULL


@cython.final
cdef class Read(Operation):
    """It takes bytes from the stream's buffer only in the poll that gives them."""

    cdef Stream stream
    cdef ReadKind kind
    cdef Py_ssize_t size  # For READ_UNTIL, the limit.
    cdef bytes separator
    cdef object weak_stream
    cdef long long offset  # That of the bytes which it gave.

    cdef object do_poll_now(self):
        outcome = Operation.do_poll_now(self)
        if outcome is not RawPending:
            self.stream = self.socket = None
            keep_spare(&spare_read, self)
        return outcome

    cdef object attempt(self):
        cdef Stream stream = self.stream
        cdef Buffer unread = stream.unread
        cdef Py_ssize_t wanted, count = 1, filled = 0
        cdef Py_ssize_t most = self.size if self.kind == READ_SOME else LARGEST_READ
        self.check_readable(stream)
        try:
            try:
                unread.restore()
                while (wanted := self.find(unread)) < 0 and count > 0:
                    count = stream.fill(most, self.may_wait) if filled < SHARE else PAUSED
                    filled += max(count, 0)
            except LimitOverrunError:
                raise
            except OSError as error:
                raise stream.blame_peer(error)
            except BaseException as error:  # Bytes may have left the socket, and not been kept.
                cause = f"a {type(error).__name__} cut a read short, and bytes may be missing"
                stream.read_refusal = OSError(errno.EIO, f"{cause}: close the stream")
                raise
            self.check_readable(stream)
            if wanted >= 0:
                if self.kind == DROP_INPUT:
                    stream.read_refusal = stream.closed_error()
                self.offset, (<Layer>self.socket).wrote_last = unread.offset(), False
                return unread.take(wanted)
            if count == 0:
                return self.at_end(unread)
            if stream.backlog():  # The executor that was draining them may have stopped.
                stream.drain_soon()
            self.is_paused = count == PAUSED
            return RawPending
        finally:
            charge_for(filled)
            if filled and unread.size:  # Another reader may be waiting for these bytes.
                self.announcements += 1
                self.socket.announce(READ)

    cdef inline int check_readable(self, Stream stream) except -1:
        if stream.read_refusal is not None and self.kind != DROP_INPUT:
            raise copy(stream.read_refusal)
        return stream.check_unwrapped()

    cdef inline Py_ssize_t find(self, Buffer unread) except -2:
        """How many bytes to take, or -1 if they have not all come."""
        if self.kind == READ_EXACT:
            return self.size if unread.size >= self.size else -1
        if self.kind != READ_UNTIL:
            return self.size if unread.size or not self.size else -1
        cdef bint is_found = unread.search(self.separator)
        if unread.searched > self.size:
            raise line_too_long(self.separator, self.size, unread.searched)
        return unread.searched + len(self.separator) if is_found else -1

    cdef object at_end(self, Buffer unread):
        if self.kind == READ_EXACT or self.kind == READ_UNTIL:
            expected = self.size if self.kind == READ_EXACT else None
            raise self.stream.blame_peer(IncompleteReadError(unread.take(unread.size), expected))
        return b""

    cdef bint do_put_back(self, value) except -1:
        cdef Stream stream = self.weak_stream()
        if stream is None:
            return False
        if type(value) is not bytes:
            raise TypeError(f"put_back() needs the bytes that the read gave, not {value!r}")
        with cython.critical_section(bottom_of(stream)):
            if stream.is_wrapped:
                return False
            if value:
                stream.unread.put_back(self.offset, value)
            bottom_of(stream).announce(READ)
        return True

    def __repr__(self):
        stream = name_of(self.weak_stream and self.weak_stream())
        if self.kind == READ_UNTIL:
            return f"{stream}.read_until({self.separator!r})"
        return f"{stream}.{'read_exact' if self.kind == READ_EXACT else 'read'}({self.size})"


cdef str name_of(stream):
    """Not its repr, which a subclass may have made fail, or show the program's data."""
    return "stream" if stream is None else str(type(stream).__name__)


cdef inline Read start_read(Stream stream, ReadKind kind, Py_ssize_t size):
    cdef Read read = <Read>take_spare(&spare_read)
    if read is None:
        read = Read.__new__(Read)
    read.finished = read.was_polled = read.has_value_out = False
    read.weak_stream = stream.weak_self
    read.stream, read.socket, read.kind, read.size = stream, bottom_of(stream), kind, size
    return read


@cython.final
cdef class Write(Operation):
    """Anything that needs the turn to write."""

    cdef Stream stream
    cdef WriteKind kind
    cdef Py_buffer data
    cdef Py_ssize_t sent
    cdef Place place  # None unless it has had to wait for its turn.
    cdef bint has_turn

    def __del__(self):
        try:
            if not self.was_polled and not self.finished:
                warn_never_awaited(self)
        finally:
            self.raw_close()  # The collector would clear `data`, or its owner, with no release.

    def __dealloc__(self):
        PyBuffer_Release(&self.data)

    cdef inline bint take_turn(self) except -1:
        with cython.critical_section(self.socket):
            self.has_turn = self.has_turn or self.stream.writers.take(self.place)
        return self.has_turn

    cdef object do_poll_now(self):
        outcome = Operation.do_poll_now(self)
        if outcome is not RawPending and self.place is None:
            self.stream = self.socket = None
            keep_spare(&spare_write, self)
        return outcome

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        self.socket.check_open()
        while not self.take_turn():
            if self.place is None:
                self.place = place_in(self.stream.writers, self.socket)
            if self.place.wait(adopt_waker(wl_waker_clone(waker))):
                return RawPending
        return Operation.do_poll(self, waker, cx)

    cdef object attempt(self):
        cdef Stream stream = self.stream
        stream.check_unwrapped()
        if not self.take_turn():
            return RawPending
        stream.follow_fork()
        if self.kind != FLUSH and self.kind != SHUTDOWN:
            stream.check_writable()
            (<Layer>self.socket).wrote_last = True
        cdef Py_ssize_t state = (
            self.buffer(stream) if self.kind == WRITE_BUFFERED else self.send(stream)
        )
        if state == FAILED:
            stream.check_failure()
        if state != DONE:
            self.direction, self.is_paused = direction_for(state), state == PAUSED
            return RawPending
        outcome = self.sent if self.kind == WRITE_SOME else None
        self.sent = 0
        self.do_close()
        return outcome

    cdef Py_ssize_t buffer(self, Stream stream) except -1:
        cdef Py_ssize_t state = stream.push() if stream.backlog() > MOST_UNSENT else DONE
        if state == FAILED or (state != DONE and stream.backlog() > MOST_UNSENT):
            return state
        stream.check_writable()  # The lock lapses in a push, so a close may have come.
        if self.data.len:
            stream.unsent.append(<char*>self.data.buf, self.data.len)
            stream.has_taken_bytes = True
            stream.drain_soon()
            charge_for(self.data.len)
        return DONE

    cdef Py_ssize_t send(self, Stream stream) except -1:
        """Flush before each step, and after the last."""
        cdef Py_ssize_t state, count, share = SHARE
        while (state := stream.push()) == DONE:
            if self.kind == SHUTDOWN and not stream.is_shut:
                stream.is_shut = True
                stream.end_writing()
                continue
            if self.sent == self.data.len:
                break
            if not share:
                return PAUSED
            count = min(self.data.len - self.sent, share)
            count = stream.transmit(<char*>self.data.buf + self.sent, count)
            if count < 0:
                return count
            self.sent += count
            share -= count
            charge_for(count)
            if self.kind == WRITE_SOME:  # It has taken bytes, so it must not wait again.
                stream.check_writable()
                stream.has_taken_bytes = stream.beneath is not None
                stream.push()
                break
        return state

    cdef int do_close(self) except -1:
        cdef Waker successor = None
        if self.has_turn:
            with cython.critical_section(self.socket):
                self.stream.is_cut |= self.sent > 0
                self.has_turn, successor = False, self.stream.writers.give()
        elif self.place is not None:
            self.place.leave()
        if successor is not None:
            successor.wake_by_ref()
        PyBuffer_Release(&self.data)  # So that a bytearray can be resized again.
        return Operation.do_close(self)

    def __repr__(self):
        name = ("write", "write_all", "write_buffered", "flush", "shutdown")[self.kind]
        size = f"{self.data.len} bytes" if self.kind < FLUSH else ""
        return f"{name_of(self.stream)}.{name}({size})"


cdef inline Write start_write(Stream stream, WriteKind kind, data):
    cdef Write write = <Write>take_spare(&spare_write)
    if write is None:
        write = Write.__new__(Write)
    write.was_polled = write.has_value_out = False
    write.finished = True  # No warning is due if `data` is refused.
    PyObject_GetBuffer(data, &write.data, PyBUF_SIMPLE)
    write.stream, write.socket, write.kind, write.finished = stream, bottom_of(stream), kind, False
    return write
