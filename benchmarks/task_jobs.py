"""Jobs for the scheduler and its timers. Each returns how many operations it did.

Those that take `api` run on asyncio's functions or on wakeloop's, whichever they are given.
"""

import asyncio
import functools
import threading
from types import SimpleNamespace

import wakeloop as wl

ASYNCIO = SimpleNamespace(
    spawn=asyncio.create_task, pause=functools.partial(asyncio.sleep, 0), sleep=asyncio.sleep
)
WAKELOOP = SimpleNamespace(spawn=wl.spawn, pause=wl.yield_now, sleep=wl.sleep)


async def take_turns(pause, turns):
    for _ in range(turns):
        await pause()


async def nap(sleep, index):
    for _ in range(10):
        await sleep(0.001 + index % 97 / 100_000)


async def nothing():
    pass


async def await_all(tasks):
    for task in tasks:
        await task


async def switch(api, tasks=100):
    await await_all([api.spawn(take_turns(api.pause, 100_000 // tasks)) for _ in range(tasks)])
    return 100_000


async def spawn(api, at_once=500, total=50_000):
    for _ in range(total // at_once):
        await await_all([api.spawn(nothing()) for _ in range(at_once)])
    return total


async def sleep(api):
    await await_all([api.spawn(nap(api.sleep, index)) for index in range(4000)])
    return 40_000


async def relay():
    """Two tasks pass a baton through futures, so that each turn of the loop has one step."""
    loop = asyncio.get_running_loop()
    batons = {"left": loop.create_future(), "right": loop.create_future()}

    async def runner(mine, theirs):
        for _ in range(20_000):
            await batons[mine]
            batons[mine] = loop.create_future()
            batons[theirs].set_result(None)

    batons["left"].set_result(None)
    await asyncio.gather(runner("left", "right"), runner("right", "left"))
    return 40_000


async def callbacks():
    loop = asyncio.get_running_loop()
    for _ in range(500):
        for number in range(200):
            loop.call_soon(abs, number)
        await asyncio.sleep(0)
    return 100_000


async def from_a_thread():
    loop, finished = asyncio.get_running_loop(), asyncio.Event()

    def send():
        for number in range(50_000):
            loop.call_soon_threadsafe(abs, number)
        loop.call_soon_threadsafe(finished.set)

    thread = threading.Thread(target=send)
    thread.start()
    await finished.wait()
    thread.join()
    return 50_000


async def timers(at_once):
    loop = asyncio.get_running_loop()
    for index in range(at_once):
        loop.call_later(index * 7919 % 10_007 / 1e6, int)
    await asyncio.sleep(0.011)
    return at_once


async def in_a_nursery(count, function, *args):
    import trio

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(function, *args)


async def trio_switch():
    import trio

    await in_a_nursery(100, take_turns, trio.lowlevel.checkpoint, 200)
    return 20_000


async def trio_spawn():
    for _ in range(20):
        await in_a_nursery(500, nothing)
    return 10_000


async def trio_sleep():
    import trio

    async with trio.open_nursery() as nursery:
        for index in range(4000):
            nursery.start_soon(nap, trio.sleep, index)
    return 40_000
