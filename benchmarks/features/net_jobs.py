"""Sockets, processes and signals, with both ends in one process."""

import asyncio
import contextlib
import os
import signal
import socket
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import loop_jobs
from apis import Api, api_of
from loop_jobs import DATAGRAM
from runtimes import HOST
from socket_jobs import MESSAGE, READ_SIZE
from trial import Figures, Trial


@contextlib.asynccontextmanager
async def stream_pair(api: Api) -> AsyncIterator[tuple[Any, Any]]:
    """One end to read, and one to write."""
    if api.wl:
        near, far = api.wl.net.UnixStream.pair()
        with near, far:
            yield near, far
    else:
        ends = [await asyncio.open_unix_connection(sock=end) for end in socket.socketpair()]
        (reader, unused_writer), (_, writer) = ends
        with contextlib.closing(unused_writer), contextlib.closing(writer):
            yield reader, writer


async def bulk(trial: Trial, size: int) -> Figures:
    api, data = api_of(trial.runtime), bytes(size)

    async def write() -> None:
        if api.wl:
            rest = memoryview(data)
            while rest:
                rest = rest[await writer.write(rest) :]
        else:
            writer.write(data)
            await writer.drain()

    async def batch() -> int:
        read = reader.read_exact if api.wl else reader.readexactly
        assert (await api.join(read(size), write()))[0] == data
        return 1

    async with stream_pair(api) as (reader, writer):
        return await trial.time(batch)


async def lines(trial: Trial, count: int) -> Figures:
    """asyncio's way joins the lines by hand, which saves it a system call for each."""
    api, line = api_of(trial.runtime), b"a line of about the length of a header\n"

    async def write() -> None:
        if api.wl:
            for _ in range(count):
                await writer.write_buffered(line)
            await writer.flush()
        else:
            writer.write(b"".join([line for _ in range(count)]))
            await writer.drain()

    async def read() -> None:
        read_until = reader.read_until if api.wl else reader.readuntil
        for _ in range(count):
            assert await read_until(b"\n") == line

    async def batch() -> int:
        await api.join(read(), write())
        return count

    async with stream_pair(api) as (reader, writer):
        return await trial.time(batch)


async def uploads_on_wakeloop(wl: Any, clients: int, path: str | None) -> list[bytes]:
    async def upload() -> None:
        stream = await connect()
        await stream.write_all(MESSAGE)
        await stream.shutdown()
        await stream.read(1)
        await stream.aclose()

    async def take() -> bytes:
        with (await listener.accept())[0] as stream:
            data = b""
            while more := await stream.read(READ_SIZE):
                data += more
            return data

    if path:
        listener = await wl.net.UnixListener.bind(path)
        connect = partial(wl.net.UnixStream.connect, path)
    else:
        listener = await wl.net.TcpListener.bind(HOST, 0)
        connect = partial(wl.net.TcpStream.connect, *listener.local_address)
    with listener:
        return list(await wl.join(*[job() for job in (take, upload) * clients]))[::2]


async def uploads_on_asyncio(clients: int, path: str | None) -> list[bytes]:
    async def upload() -> None:
        reader, writer = await connect()
        writer.write(MESSAGE)
        writer.write_eof()
        await reader.read(1)
        writer.close()
        await writer.wait_closed()

    async def take(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        found.append(await reader.read())
        writer.close()

    found = []
    if path:
        server = await asyncio.start_unix_server(take, path)
        connect = partial(asyncio.open_unix_connection, path)
    else:
        server = await asyncio.start_server(take, HOST, 0)
        connect = partial(asyncio.open_connection, *server.sockets[0].getsockname())
    with contextlib.closing(server):
        await asyncio.gather(*[upload() for _ in range(clients)])
    return found


async def uploads(trial: Trial, clients: int, is_unix: bool = False) -> Figures:
    """A new server reads each client's message to its end, and is closed."""
    wl = api_of(trial.runtime).wl
    run = partial(uploads_on_wakeloop, wl) if wl else uploads_on_asyncio

    async def batch() -> int:
        assert await run(clients, f"{folder}/socket" if is_unix else None) == [MESSAGE] * clients
        return clients

    with tempfile.TemporaryDirectory() as folder:
        return await trial.time(batch)


async def udp(trial: Trial, in_flight: int, trips: int) -> Figures:
    """asyncio's way is a pair of protocols, which need no task."""
    if not (wl := api_of(trial.runtime).wl):
        return await loop_jobs.datagram_echo(trial, in_flight, trips)

    async def answer() -> None:
        for _ in range(trips):
            await server.send_to(*await server.recv_from())

    async def ask() -> None:
        for number in range(trips + in_flight):
            if number >= in_flight:
                assert await client.recv() == DATAGRAM
            if number < trips:
                await client.send(DATAGRAM)

    async def batch() -> int:
        await wl.join(answer(), ask())
        return trips

    bind = wl.net.UdpSocket.bind
    with await bind(HOST, 0) as server, await bind(HOST, 0) as client:
        await client.connect(*server.local_address)
        return await trial.time(batch)


async def readiness(trial: Trial, sockets: int) -> Figures:
    """Each task waits until its socket can be written, and then until it can be read."""
    api = api_of(trial.runtime)

    async def wait(add: Any, remove: Any, fd: int) -> None:
        def on_ready() -> None:
            remove(fd)
            ready.set_result(None)

        ready = asyncio.get_running_loop().create_future()
        add(fd, on_ready)
        await ready

    async def pass_a_byte(end: socket.socket) -> bytes:
        if api.wl:
            with contextlib.closing(api.wl.net.AsyncFd(end)) as watcher:
                await api.wl.poll_fn(watcher.poll_writable)
                end.send(b".")
                await api.wl.poll_fn(watcher.poll_readable)
        else:
            loop = asyncio.get_running_loop()
            await wait(loop.add_writer, loop.remove_writer, end.fileno())
            end.send(b".")
            await wait(loop.add_reader, loop.remove_reader, end.fileno())
        return end.recv(1)

    async def batch() -> int:
        assert b"".join(await api.join(*map(pass_a_byte, ends))) == b"." * sockets
        return sockets

    with contextlib.ExitStack() as stack:
        ends = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(sockets)]
        for end in ends:  # Each talks to itself.
            end.bind((HOST, 0))
            end.connect(end.getsockname())
        return await trial.time(batch)


async def run_process(api: Api, children: int) -> int:
    async def run_echo() -> None:
        finished = await api.wl.run_process(["echo", "hello"], capture_output=True)
        assert finished.stdout == b"hello\n"

    await api.together([run_echo if api.wl else loop_jobs.run_echo] * children)
    return children


async def signals(api: Api, count: int) -> int:
    async def send_and_receive(receive: Any) -> None:
        for _ in range(count):
            os.kill(os.getpid(), signal.SIGUSR1)
            assert await receive() == signal.SIGUSR1

    if api.wl:
        async with api.wl.signals(signal.SIGUSR1) as received:
            await send_and_receive(received.recv)
    else:
        loop, received = asyncio.get_running_loop(), asyncio.Queue()
        loop.add_signal_handler(signal.SIGUSR1, received.put_nowait, signal.SIGUSR1)
        await send_and_receive(received.get)
        loop.remove_signal_handler(signal.SIGUSR1)
    return count
