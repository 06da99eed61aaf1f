"""A socket that the reactor watches, and the shape of every operation on one.

An operation tries its system call first, and waits only if that would block. So one that is
cancelled has done nothing.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize

from wakeloop.core.future cimport MustAwait, warn_never_awaited
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport this_thread
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport raise_error, take_error
from wakeloop.ffi.csrc cimport WL_READABLE, wl_cell, wl_waker, wl_waker_wake_by_ref
from wakeloop.ffi.socket_calls cimport last_os_error, would_block
from wakeloop.loop.transports.raw_socket cimport (
    Address,
    PeerNames,
    audit_send_to,
    find_peer_address,
    is_plain_internet,
    read_buffer,
    receive_from,
    send_to,
)
from wakeloop.runtime.reactor cimport READ, WRITE, Direction, Reactor, Registration, Waiter
from wakeloop.runtime.ready_queue cimport task_vtable
from wakeloop.runtime.runtime cimport current_runtime, require_runtime

import errno
from operator import methodcaller

from wakeloop.net.read_checks import check_size

cdef enum:
    ATTEMPTS_IN_A_POLL = 2
    LARGEST_DATAGRAM = 65535

cdef object call_recvfrom = methodcaller("recvfrom", LARGEST_DATAGRAM)


cdef class Socket:
    """Owns a `socket.socket`, which it makes non-blocking and closes when it is closed."""

    def __cinit__(self):
        self.fd = -1
        self.registrations = []

    def __init__(self, sock):
        if self.sock is not None:
            raise RuntimeError(f"{self!r} already has a socket")
        sock.setblocking(False)
        self.fd = sock.fileno()
        self.sock = sock

    def __del__(self):
        # The socket object closes itself, with a ResourceWarning.
        self.deregister()

    cdef int check_open(self) except -1:
        if self.sock is None:
            raise RuntimeError(
                f"this {type(self).__name__} has no socket: get one from bind(), connect() or "
                "accept()"
            )
        if self.fd < 0:
            raise self.closed_error()
        return 0

    cdef object closed_error(self):
        return OSError(errno.EBADF, f"this {type(self).__name__} is closed")

    cdef Registration register_here(self):
        """Its registration in this thread's reactor. A socket may move between executors."""
        cdef Reactor reactor = require_runtime("wakeloop.net").reactor
        cdef Registration registration
        self.check_open()
        if self.registration is None or self.registration.reactor is not reactor:
            self.registrations = [
                each for each in self.registrations if not (<Registration>each).reactor.closed
            ]
            registration = reactor.register(self.fd)
            if registration not in self.registrations:
                registration.own(self)
                self.registrations.append(registration)
            self.registration = registration
        return self.registration

    cdef void note_read(self, bint has_emptied) noexcept:
        self.emptied_in = self.registration if has_emptied else None
        if self.emptied_in is not None:
            self.emptied_at = self.emptied_in.times_ready[<int>READ]

    cdef bint looks_empty(self) except -1:
        """Whether the last read emptied the socket, and the reactor has watched it since.

        A read would then almost surely fail. If it would not, the reactor will say so.
        """
        cdef Registration registration = self.emptied_in
        return (
            registration is not None
            and registration.times_ready[<int>READ] == self.emptied_at
            and registration.interest & WL_READABLE
            and registration is self.registration
        )

    cdef int announce(self, Direction direction) except -1:
        """Wake the waiters for a change that the reactor cannot see, such as one in a buffer."""
        cdef Registration registration
        self.announcements += 1
        for registration in self.registrations:
            if registration.has_waiters(direction):
                registration.wake(direction)
        return 0

    cdef int deregister(self) except -1:
        cdef Registration registration
        with cython.critical_section(self):
            self.fd = -1
            registrations, self.registrations, self.registration = self.registrations, [], None
        for registration in registrations:
            registration.disown(self)
        return 0

    def close(self):
        """Close the socket. Whoever waits on it gets an OSError. Closing twice does nothing."""
        self.deregister()
        if self.sock is not None:
            self.sock.close()

    def __enter__(self):
        self.check_open()
        return self

    def __exit__(self, *exception):
        self.close()

    async def __aenter__(self):
        return self.__enter__()

    async def __aexit__(self, *exception):
        self.close()

    def fileno(self):
        """The descriptor, or -1 once it is closed."""
        return self.fd

    def setsockopt(self, level, option, value):
        """As on `socket.socket`."""
        self._socket.setsockopt(level, option, value)

    def getsockopt(self, level, option):
        """As on `socket.socket`."""
        return self._socket.getsockopt(level, option)

    @property
    def local_address(self):
        """The address that this end is bound to."""
        return self._socket.getsockname()

    @property
    def _socket(self):
        self.check_open()
        return self.sock

    def _when_writable(self, str name, function):
        """A future for `function(sock)`, called again for as long as it would block."""
        return Call(self, WRITE, name, function)

    def _when_readable(self, str name, function):
        """As `_when_writable`, for an item that can be put back."""
        return Receive(self, READ, name, function)

    def __repr__(self):
        return f"<{type(self).__name__} {'closed' if self.fd < 0 else f'fd={self.fd}'}>"


