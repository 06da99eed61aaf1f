"""The transport of a UDP socket: asyncio's, with the usual way in and the usual way out in C."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE

from wakeloop.aio.raw_socket cimport (
    LARGEST_READ,
    Address,
    address_from_python,
    address_to_python,
    descriptor_of_plain,
    last_os_error,
    read_space,
    receive_from,
    same_address,
    send_to,
    would_block,
)

from wakeloop.core.asyncio_private import StockDatagramTransport

cdef object Stock = StockDatagramTransport


@cython.final
cdef class Peers:
    """Whom a socket talks to. Datagrams tend to come in runs, so the last sender is kept."""

    cdef int family
    cdef bint is_connected
    cdef bint is_free  # It may send to anyone.
    cdef Address last
    cdef object last_name

    cdef object name_of(self, const Address* sender):
        with cython.critical_section(self):
            if same_address(sender, &self.last):
                return self.last_name
        name = address_to_python(sender)
        with cython.critical_section(self):
            self.last, self.last_name = sender[0], name
        return name


class DatagramTransport(StockDatagramTransport):
    def __init__(self, loop, sock, protocol, address, waiter, extra):
        Stock.__init__(self, loop, sock, protocol, address, waiter, extra)
        cdef Peers peers = Peers()
        peers.family = sock.family
        peers.is_connected = self.get_extra_info("peername")
        peers.is_free = not (peers.is_connected or address)
        self._peers = peers

    @cython.binding(True)
    def _read_ready(self):
        cdef Address sender
        cdef char* space = read_space
        if self._conn_lost:
            return
        cdef Peers peers = self._peers
        cdef size_t size = min(<size_t>self.max_size, <size_t>LARGEST_READ)
        cdef Py_ssize_t count = receive_from(descriptor_of_plain(self._sock), space, size, &sender)
        if count >= 0:
            data = PyBytes_FromStringAndSize(space, count)
            self._protocol.datagram_received(data, peers.name_of(&sender))
        elif not would_block():
            error = last_os_error()
            self._protocol.error_received(error)

    @cython.binding(True)
    def sendto(self, data, addr=None):
        cdef Address address
        cdef Address* to = NULL
        cdef Peers peers = self._peers
        if type(data) is not bytes or not data or self._closing or self._buffer:
            return Stock.sendto(self, data, addr)
        if peers.is_free and address_from_python(addr, peers.family, &address):
            to = &address
        elif not peers.is_connected or addr is not None:
            return Stock.sendto(self, data, addr)
        cdef int fd = descriptor_of_plain(self._sock)
        if send_to(fd, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), to) < 0:
            if would_block():
                return Stock.sendto(self, data, addr)
            error = last_os_error()
            self._protocol.error_received(error)
