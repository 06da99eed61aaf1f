"""Accepting a server's connections, in the turns in which asyncio would."""

import asyncio
import logging
import socket
from asyncio import constants
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from wakeloop.core.basics import poll_fn
from wakeloop.core.poll import Ready
from wakeloop.loop.private import TransportSocket
from wakeloop.loop.transports.raw_socket import is_plain_internet
from wakeloop.loop.transports.stream_transport import StreamTransport, accept_transport
from wakeloop.system.sockets import OUT_OF_RESOURCES, concerns_one_connection

logger = logging.getLogger("asyncio")


class Acceptor:
    """The reader of one listening socket. `tls` holds the options of a TLS server."""

    def __init__(
        self,
        loop: Any,
        listener: socket.socket,
        protocol_factory: Callable[[], asyncio.BaseProtocol],
        server: asyncio.Server | None,
        backlog: int,
        tls: dict[str, Any] | None,
        context: Context | None,
    ) -> None:
        self.loop, self.listener, self.protocol_factory = loop, listener, protocol_factory
        self.server, self.backlog, self.tls = server, backlog, tls
        self.context = copy_context() if context is None else context
        self.kind = (listener.family, listener.type, listener.proto)
        self.is_plain_tcp = not tls and is_plain_internet(listener)

    def listen(self) -> None:
        if self.listener.fileno() >= 0:  # The server may have closed during a pause.
            self.loop._add_reader(self.listener.fileno(), self.accept, context=self.context)

    def accept(self) -> None:
        loop = self.loop
        # Debug mode logs each connection, and a task factory expects to see a task for it.
        needs_task = not self.is_plain_tcp or loop.get_debug() or loop.get_task_factory()
        for _ in range(self.backlog + 1):
            try:
                if needs_task:
                    loop.create_task(self.serve(*self.accept_socket()))
                elif transport := accept_transport(self.listener, self.kind):
                    loop._unstarted[transport] = self
                    loop.call_soon(self.start_unless_given_task, transport)
                else:
                    return
            except (BlockingIOError, InterruptedError):
                return
            except OSError as error:
                if error.errno in OUT_OF_RESOURCES:
                    return self.pause(error)
                if not concerns_one_connection(error, self.listener):
                    raise

    def accept_socket(self) -> tuple[socket.socket, Any]:
        sock, address = self.listener.accept()
        if self.loop.get_debug():
            logger.debug("%r got a new connection from %r: %r", self.server, address, sock)
        sock.setblocking(False)
        return sock, address

    def pause(self, error: OSError) -> None:
        """The listener stays readable, so trying again at once would spin."""
        self.loop._remove_reader(self.listener.fileno())
        self.loop.call_later(constants.ACCEPT_RETRY_DELAY, self.listen)
        self.loop.call_exception_handler(
            {
                "message": "socket.accept() out of system resource",
                "exception": error,
                "socket": TransportSocket(self.listener),
            }
        )

    def start_unless_given_task(self, transport: StreamTransport) -> None:
        if self.loop._unstarted.pop(transport, None):
            self.start(transport)

    def give_task(self, transport: StreamTransport) -> None:
        """The loop has stopped before `connection_made` could run. `Runner` cancels only tasks."""
        has_started = transport.get_protocol() is not None

        def start(_: object) -> Ready[None]:
            if not has_started:
                self.start(transport)
            return Ready(None)

        # Not a coroutine, which would warn if the loop were closed without running again.
        task = self.loop.create_task(poll_fn(start).__await__(), context=self.context.copy())
        task._log_destroy_pending = False
        task.add_done_callback(lambda task: transport.close() if task.cancelled() else None)

    def start(self, transport: StreamTransport) -> None:
        """Start a plain TCP connection, which needs no task."""
        loop = self.loop
        try:
            protocol = self.protocol_factory()
            if self.is_serving():
                transport._start(loop, protocol, self.server)
                loop._unstarted[transport] = self
                loop.call_soon(loop._unstarted.pop, transport, None)
        except (Exception, asyncio.CancelledError) as error:
            self.report(error)
        finally:
            transport._discard()  # Unless it has started.

    async def serve(self, sock: socket.socket, address: Any) -> None:
        """Start any other connection, and wait for its handshake."""
        transport, connected = None, self.loop.create_future()
        make = self.loop._make_ssl_transport if self.tls else self.loop._make_socket_transport
        try:
            protocol = self.protocol_factory()
            if self.is_serving():
                options = {"extra": {"peername": address}, "server": self.server}
                transport = make(sock, protocol, waiter=connected, **options, **(self.tls or {}))
                await connected
        except (Exception, asyncio.CancelledError) as error:
            if transport is None:
                self.report(error)
            else:
                transport.close()
                if self.loop.get_debug():  # Anyone on the network can make a handshake fail.
                    self.report(error, protocol=protocol, transport=transport)
        finally:
            del connected  # Its error's traceback holds this frame.
            if transport is None:
                sock.close()

    def is_serving(self) -> bool:
        return self.server is None or self.server.is_serving()

    def report(self, error: BaseException, **details: object) -> None:
        message = "Error on transport creation for incoming connection"
        self.loop.call_exception_handler({"message": message, "exception": error, **details})
