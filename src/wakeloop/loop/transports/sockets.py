"""Where asyncio's connections and servers get our transports in place of its own.

A subclass of `socket.socket` keeps asyncio's, which calls its methods and not the system's.
"""

import asyncio
import socket
import sys
import weakref
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, BinaryIO, TypeVar, cast

from wakeloop.loop.loop_core import LoopCore, descriptor_of
from wakeloop.loop.private import AsyncioLoop
from wakeloop.loop.system.base_loop import SystemLoop
from wakeloop.loop.transports.acceptor import Acceptor
from wakeloop.loop.transports.datagram_transport import DatagramTransport
from wakeloop.loop.transports.raw_socket import (
    has_peer,
    is_plain,
    is_plain_internet,
    needs_no_lookup,
)
from wakeloop.loop.transports.start_tls import upgrade_to_tls
from wakeloop.loop.transports.stream_transport import StreamTransport, open_transport
from wakeloop.loop.transports.tls import TlsProtocol

T = TypeVar("T")


def set_done(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def pin_context(transport: Any, context: Context | None = None) -> Any:
    """Have one of asyncio's transports read and write in one context, whoever resumes it."""
    transport._wakeloop_context = copy_context() if context is None else context
    return transport


class SocketLoop(LoopCore, SystemLoop):
    """The part of `EventLoop` that deals with sockets."""

    # The last transport to have each descriptor. asyncio's `_transports` costs far more to keep.
    _streams: dict[int, weakref.ref[StreamTransport]]
    _transports: weakref.WeakValueDictionary[int, asyncio.BaseTransport]
    _unstarted: dict[StreamTransport, Acceptor]  # Accepted, but `connection_made` has yet to run.

    def _give_tasks_to_unstarted(self) -> None:
        unstarted, self._unstarted = self._unstarted, {}
        for transport, acceptor in unstarted.items():
            acceptor.give_task(transport)

    def _connections(self) -> set[Any]:
        ours = {reference() for reference in list(self._streams.values())} - {None}
        return ours.union(self._transports.values())

    def _ensure_fd_no_transport(self, file: object) -> None:
        reference = self._streams.get(descriptor_of(file))
        if reference and (transport := reference()) and transport._uses_descriptor:
            raise RuntimeError(f"File descriptor {file!r} is used by transport {transport!r}")
        if self._transports:
            AsyncioLoop._ensure_fd_no_transport(self, file)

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
        context: Context | None = None,
    ) -> Any:
        if is_plain(sock):
            self._check_unused(sock)
            peername = extra.get("peername") if extra else None
            transport = open_transport(self, sock, protocol, waiter, peername, server, context)
        else:
            transport = AsyncioLoop._make_socket_transport(
                self, sock, protocol, waiter, extra=extra, server=server
            )
            pin_context(transport, context)
        return transport

    def _make_ssl_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        sslcontext: object,
        waiter: asyncio.Future[None] | None = None,
        *,
        extra: dict[str, Any] | None = None,
        server: asyncio.Server | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> asyncio.Transport:
        self._check_unused(sock)
        tls = TlsProtocol(self, protocol, sslcontext, waiter, **options)
        self._make_socket_transport(sock, tls, extra=extra, server=server, context=context)
        return tls._app_transport

    start_tls = upgrade_to_tls

    def _make_datagram_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        address: Any = None,
        waiter: asyncio.Future[None] | None = None,
        extra: dict[str, Any] | None = None,
        context: Context | None = None,
    ) -> Any:
        if is_plain_internet(sock):
            self._check_unused(sock)
            make = DatagramTransport
        else:
            make = AsyncioLoop._make_datagram_transport
        return pin_context(make(self, sock, protocol, address, waiter, extra), context)

    def _make_read_pipe_transport(self, *args: Any, **options: Any) -> Any:
        transport = super()._make_read_pipe_transport(*args, **options)  # type: ignore[misc]
        return pin_context(transport, options.get("context"))

    def _make_write_pipe_transport(self, *args: Any, **options: Any) -> Any:
        transport = super()._make_write_pipe_transport(*args, **options)  # type: ignore[misc]
        return pin_context(transport, options.get("context"))

    def _check_nonblocking(self, sock: socket.socket) -> None:
        if self.get_debug() and sock.gettimeout() != 0:
            raise ValueError("the socket must be non-blocking")

    async def sock_recv(self, sock: socket.socket, n: int) -> bytes:
        return await self._receive(sock, sock.recv, n, AsyncioLoop.sock_recv)

    async def sock_recv_into(self, sock: socket.socket, buf: Any) -> int:
        return await self._receive(sock, sock.recv_into, buf, AsyncioLoop.sock_recv_into)

    async def _receive(
        self, sock: socket.socket, receive: Callable[[Any], T], argument: object, asyncios: Any
    ) -> T:
        """asyncio receives in a callback, and needs another turn to give its task the bytes."""
        if type(sock) is not socket.socket:
            return cast(T, await asyncios(self, sock, argument))
        self._check_nonblocking(sock)
        while True:
            try:
                return receive(argument)
            except (BlockingIOError, InterruptedError):
                pass
            self._ensure_fd_no_transport(fd := sock.fileno())
            self._remove_reader(fd)  # On asyncio, the receive takes that callback's place.
            await self._readable(fd)

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        # `create_connection` has resolved the address, and asyncio's would do so all over again.
        if not needs_no_lookup(sock, address):
            return await super().sock_connect(sock, address)
        self._check_nonblocking(sock)
        try:
            return sock.connect(address)
        except (BlockingIOError, InterruptedError):
            fd = sock.fileno()
        self._ensure_fd_no_transport(fd)
        if has_peer(fd):  # On one machine, the handshake is over by the time `connect` returns.
            return await asyncio.sleep(0)
        connected: asyncio.Future[None] = self.create_future()
        writer = self._add_writer(fd, set_done, connected)
        try:
            await connected
        finally:
            if not writer.cancelled():  # Else the descriptor has another writer by now.
                self._remove_writer(fd)
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, f"Connect call failed {address}")

    def _start_serving(
        self,
        protocol_factory: Callable[[], asyncio.BaseProtocol],
        sock: socket.socket,
        sslcontext: object = None,
        server: asyncio.Server | None = None,
        backlog: int = 100,
        ssl_handshake_timeout: float | None = None,
        ssl_shutdown_timeout: float | None = None,
        context: Context | None = None,
    ) -> None:
        tls = {
            "sslcontext": sslcontext,
            "server_side": True,
            "ssl_handshake_timeout": ssl_handshake_timeout,
            "ssl_shutdown_timeout": ssl_shutdown_timeout,
        }
        Acceptor(
            self, sock, protocol_factory, server, backlog, tls if sslcontext else None, context
        ).listen()

    async def _sendfile_native(
        self, transport: object, file: BinaryIO, offset: int, count: int | None
    ) -> Any:
        if type(transport) is not StreamTransport:
            return await AsyncioLoop._sendfile_native(self, transport, file, offset, count)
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
