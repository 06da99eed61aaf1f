"""An echo on loopback in each API, with both ends on one loop. tokio/src/echo.rs is its twin."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import AsyncIterator
from typing import Any

from apis import api_of
from runtimes import HOST, NATIVE
from trial import Figures, Trial

MESSAGE = bytes(1024)
READ_SIZE = 64 * 1024

Address = tuple[str, int]


def listen() -> tuple[socket.socket, Address]:
    """Some loops detach the socket that they are given, so its address is read first."""
    # With the protocol named, as getaddrinfo names it: asyncio sets TCP_NODELAY only then.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind((HOST, 0))
    listener.listen(1024)
    return listener, listener.getsockname()


@functools.cache
def tls_contexts() -> tuple[ssl.SSLContext, ssl.SSLContext]:
    """A server's, and that of a client which trusts it."""
    import trustme

    authority = trustme.CA()
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert(HOST).configure_cert(server)
    authority.configure_trust(client)
    return server, client


class Echo:
    """On asyncio's streams."""

    def __init__(self, is_secure: bool) -> None:
        self.server_tls, self.client_tls = tls_contexts() if is_secure else (None, None)

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            handlers.add(task := asyncio.current_task())
            while data := await reader.read(READ_SIZE):
                writer.write(data)
                await writer.drain()
            writer.close()
            handlers.remove(task)

        handlers = set()
        server = await asyncio.start_server(serve, sock=listener, ssl=self.server_tls)
        yield
        server.close()
        await asyncio.gather(*handlers)

    async def connect(self, address: Address) -> Any:
        return await asyncio.open_connection(*address, ssl=self.client_tls)

    async def talk(self, stream: Any, trips: int) -> None:
        reader, writer = stream
        for _ in range(trips):
            writer.write(MESSAGE)
            assert await reader.readexactly(len(MESSAGE)) == MESSAGE

    async def close(self, stream: Any) -> None:
        stream[1].close()
        await stream[1].wait_closed()


class NativeEcho(Echo):
    """With an accept loop that is written by hand."""

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        import wakeloop as wl

        self.wl, self.open_stream = wl, wl.net.TcpStream.connect
        with wl.net.TcpListener(listener) as owner:
            acceptor = wl.spawn(self.accept(owner))
            yield
            acceptor.cancel()
            await asyncio.wait([acceptor])

    async def accept(self, listener: Any) -> None:
        async def serve(stream: Any) -> None:
            if self.server_tls:
                stream = await stream.start_tls(self.server_tls)
            with stream:
                await self.answer(stream)

        while True:
            self.wl.spawn(serve((await listener.accept())[0]))

    async def answer(self, stream: Any) -> None:
        while data := await stream.read(READ_SIZE):
            await stream.write_all(data)

    async def connect(self, address: Address) -> Any:
        stream = await self.open_stream(*address)
        return await stream.start_tls(self.client_tls, HOST) if self.client_tls else stream

    async def talk(self, stream: Any, trips: int) -> None:
        for _ in range(trips):
            await stream.write_all(MESSAGE)
            assert await stream.read_exact(len(MESSAGE)) == MESSAGE

    async def close(self, stream: Any) -> None:
        stream.close()


class ServedEcho(NativeEcho):
    async def accept(self, listener: Any) -> None:
        await self.wl.net.serve(listener, self.answer, tls=self.server_tls)


class TrioEcho(Echo):
    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        import trio

        async def serve(stream: trio.abc.Stream) -> None:
            while data := await stream.receive_some(READ_SIZE):
                await stream.send_all(data)

        self.trio = trio
        acceptor = trio.SocketListener(trio.socket.from_stdlib_socket(listener))
        if self.server_tls:
            acceptor = trio.SSLListener(acceptor, self.server_tls, https_compatible=True)
        async with trio.open_nursery() as nursery:
            await nursery.start(trio.serve_listeners, serve, [acceptor])
            yield
            nursery.cancel_scope.cancel()

    async def connect(self, address: Address) -> Any:
        if self.client_tls:
            return await self.trio.open_ssl_over_tcp_stream(*address, ssl_context=self.client_tls)
        return await self.trio.open_tcp_stream(*address)

    async def talk(self, stream: Any, trips: int) -> None:
        for _ in range(trips):
            await stream.send_all(MESSAGE)
            assert await stream.receive_some(len(MESSAGE)) == MESSAGE

    async def close(self, stream: Any) -> None:
        await stream.aclose()


def echo_of(runtime: str, is_secure: bool, native: type[Echo] = NativeEcho) -> Echo:
    return {NATIVE: native, "trio": TrioEcho}.get(runtime, Echo)(is_secure)


async def round_trips(
    trial: Trial, clients: int = 20, trips: int = 25, is_secure: bool = False
) -> Figures:
    api, echo = api_of(trial.runtime), echo_of(trial.runtime, is_secure)
    listener, address = listen()

    async def batch() -> int:
        await api.together([functools.partial(echo.talk, stream, trips) for stream in streams])
        return trips * clients

    async with echo.serving(listener):
        streams = [await echo.connect(address) for _ in range(clients)]
        figures = await trial.time(batch)
        for stream in streams:
            await echo.close(stream)
    return figures


async def connections(
    trial: Trial,
    clients: int = 10,
    visits: int = 10,
    is_secure: bool = False,
    native: type[Echo] = NativeEcho,
) -> Figures:
    api, echo = api_of(trial.runtime), echo_of(trial.runtime, is_secure, native)
    listener, address = listen()

    async def visit_often() -> None:
        for _ in range(visits):
            stream = await echo.connect(address)
            await echo.talk(stream, 1)
            await echo.close(stream)

    async def batch() -> int:
        await api.together([visit_often] * clients)
        return clients * visits

    async with echo.serving(listener):
        return await trial.time(batch)
