"""TCP listeners and streams."""

import contextlib
import errno
import socket
from typing import Any, Self

from wakeloop.core.coroutine import closed_if_put_back
from wakeloop.core.future import Future
from wakeloop.loop.transports.raw_socket import os_error
from wakeloop.net.addresses import Address, first_that_works
from wakeloop.net.listener import Listener
from wakeloop.net.stream import Stream
from wakeloop.system.sockets import STILL_CONNECTING, allow_quick_restart


class TcpStream(Stream):
    """A TCP connection, with Nagle's algorithm off. Get one from `connect` or from a listener."""

    def __init__(self, sock: socket.socket, peer_address: Any = None) -> None:
        super().__init__(sock, peer_address)
        with contextlib.suppress(OSError):  # The peer may have reset it already.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @classmethod
    def connect(cls, host: str, port: int) -> Future[Self]:
        """Connect to the first address of `host` that accepts. Cancelling closes the socket."""
        return closed_if_put_back(first_that_works(host, port, socket.SOCK_STREAM, cls._connect))

    @classmethod
    async def _connect(cls, sock: socket.socket, address: Address) -> Self:
        has_begun = False

        def connect(sock: socket.socket) -> None:
            nonlocal has_begun
            # Asking again gives the first call's outcome, or says that there is none yet.
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) or sock.connect_ex(address)
            if has_begun and code in STILL_CONNECTING:
                raise BlockingIOError
            has_begun = True
            if code not in (0, errno.EISCONN):
                raise os_error(code)

        stream = cls(sock, address)
        try:
            await stream._when_writable("connect", connect)
        except BaseException:
            stream.close()
            raise
        return stream


class TcpListener(Listener[TcpStream]):
    """A socket that accepts TCP connections. Get one from `bind`."""

    _stream_type = TcpStream

    @classmethod
    def bind(cls, host: str, port: int, *, backlog: int = socket.SOMAXCONN) -> Future[Self]:
        """Listen on the first address of `host` that can be bound. Port 0 picks a free one."""

        async def listen(sock: socket.socket, address: Address) -> Self:
            allow_quick_restart(sock)
            sock.bind(address)
            sock.listen(backlog)
            return cls(sock)

        return closed_if_put_back(first_that_works(host, port, socket.SOCK_STREAM, listen))