cdef class Operation(MustAwait):
    def __del__(self):
        if self.was_polled:
            self.raw_close()
        elif not self.finished:
            warn_never_awaited(self)

    cdef object attempt(self):
        """The value, or RawPending to wait for `direction`. The socket is open, and locked."""
        raise NotImplementedError

    cdef object do_poll_now(self):
        if not this_thread().runtime:
            return RawPending
        with cython.critical_section(self.socket):
            self.may_wait = True
            self.socket.check_open()
            return self.attempt()

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Socket socket = self.socket
        cdef Registration registration
        # The lock lapses in OpenSSL and at the reactor's lock, so a close or an announcement can
        # come between the attempt and the wait. A fast peer could have that happen for ever.
        with cython.critical_section(socket):
            for _ in range(ATTEMPTS_IN_A_POLL):
                registration = socket.register_here()
                self.announcements = socket.announcements
                # A task will still be waiting in the next turn. A combinator may give up at once.
                self.may_wait = self.waiter is None and cx is None and wakes_a_task(waker)
                self.is_paused = False
                outcome = self.attempt()
                if outcome is not RawPending:
                    Operation.do_close(self)
                    return outcome
                if self.is_paused:
                    break
                if self.waiter is None:
                    self.waiter = Waiter.__new__(Waiter)
                self.waiter.wait(registration, self.direction, waker)
                if socket.fd >= 0 and socket.announcements == self.announcements:
                    return RawPending
        wl_waker_wake_by_ref(waker)
        return RawPending

    cdef int do_close(self) except -1:
        waiter, self.waiter = self.waiter, None
        return 0 if waiter is None else waiter.cancel()


cdef bint wakes_a_task(const wl_waker* waker) except -1:
    if waker.vtable != task_vtable():
        return False
    return (<wl_cell*>waker.data).scheduler.schedule == current_runtime().scheduler.schedule


cdef class Call(Operation):
    cdef object function
    cdef str name

    def __cinit__(self, Socket socket not None, Direction direction, str name, function):
        self.socket, self.name, self.function = socket, name, function
        self.direction = READ if direction == READ else WRITE

    cdef object attempt(self):
        try:
            return self.function(self.socket.sock)
        except BlockingIOError:
            return RawPending

    def __repr__(self):
        return f"{type(self.socket).__name__}.{self.name}()"


cdef class Receive(Call):
    """Takes one connection or one datagram."""

    cdef object item

    cdef object attempt(self):
        self.item = self.socket._returned.pop() if self.socket._returned else self.take_new()
        return self.item

    cdef object take_new(self):
        return Call.attempt(self)

    cdef bint do_put_back(self, value) except -1:
        cdef Socket socket = self.socket
        cdef list first = []  # Making a list can run a finalizer, which may close the socket.
        with cython.critical_section(socket):
            if socket.fd < 0:
                return False
            if socket._returned is None:
                socket._returned = first
            socket._returned.append(self.item)
            socket.announce(READ)
        return True


