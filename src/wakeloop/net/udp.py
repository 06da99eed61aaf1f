"""UDP sockets."""

import socket
from typing import TYPE_CHECKING, Any, Self

from wakeloop.core.coroutine import closed_if_put_back, into_future
from wakeloop.core.future import Future
from wakeloop.net.addresses import Address, first_that_works, resolve
from wakeloop.net.socket import DatagramSocket

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class UdpSocket(DatagramSocket):
    """Sends and receives datagrams. Get one from `bind`.

    An operation that is cancelled has sent or received nothing.
    """

    @classmethod
    def bind(cls, host: str, port: int) -> Future[Self]:
        """Bind to the first address of `host` that can be bound. Port 0 picks a free one."""

        async def bind(sock: socket.socket, address: Address) -> Self:
            sock.bind(address)
            return cls(sock)

        return closed_if_put_back(first_that_works(host, port, socket.SOCK_DGRAM, bind))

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

    def _send_to_any(self, data: "ReadableBuffer", address: Address) -> Future[int]:
        """`send_to`, for an address that is not just a numeric host and a port."""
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

    async def _resolve(self, host: str, port: int) -> Address:
        return (await resolve(host, port, socket.SOCK_DGRAM, self._socket.family))[0][-1]
