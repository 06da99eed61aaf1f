"""Where asyncio's connections and servers get our transports in place of its own.

A subclass of `socket.socket` keeps asyncio's, which calls its methods and not the system's.
"""

import asyncio
import functools
import socket
import sys
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO

from wakeloop.aio.acceptor import Acceptor
from wakeloop.aio.datagram_transport import DatagramTransport
from wakeloop.aio.raw_socket import is_plain, needs_no_lookup
from wakeloop.aio.stream_transport import StreamTransport, open_transport
from wakeloop.aio.tls import SSLTransport, TlsProtocol
from wakeloop.core.asyncio_private import StockLoop
from wakeloop.core.loop import LoopCore, descriptor_of

INTERNET = (socket.AF_INET, socket.AF_INET6)


def settle(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class SocketLoop(LoopCore, asyncio.SelectorEventLoop):
    """The part of `EventLoop` that deals with sockets."""

    # The last transport to have each descriptor. asyncio's `_transports` costs far more to keep.
    _streams: dict[int, weakref.ref[StreamTransport]]
    _transports: weakref.WeakValueDictionary[int, asyncio.BaseTransport]

    def _ensure_fd_no_transport(self, file: object) -> None:
        reference = self._streams.get(descriptor_of(file))
        if reference and (transport := reference()) and transport._uses_descriptor:
            raise RuntimeError(f"File descriptor {file!r} is used by transport {transport!r}")
        if self._transports:
            StockLoop._ensure_fd_no_transport(self, file)

    def _check_unused(self, sock: socket.socket) -> None:
        # Before 3.12 asyncio lets a second transport take a socket over.
        if sys.version_info >= (3, 12):
            self._ensure_fd_no_transport(sock)

    def _make_socket_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        waiter: asyncio.Future[None] | None = None,
        *,
        extra: dict[str, Any] | None = None,
        server: asyncio.Server | None = None,
    ) -> Any:
        if not is_plain(sock):
            return StockLoop._make_socket_transport(
                self, sock, protocol, waiter, extra=extra, server=server
            )
        self._check_unused(sock)
        peername = extra.get("peername") if extra else None
        return open_transport(self._host, sock, protocol, waiter, peername, server)

    def _make_ssl_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        context: object,
        waiter: asyncio.Future[None] | None = None,
        *,
        extra: dict[str, Any] | None = None,
        server: asyncio.Server | None = None,
        **options: Any,
    ) -> asyncio.Transport:
        self._check_unused(sock)
        tls = TlsProtocol(self, protocol, context, waiter, **options)
        self._make_socket_transport(sock, tls, extra=extra, server=server)
        return tls._app_transport

    async def start_tls(self, *args: Any, **options: Any) -> asyncio.Transport | None:
        transport = await super().start_tls(*args, **options)
        if transport is not None:
            transport.__class__ = SSLTransport
        return transport

    def _make_datagram_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        address: Any = None,
        waiter: asyncio.Future[None] | None = None,
        extra: dict[str, Any] | None = None,
    ) -> Any:
        if not is_plain(sock) or sock.family not in INTERNET:
            return StockLoop._make_datagram_transport(self, sock, protocol, address, waiter, extra)
        self._check_unused(sock)
        return DatagramTransport(self, sock, protocol, address, waiter, extra)

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        # `create_connection` has resolved the address, and asyncio's would do so all over again.
        if self.get_debug() or not needs_no_lookup(sock, address):
            return await super().sock_connect(sock, address)
        try:
            return sock.connect(address)
        except (BlockingIOError, InterruptedError):
            fd = sock.fileno()
        self._ensure_fd_no_transport(fd)
        settled: asyncio.Future[None] = self.create_future()
        writer = self._add_writer(fd, settle, settled)
        try:
            await settled
        finally:
            if not writer.cancelled():  # Else the descriptor has another writer by now.
                self._remove_writer(fd)
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, f"Connect call failed {address}")

    def _start_serving(
        self,
        factory: Callable[[], asyncio.BaseProtocol],
        sock: socket.socket,
        context: object = None,
        server: asyncio.Server | None = None,
        backlog: int = 100,
        *timeouts: float | None,
    ) -> None:
        accept: Callable[[], None] = functools.partial(
            StockLoop._accept_connection, self, factory, sock, context, server, backlog, *timeouts
        )
        if not context and is_plain(sock) and sock.family in INTERNET:
            accept = Acceptor(self, sock, factory, server, backlog, accept).accept
        self._add_reader(sock.fileno(), accept)

    async def _sendfile_native(
        self, transport: object, file: BinaryIO, offset: int, count: int | None
    ) -> Any:
        if type(transport) is not StreamTransport:
            return await StockLoop._sendfile_native(self, transport, file, offset, count)
        drained = self.create_future()
        transport._lend(drained)
        was_reading = transport.is_reading()
        try:
            transport.pause_reading()
            await drained
            if transport.is_closing():
                raise ConnectionError("Connection is closed by peer")
            return await self.sock_sendfile(transport._sock, file, offset, count, fallback=False)
        finally:
            transport._take_back()
            if was_reading:
                transport.resume_reading()
