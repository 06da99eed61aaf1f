"""UDP sockets."""

import errno
import socket
from typing import TYPE_CHECKING, Any, Self

from wakeloop.core.coroutine import into_future, opening
from wakeloop.core.future import Future
from wakeloop.net.addresses import Address, first_that_works, resolve
from wakeloop.net.read_checks import check_size
from wakeloop.net.socket import Socket

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

LARGEST_DATAGRAM = 65535


def receive_whole(sock: socket.socket) -> tuple[bytes, Address]:
    """All of a datagram, since one that is put back may go to a receive of a larger size."""
    while True:
        try:
            return sock.recvfrom(LARGEST_DATAGRAM)
        except OSError as error:
            # Windows reports here that some earlier datagram found nobody, or expired. That must
            # not end a server, which has other peers.
            if error.errno not in (errno.ECONNRESET, errno.ENETRESET) or is_connected(sock):
                raise


def is_connected(sock: socket.socket) -> bool:
    try:
        sock.getpeername()
    except OSError:
        return False
    return True


class UdpSocket(Socket):
    """Sends and receives datagrams. Get one from `bind`.

    An operation that is cancelled has sent or received nothing.
    """

    @classmethod
    def bind(cls, host: str, port: int) -> Future[Self]:
        """Bind to the first address of `host` that can be bound. Port 0 picks a free one."""

        async def bind(sock: socket.socket, address: Address) -> Self:
            sock.bind(address)
            return cls(sock)

        return opening(first_that_works(host, port, socket.SOCK_DGRAM, bind))

    def connect(self, host: str, port: int) -> Future[None]:
        """Choose the one peer that `send` goes to, and that datagrams are taken from."""

        async def connect() -> None:
            address = await self._resolve(host, port)
            self._socket.connect(address)

        return into_future(connect())

    @property
    def peer_address(self) -> Any:
        """The address that was given to `connect`."""
        return self._socket.getpeername()

    def send(self, data: "ReadableBuffer") -> Future[int]:
        """A future that sends one datagram to the connected peer, and gives its size."""
        return self._when_writable("send", lambda sock: sock.send(data))

    def send_to(self, data: "ReadableBuffer", address: Address) -> Future[int]:
        """A future that sends one datagram to `(host, port)`, and gives its size."""
        if not isinstance(address, tuple) or len(address) < 2:
            raise TypeError(f"send_to() needs the data and then (host, port), not {address!r}")

        def send_to(address: Address) -> Future[int]:
            return self._when_writable("send_to", lambda sock: sock.sendto(data, address))

        async def look_up_and_send() -> int:
            return await send_to(await self._resolve(*address[:2]))

        try:
            socket.inet_pton(self._socket.family, address[0])
        except OSError:  # sendto() would look the name up on this thread, and block it.
            return into_future(look_up_and_send())
        return send_to(address)

    def recv(self, size: int = LARGEST_DATAGRAM) -> Future[bytes]:
        """A future for the next datagram. What it has beyond `size` bytes is dropped."""
        size = check_size(size)
        return self._when_readable("recv", receive_whole, lambda got: got[0][:size])

    def recv_from(self, size: int = LARGEST_DATAGRAM) -> Future[tuple[bytes, Address]]:
        """As `recv`, with the sender's address."""
        size = check_size(size)
        return self._when_readable("recv_from", receive_whole, lambda got: (got[0][:size], got[1]))

    async def _resolve(self, host: str, port: int) -> Address:
        return (await resolve(host, port, socket.SOCK_DGRAM, self._socket.family))[0][-1]
