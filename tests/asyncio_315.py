"""Importing this gives asyncio the private signatures of Python 3.15, and its ways of calling them.

There a server keeps the context that it was made in, and a `context` argument goes from it, or from
whoever connects, to the transport and on to its reader and writer (CPython's gh-140947).
"""

import asyncio
import contextvars
from asyncio import base_events, selector_events

calls = set()


class Signatures:
    """wakeloop overrides these, so only their parameters matter."""

    def _add_reader(self, fd, callback, *args, context=None): ...

    def _add_writer(self, fd, callback, *args, context=None): ...

    def _start_serving(
        self,
        protocol_factory,
        sock,
        sslcontext=None,
        server=None,
        backlog=100,
        ssl_handshake_timeout=60.0,
        ssl_shutdown_timeout=30.0,
        context=None,
    ): ...


Loop, Transport = selector_events.BaseSelectorEventLoop, selector_events._SelectorTransport
for name in "_add_reader", "_add_writer", "_start_serving":
    setattr(Loop, name, getattr(Signatures, name))


def _make_socket_transport(
    self, sock, protocol, waiter=None, *, extra=None, server=None, context=None
):
    transport = selector_events._SelectorSocketTransport(
        self, sock, protocol, waiter, extra, server
    )
    transport._context = context
    return transport


def add_reader(self, fd, callback, *args):
    calls.add("_add_reader")
    self._loop._add_reader(fd, callback, *args, context=self._context)


Loop._make_socket_transport = _make_socket_transport
Transport._context, Transport._add_reader = None, add_reader


class Server(base_events.Server):
    def __init__(self, *args):
        super().__init__(*args)
        self._context = contextvars.copy_context()

    def _start_serving(self):
        calls.add("_start_serving")
        self._serving = True
        for sock in self._sockets:
            sock.listen(self._backlog)
            timeouts = self._ssl_handshake_timeout, self._ssl_shutdown_timeout
            arguments = self._protocol_factory, sock, self._ssl_context, self, self._backlog
            self._loop._start_serving(*arguments, *timeouts, self._context)


async def connect(self, sock, factory, ssl, server_hostname, server_side=False, **timeouts):
    calls.add("transport makers")
    sock.setblocking(False)
    protocol, connected, context = factory(), self.create_future(), contextvars.copy_context()
    if ssl:
        options = {"server_side": server_side, "server_hostname": server_hostname, **timeouts}
        transport = self._make_ssl_transport(
            sock, protocol, ssl, connected, **options, context=context
        )
    else:
        transport = self._make_socket_transport(sock, protocol, connected, context=context)
    await connected
    return transport, protocol


base_events.Server = Server
asyncio.BaseEventLoop._create_connection_transport = connect
