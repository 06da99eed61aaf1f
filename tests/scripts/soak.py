"""Runs a mixed load with cancellations for a time, and fails if anything grows. Linux only.

Usage: python soak.py SECONDS
"""

import asyncio
import contextlib
import gc
import os
import random
import resource
import ssl
import sys
import threading
import time

import wakeloop as wl
from wakeloop.runtime.multi_thread import live_task_cells

HOST = "127.0.0.1"
# What each may gain after the warm-up. Allocators settle slowly, and the thread pool fills lazily.
ALLOWANCE = {"MiB": 16, "Python blocks": 5000, "descriptors": 0, "threads": 0, "task cells": 0}


async def echo_natively(listener):
    async def serve(stream):
        with stream, contextlib.suppress(OSError):
            while data := await stream.read(65536):
                await stream.write_all(data)

    while True:
        wl.spawn(serve((await listener.accept())[0]))


async def echo_with_asyncio(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


async def native_client(rng, addresses):
    with await wl.net.TcpStream.connect(*rng.choice(addresses)) as stream:
        data = rng.randbytes(rng.randrange(1, 200_000))
        _, echoed = await wl.join(stream.write_all(data), stream.read_exact(len(data)))
        assert echoed == data


async def asyncio_client(rng, addresses):
    reader, writer = await asyncio.open_connection(*rng.choice(addresses))
    with contextlib.closing(writer):
        writer.write(data := rng.randbytes(rng.randrange(1, 200_000)))
        assert await reader.readexactly(len(data)) == data


async def pipeline(rng, addresses):
    sender, receiver = wl.channel(4)

    async def produce():
        for item in range(200):
            await sender.send(item)

    async def consume():
        for item in range(200):
            assert await wl.select(receiver.recv(), wl.sleep(60)) == (0, item)

    await wl.join(wl.spawn(produce()), consume())


async def contend(rng, addresses):
    lock = wl.Lock()

    async def hold():
        async with lock:
            await wl.yield_now()

    async for _ in wl.Unordered([hold() for _ in range(30)]):
        pass


async def wait_on_threads(rng, addresses):
    sender, receiver = wl.oneshot()
    wl.spawn_blocking(int).cancel()
    await wl.spawn_blocking(sender.send, 1)
    await receiver
    with contextlib.suppress(TimeoutError):
        await wl.timeout(rng.random() / 500, wl.pending())


async def asyncio_tasks(rng, addresses):
    async with asyncio.TaskGroup() as group, asyncio.timeout(60):
        for _ in range(20):
            group.create_task(asyncio.sleep(rng.random() / 500))


async def short_lines(rng, addresses):
    """The asyncio server echoes each status line in a corked write, which the flusher pushes."""
    with await wl.net.TcpStream.connect(*addresses[1]) as stream:
        for number in range(20):
            await stream.write_all(line := b"HTTP/1.1 200 %d\n" % number)
            assert await stream.read_until(b"\n") == line


def tls_context(side):
    context = ssl.SSLContext(side)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AECDH:@SECLEVEL=0")  # These need no certificate.
    return context


TLS_CONTEXTS = [tls_context(ssl.PROTOCOL_TLS_CLIENT), tls_context(ssl.PROTOCOL_TLS_SERVER)]


async def over_tls(rng, addresses):
    async def talk(stream, context):
        # A cancellation reaches one end first.
        with contextlib.suppress(OSError, EOFError), await stream.start_tls(context) as secure:
            await secure.write_all(data)
            assert await secure.read_exact(len(data)) == data

    data, (near, far) = rng.randbytes(rng.randrange(1, 40_000)), wl.net.UnixStream.pair()
    with near, far:
        await wl.join(*map(talk, (near, far), TLS_CONTEXTS))


async def fan_out(rng, addresses):
    async def listen(subscriber, watcher):
        heard = [message async for message in subscriber]  # Fewer if the sender is cancelled.
        assert heard == list(range(len(heard)))
        assert await watcher.changed() == heard[-1]

    setting = wl.watch(None)
    async with wl.timeout(60), wl.TaskGroup() as group:
        with wl.broadcast(10) as news:
            for _ in range(5):
                group.spawn(listen(news.subscribe(), setting.subscribe()))
            for number in range(10):
                setting.set(number)
                news.send(number)
                await wl.yield_now()


async def use_the_pool(rng, addresses):
    await asyncio.to_thread(wl.metrics, asyncio.get_running_loop())


ANYWHERE = [native_client, pipeline, contend, wait_on_threads, short_lines, over_tls, fan_out]
ON_THE_LOOP = [asyncio_client, asyncio_tasks, use_the_pool]


async def one_wave(rng, addresses):
    tasks = []
    for job in rng.choices(ANYWHERE + ON_THE_LOOP, k=60):
        spawn = wl.spawn_local if job in ON_THE_LOOP or rng.random() < 0.5 else wl.spawn
        tasks.append(spawn(job(random.Random(rng.random()), addresses)))
    for task in rng.sample(tasks, 20):
        await wl.yield_now()
        task.cancel()
    await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()


async def usage():
    await wl.sleep(0.5)  # For the servers to see their clients go.
    gc.collect()
    await wl.sleep(0.3)
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * resource.getpagesize()
    return {
        "MiB": resident >> 20,
        "Python blocks": sys.getallocatedblocks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
        "task cells": live_task_cells(),
    }


async def soak(seconds):
    rng, samples, waves = random.Random(1), [], 0
    with await wl.net.TcpListener.bind(HOST, 0) as listener:
        acceptor = wl.spawn(echo_natively(listener))
        server = await asyncio.start_server(echo_with_asyncio, HOST, 0)
        addresses = [listener.local_address, server.sockets[0].getsockname()]
        await wl.join(*[wl.spawn_blocking(time.sleep, 0.05) for _ in range(40)])
        for _ in range(5):
            end = wl.now() + seconds / 5
            while wl.now() < end:
                await one_wave(rng, addresses)
                waves += 1
            samples.append(await usage())
            print(f"{waves:8,} waves", samples[-1], flush=True)
        server.close()
        acceptor.cancel()
        await asyncio.wait([acceptor])
    first, last = samples[0], samples[-1]
    return [name for name, allowed in ALLOWANCE.items() if last[name] - first[name] > allowed]


if __name__ == "__main__":
    wl.on_stall(0.01, str)
    grown = wl.run(soak(float(sys.argv[1])), workers=2)
    sys.exit(f"these grew: {', '.join(grown)}" if grown else 0)