cdef class DatagramSocket(Socket):
    """The methods of `UdpSocket` that are called for each datagram."""

    cdef PeerNames peers  # None for a subclass of `socket.socket`, or another family.
    cdef size_t waits_in_a_row  # How many of the latest datagrams each had to be waited for.

    def __init__(self, sock):
        Socket.__init__(self, sock)
        self.peers = PeerNames(sock) if is_plain_internet(sock) else None

    def send(self, data):
        """A future that sends one datagram to the connected peer, and gives its size."""
        cdef SendDatagram send = SendDatagram.__new__(SendDatagram, self, WRITE, "send", None)
        send.data = data
        return send

    def send_to(self, data, address):
        """A future that sends one datagram to `(host, port)`, and gives its size."""
        cdef Address parsed
        self.check_open()
        if self.peers is None or not self.peers.parse(address, &parsed):
            return self._send_to_any(data, address)
        cdef SendDatagram send = SendDatagram.__new__(SendDatagram, self, WRITE, "send_to", None)
        send.data, send.address, send.parsed = data, address, parsed
        return send

    def recv(self, size=None):
        """A future for the next datagram. What it has beyond `size` bytes is dropped."""
        return start_receive(self, "recv", size, False)

    def recv_from(self, size=None):
        """As `recv`, with the sender's address."""
        return start_receive(self, "recv_from", size, True)


@cython.final
cdef class SendDatagram(Call):
    cdef object data
    cdef object address  # None for the connected peer.
    cdef Address parsed

    cdef object attempt(self):
        cdef Py_buffer view
        cdef Address* to = NULL if self.address is None else &self.parsed
        if to and audit_send_to(self.socket.sock, self.address) < 0:
            return raise_error(take_error())
        PyObject_GetBuffer(self.data, &view, PyBUF_SIMPLE)
        try:
            count = send_to(self.socket.fd, <char*>view.buf, view.len, to)
            if count < 0 and not would_block():
                raise last_os_error()
        finally:
            PyBuffer_Release(&view)
        return RawPending if count < 0 else count


@cython.final
cdef class ReceiveDatagram(Receive):
    """Its item is a whole datagram, since one that is put back may go to a larger receive."""

    cdef PeerNames peers
    cdef Py_ssize_t size
    cdef bint gives_sender

    cdef object attempt(self):
        if Receive.attempt(self) is RawPending:
            return RawPending
        data, sender = <tuple>self.item
        if len(<bytes>data) > self.size:
            data = data[:self.size]
        return (data, sender) if self.gives_sender else data

    cdef object take_new(self):
        cdef Address peer
        while True:
            try:
                return Call.attempt(self) if self.peers is None else self.receive()
            except OSError as error:
                # Windows reports here that some earlier datagram found nobody, or expired. That
                # must not end a server, which has other peers.
                find_peer_address(self.socket.fd, &peer)
                if peer.size or error.errno not in (errno.ECONNRESET, errno.ENETRESET):
                    raise

    cdef object receive(self):
        cdef Address sender
        cdef char* space = read_buffer()
        if self.may_wait and self.socket.looks_empty():
            return RawPending
        cdef Py_ssize_t count = receive_from(self.socket.fd, space, LARGEST_DATAGRAM, &sender)
        if count < 0 and not would_block():
            raise last_os_error()
        self.socket.note_read(count < 0 or self.seems_last())
        if count < 0:
            return RawPending
        return PyBytes_FromStringAndSize(space, count), self.peers.name_of(&sender)

    cdef bint seems_last(self) noexcept:
        """Whether datagrams have been coming one at a time, so that a further read would fail.

        That read is still tried now and then, or a backlog would get only one read in each turn.
        """
        cdef DatagramSocket socket = <DatagramSocket>self.socket
        socket.waits_in_a_row = 0 if self.waiter is None else socket.waits_in_a_row + 1
        return socket.waits_in_a_row > 2 and socket.waits_in_a_row % 16 != 0


cdef ReceiveDatagram start_receive(DatagramSocket socket, str name, size, bint gives_sender):
    cdef Py_ssize_t most = LARGEST_DATAGRAM if size is None else check_size(size)
    cdef ReceiveDatagram receive = ReceiveDatagram.__new__(
        ReceiveDatagram, socket, READ, name, call_recvfrom
    )
    receive.peers, receive.size, receive.gives_sender = socket.peers, most, gives_sender
    return receive
