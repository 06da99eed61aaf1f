"""Small jobs that only an asyncio loop can do."""

import asyncio
import contextlib
import os
import statistics
import subprocess
import threading
import time
from functools import partial
from pathlib import Path

from apis import AsyncFunction
from runtimes import HOST
from trial import Figures, Trial

DATAGRAM = bytes(512)


async def time_batch(batch: AsyncFunction, trial: Trial, *size: int) -> Figures:
    return await trial.time(partial(batch, *size))


async def by_clients(clients: int, calls: int, call: AsyncFunction) -> int:
    """Each client passes its own number to `call`."""

    async def client(number: int) -> None:
        for _ in range(calls):
            await call(number)

    await asyncio.gather(*map(client, range(clients)))
    return clients * calls


async def callbacks(in_a_turn: int = 200) -> int:
    loop, called = asyncio.get_running_loop(), []
    note = called.append
    for _ in range(10):
        for number in range(in_a_turn):
            loop.call_soon(note, number)
        await asyncio.sleep(0)
    assert len(called) == 10 * in_a_turn
    return len(called)


async def callbacks_from_a_thread(count: int = 50_000) -> int:
    loop, finished, called = asyncio.get_running_loop(), asyncio.Event(), []

    def send() -> None:
        note = called.append
        for number in range(count):
            loop.call_soon_threadsafe(note, number)
        loop.call_soon_threadsafe(finished.set)

    thread = threading.Thread(target=send)
    thread.start()
    await finished.wait()
    thread.join()
    assert len(called) == count
    return count


async def name_lookups(clients: int = 10, calls: int = 25) -> int:
    async def look_up(_: int) -> None:
        assert await loop.getaddrinfo("localhost", 80)

    loop = asyncio.get_running_loop()
    return await by_clients(clients, calls, look_up)


async def run_echo(_: int = 0) -> None:
    child = await asyncio.create_subprocess_exec("echo", "hello", stdout=subprocess.PIPE)
    assert await child.communicate() == (b"hello\n", None)


async def child_processes(clients: int = 8, calls: int = 4) -> int:
    return await by_clients(clients, calls, run_echo)


async def eager_tasks(trial: Trial) -> Figures:
    async def request(_: int) -> None:
        async with asyncio.TaskGroup() as group:
            for number in range(10):
                group.create_task(look_up(is_cached=number % 2 == 1))

    async def look_up(is_cached: bool) -> None:
        if not is_cached:
            await asyncio.sleep(0)

    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    return await trial.time(lambda: by_clients(50, 10, request))


async def datagram_echo(trial: Trial, in_flight: int = 20, trips: int = 2000) -> Figures:
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    class Server(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, address: tuple[str, int]) -> None:
            server.sendto(data, address)

    class Client(asyncio.DatagramProtocol):
        received = 0

        def datagram_received(self, data: bytes, address: tuple[str, int]) -> None:
            self.received += 1
            if self.received + in_flight <= trips:
                client.sendto(data)
            elif self.received == trips:
                self.received, self.last = 0, data
                done.set()

    async def batch() -> int:
        done.clear()
        for _ in range(in_flight):
            client.sendto(DATAGRAM)
        await done.wait()
        assert protocol.last == DATAGRAM
        return trips

    server, _ = await loop.create_datagram_endpoint(Server, local_addr=(HOST, 0))
    address = server.get_extra_info("sockname")
    client, protocol = await loop.create_datagram_endpoint(Client, remote_addr=address)
    with contextlib.closing(server), contextlib.closing(client):
        return await trial.time(batch)


async def sleep_error(trial: Trial) -> Figures:
    """The median distance from its deadline at which a sleep of 1 to 3 ms ends, on an idle loop."""
    errors = []
    for step in range(50):
        seconds, start = 0.001 + step / 25_000, time.monotonic()
        await asyncio.sleep(seconds)
        errors.append(abs(time.monotonic() - start - seconds))
    return {"figure": statistics.median(errors) * 1e9, "operations": len(errors)}


async def parked_task_size(trial: Trial) -> Figures:
    """The bytes of a task, with its coroutine and the future that it waits for."""

    def resident() -> int:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    async def wait(future: asyncio.Future[None]) -> None:
        await future

    loop, count = asyncio.get_running_loop(), 100_000
    tasks, before = [None] * count, resident()
    for index in range(count):
        tasks[index] = loop.create_task(wait(loop.create_future()))
        if index % 500 == 0:
            await asyncio.sleep(0)
    return {"figure": (resident() - before) / count, "operations": count}
