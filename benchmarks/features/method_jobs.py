"""The methods of an asyncio loop that ../loop_jobs.py has no job for."""

import asyncio
import contextlib
import socket

from apis import DISTANT_LIMIT
from loop_jobs import by_clients
from runtimes import HOST
from socket_jobs import MESSAGE, listen, tls_contexts
from trial import Figures, Trial


async def clock(count: int) -> int:
    loop = asyncio.get_running_loop()
    start, is_debug = loop.time(), loop.get_debug()
    for _ in range(count):
        assert loop.time() >= start and loop.get_debug() == is_debug
    return count


async def timers_cancelled(count: int) -> int:
    loop = asyncio.get_running_loop()
    timers = [loop.call_later(DISTANT_LIMIT + number % 97, print) for number in range(count)]
    for timer in timers:
        timer.cancel()
    await asyncio.sleep(0)
    assert timers[-1].cancelled()
    return count


async def timers_due(count: int) -> int:
    loop, called = asyncio.get_running_loop(), []
    now = loop.time()
    for number in range(count):
        loop.call_at(now - 1 - number % 97, called.append, number)
    while len(called) < count:
        await asyncio.sleep(0)
    assert sum(called) == sum(range(count))
    return count


async def futures(count: int) -> int:
    loop = asyncio.get_running_loop()
    for number in range(count):
        future = loop.create_future()
        loop.call_soon(future.set_result, number)
        assert await future == number
    return count


async def address_lookups(clients: int) -> int:
    async def look_up(_: int) -> None:
        flags = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
        assert await asyncio.get_running_loop().getnameinfo((HOST, 80), flags) == (HOST, "80")

    return await by_clients(clients, 5, look_up)


async def sock_echo(trial: Trial, size: int, trips: int = 10, into: bool = False) -> Figures:
    loop, (near, far), data = asyncio.get_running_loop(), socket.socketpair(), bytes(size)
    space = memoryview(bytearray(size))

    async def receive(end: socket.socket) -> None:
        left = size
        while left:
            if into:
                left -= await loop.sock_recv_into(end, space[:left])
            else:
                left -= len(await loop.sock_recv(end, left))

    async def ask() -> None:
        for _ in range(trips):
            await loop.sock_sendall(near, data)
            await receive(near)

    async def answer() -> int:
        for _ in range(trips):
            await receive(far)
            await loop.sock_sendall(far, data)
        return trips

    async def batch() -> int:
        assert await asyncio.gather(ask(), answer()) == [None, trips]
        return trips

    with near, far:
        near.setblocking(False)
        far.setblocking(False)
        return await trial.time(batch)


async def sock_connect(trial: Trial, clients: int) -> Figures:
    loop, (listener, address) = asyncio.get_running_loop(), listen()

    async def connect(_: int) -> None:
        with socket.socket() as client:
            client.setblocking(False)
            await loop.sock_connect(client, address)
            assert client.getpeername() == address

    async def batch() -> int:
        await by_clients(clients, 1, connect)
        for _ in range(clients):
            (await loop.sock_accept(listener))[0].close()
        return clients

    with listener:
        listener.setblocking(False)
        return await trial.time(batch)


class HangsUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        transport.close()


class WaitsForTheEnd(asyncio.Protocol):
    def __init__(self) -> None:
        self.lost = asyncio.get_running_loop().create_future()

    def connection_lost(self, error: Exception | None) -> None:
        self.lost.set_result(error)


async def create_connection(trial: Trial, clients: int) -> Figures:
    loop, (listener, address) = asyncio.get_running_loop(), listen()

    async def connect(_: int) -> None:
        _, protocol = await loop.create_connection(WaitsForTheEnd, *address)
        assert await protocol.lost is None

    with contextlib.closing(await loop.create_server(HangsUp, sock=listener)):
        return await trial.time(lambda: by_clients(clients, 1, connect))


async def start_tls(trial: Trial, clients: int) -> Figures:
    (server_tls, client_tls), (listener, address) = tls_contexts(), listen()

    async def greet(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(MESSAGE)
        writer.close()

    async def upgrade(_: int) -> None:
        reader, writer = await asyncio.open_connection(*address)
        await writer.start_tls(client_tls, server_hostname=HOST)
        assert await reader.read() == MESSAGE
        writer.close()
        await writer.wait_closed()

    with contextlib.closing(await asyncio.start_server(greet, sock=listener, ssl=server_tls)):
        figures = await trial.time(lambda: by_clients(clients, 1, upgrade))
        await asyncio.sleep(0.005)  # The server's ends close after the clients'.
    return figures
