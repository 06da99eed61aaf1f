"""The transport of a UDP socket: asyncio's, with the usual way in and the usual way out in C."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE

from wakeloop.core.thread_state cimport fork_count
from wakeloop.ffi.capi cimport take_error
from wakeloop.ffi.csrc cimport wl_monotonic, wl_queue_holds_only_batch
from wakeloop.ffi.socket_calls cimport LARGEST_READ, last_os_error, would_block
from wakeloop.loop.loop_core cimport LoopCore
from wakeloop.loop.transports.raw_socket cimport (
    Address,
    PeerNames,
    audit_send_to,
    descriptor_of_plain,
    read_buffer,
    receive_from,
    send_to,
)
from wakeloop.runtime.reactor cimport READ, Registration

from wakeloop.loop.private import AsyncioDatagramTransport

cdef object Base = AsyncioDatagramTransport

# How long one socket's datagrams may keep the others waiting.
cdef double LONGEST_RUN = 0.0002

cdef enum:
    TURNS_BETWEEN_SECOND_READS = 8


@cython.final
cdef class Endpoint:
    """What a transport needs for each datagram, where no attribute has to be looked up."""

    cdef LoopCore runtime
    cdef Registration registration
    cdef object sock
    cdef bint is_connected
    cdef bint takes_any_address  # `sendto` may name any peer.
    cdef PeerNames peers
    cdef int turns_until_second_read  # A second read is wasted where datagrams come singly.

    def __cinit__(self, LoopCore loop not None, sock, bint is_connected, bint takes_any_address):
        self.runtime, self.sock, self.peers = loop, sock, PeerNames(sock)
        self.registration = self.runtime.reactor.register(descriptor_of_plain(sock))
        self.is_connected, self.takes_any_address = is_connected, takes_any_address

    cdef int read(self, transport) except -1:
        """Deliver a datagram, and then more for as long as the next turns would do nothing else."""
        cdef size_t size = min(<size_t>transport.max_size, <size_t>LARGEST_READ)
        reader = self.registration.get_runnable(READ)
        if not self.deliver(transport, size):
            return 0
        if self.turns_until_second_read > 0:
            self.turns_until_second_read -= 1
            return 0
        self.turns_until_second_read = TURNS_BETWEEN_SECOND_READS
        cdef double end = wl_monotonic() + LONGEST_RUN
        while has_only_io_until(self.runtime, end):
            if self.registration.get_runnable(READ) is not reader:
                break
            if not self.deliver(transport, size):
                break
            self.turns_until_second_read = 0
        return 0

    cdef bint deliver(self, transport, size_t size) except -1:
        cdef Address sender
        cdef char* space = read_buffer()
        cdef Py_ssize_t count = receive_from(descriptor_of_plain(self.sock), space, size, &sender)
        if count >= 0:
            data = PyBytes_FromStringAndSize(space, count)
            transport._protocol.datagram_received(data, self.peers.name_of(&sender))
        elif not would_block():
            error = last_os_error()
            transport._protocol.error_received(error)
        return count >= 0


cdef bint has_only_io_until(LoopCore loop, double end) except -1:
    """Whether it is not yet `end`, and no timer, task or callback awaits the next turn.

    A reader may then read again at once, since nobody could tell that from a new turn.
    """
    if loop.debug or loop.is_ticking or loop._stopping or loop.timers_have_fired:
        return False
    if loop.timers.clock.is_virtual or loop.forks != fork_count():
        return False
    if not wl_queue_holds_only_batch(loop.ready_queue.raw):
        return False
    return wl_monotonic() < min(end, loop.timers.next_deadline())


cdef object report_refusal(transport, error):
    """An audit hook has stopped a datagram. This is what asyncio does with the error."""
    if isinstance(error, (SystemExit, KeyboardInterrupt)):
        raise error
    if isinstance(error, OSError):
        transport._protocol.error_received(error)
    else:
        transport._fatal_error(error, "Fatal write error on datagram transport")


class DatagramTransport(AsyncioDatagramTransport):
    def __init__(self, loop, sock, protocol, address, waiter, extra):
        Base.__init__(self, loop, sock, protocol, address, waiter, extra)
        is_connected = self.get_extra_info("peername")
        self._endpoint = Endpoint(loop, sock, is_connected, not (is_connected or address))

    @cython.binding(True)
    def _read_ready(self):
        if not self._conn_lost:
            (<Endpoint?>self._endpoint).read(self)

    @cython.binding(True)
    def sendto(self, data, addr=None):
        cdef Address address
        cdef Address* to = NULL
        cdef Endpoint endpoint = self._endpoint
        if type(data) is not bytes or not data or self._closing or self._buffer:
            return Base.sendto(self, data, addr)
        if endpoint.takes_any_address and endpoint.peers.parse(addr, &address):
            to = &address
        elif not endpoint.is_connected or addr is not None:
            return Base.sendto(self, data, addr)
        if to and audit_send_to(endpoint.sock, addr) < 0:
            return report_refusal(self, take_error())
        cdef int fd = descriptor_of_plain(endpoint.sock)
        if send_to(fd, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), to) < 0:
            if would_block():
                return Base.sendto(self, data, addr)
            error = last_os_error()
            self._protocol.error_received(error)
