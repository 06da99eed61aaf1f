"""Reading lines, and an echo over TLS, with both ends on the one loop."""

import asyncio
import contextlib
import socket
from functools import partial

import pytest
from runtimes import EVERY_RUNTIME, HOST, NATIVE, tls_contexts

import wakeloop as wl

with contextlib.suppress(ImportError):
    import trio

LINE, LINES = b"x" * 79 + b"\n", 100_000
MESSAGE, CONNECTIONS, TRIPS = bytes(1024), 10, 500
SERVER_TLS, CLIENT_TLS = tls_contexts()


async def asyncio_lines():
    near, far = socket.socketpair()
    reader, near_writer = await asyncio.open_connection(sock=near)
    _, writer = await asyncio.open_connection(sock=far)
    writer.write(LINE * LINES)
    for _ in range(LINES):
        await reader.readuntil(b"\n")
    near_writer.close()
    writer.close()
    return LINES


async def native_lines():
    near, far = wl.net.UnixStream.pair()
    with near, far:
        wl.spawn(far.write_all(LINE * LINES))
        for _ in range(LINES):
            await near.read_until(b"\n")
    return LINES


async def trio_lines():
    """trio has no line reader, so this is the usual one."""

    async def read_line():
        while (end := buffer.find(b"\n")) < 0:
            buffer.extend(await near.receive_some())
        line = bytes(buffer[: end + 1])
        del buffer[: end + 1]
        return line

    buffer, (near, far) = bytearray(), map(trio.SocketStream, trio.socket.socketpair())
    async with near, far, trio.open_nursery() as nursery:
        nursery.start_soon(far.send_all, LINE * LINES)
        for _ in range(LINES):
            await read_line()
    return LINES


async def exchange(read, write, is_client):
    if is_client:
        await write(MESSAGE)
    for trip in range(TRIPS):
        assert len(await read(len(MESSAGE))) == len(MESSAGE)
        if not is_client or trip < TRIPS - 1:
            await write(MESSAGE)


async def asyncio_tls():
    async def talk(is_client, reader, writer):
        async def write(data):
            writer.write(data)

        await exchange(reader.read, write, is_client)
        writer.close()

    async def client():
        await talk(True, *await asyncio.open_connection(*address, ssl=CLIENT_TLS))

    server = await asyncio.start_server(partial(talk, False), HOST, 0, ssl=SERVER_TLS)
    address = server.sockets[0].getsockname()
    await asyncio.gather(*[client() for _ in range(CONNECTIONS)])
    server.close()
    return CONNECTIONS * TRIPS


async def native_tls():
    async def talk(stream, *tls):
        with await stream.start_tls(*tls) as secure:
            await exchange(secure.read, secure.write_all, tls[0] is CLIENT_TLS)

    async with await wl.net.TcpListener.bind(HOST, 0) as listener, wl.TaskGroup() as group:
        for _ in range(CONNECTIONS):
            stream = await wl.net.TcpStream.connect(*listener.local_address)
            group.spawn(talk(stream, CLIENT_TLS, HOST))
            group.spawn(talk((await listener.accept())[0], SERVER_TLS))
    return CONNECTIONS * TRIPS


async def trio_tls():
    async def talk(stream, is_client):
        async with stream:
            await exchange(stream.receive_some, stream.send_all, is_client)

    [listener] = await trio.open_ssl_over_tcp_listeners(0, SERVER_TLS, host=HOST)
    address = listener.transport_listener.socket.getsockname()
    async with listener, trio.open_nursery() as nursery:
        for _ in range(CONNECTIONS):
            stream = await trio.open_ssl_over_tcp_stream(*address, ssl_context=CLIENT_TLS)
            nursery.start_soon(talk, stream, True)
            nursery.start_soon(talk, await listener.accept(), False)
    return CONNECTIONS * TRIPS


@pytest.mark.parametrize("runtime", EVERY_RUNTIME)
def test_lines(race, runtime):
    job = {NATIVE: native_lines, "trio": trio_lines}.get(runtime, asyncio_lines)
    race("io", "read a line of 80 B", runtime, job, rounds=5)


@pytest.mark.parametrize("runtime", [each for each in EVERY_RUNTIME if each != "rloop"])
def test_tls_echo(race, runtime):
    job = {NATIVE: native_tls, "trio": trio_tls}.get(runtime, asyncio_tls)
    race("io", "echo 1 KiB over TLS", runtime, job, rounds=5)
