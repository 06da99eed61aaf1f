"""The channel, select, timeout and a contended lock, beside asyncio's and trio's equivalents.

Each job returns how many operations it did.
"""

import asyncio
import contextlib
from functools import partial

import pytest
from runtimes import EVERY_RUNTIME, NATIVE

import wakeloop as wl

with contextlib.suppress(ImportError):
    import trio

MESSAGES, CAPACITY = 50_000, 16
RACES = 5000
WAITS = 20_000
CONTENDERS, VISITS = 50, 400


async def in_tasks(*jobs):
    await asyncio.gather(*[job() for job in jobs])


async def in_a_nursery(*jobs):
    async with trio.open_nursery() as nursery:
        for job in jobs:
            nursery.start_soon(job)


def asyncio_channel(capacity):
    queue = asyncio.Queue(capacity)
    return queue.put, queue.get


def wakeloop_channel(capacity):
    sender, receiver = wl.channel(capacity)
    return sender.send, receiver.recv


def trio_channel(capacity):
    sender, receiver = trio.open_memory_channel(capacity)
    return sender.send, receiver.receive


async def asyncio_first(*receives):
    tasks = [asyncio.create_task(receive()) for receive in receives]
    done, losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for loser in losers:
        loser.cancel()
    return done.pop().result()


async def wakeloop_first(*receives):
    return (await wl.select(*[receive() for receive in receives]))[1]


async def trio_first(*receives):
    results = []

    async def compete(receive):
        results.append(await receive())
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for receive in receives:
            nursery.start_soon(compete, receive)
    return results[0]


async def asyncio_in_time(receive):
    async with asyncio.timeout(60):
        return await receive()


def wakeloop_in_time(receive):
    return wl.timeout(60, receive())


async def trio_in_time(receive):
    with trio.fail_after(60):
        return await receive()


class Api:
    def __init__(self, runtime):
        if runtime == "trio":
            self.together, self.channel, self.lock = in_a_nursery, trio_channel, trio.Lock
            self.first, self.in_time, self.pause = (
                trio_first,
                trio_in_time,
                trio.lowlevel.checkpoint,
            )
        elif runtime == NATIVE:
            self.together, self.channel, self.lock = in_tasks, wakeloop_channel, wl.Lock
            self.first, self.in_time, self.pause = wakeloop_first, wakeloop_in_time, wl.yield_now
        else:
            self.together, self.channel, self.lock = in_tasks, asyncio_channel, asyncio.Lock
            self.first, self.in_time = asyncio_first, asyncio_in_time
            self.pause = partial(asyncio.sleep, 0)


async def stream(api, count, send, receive):
    async def produce():
        for number in range(count):
            await send(number)

    async def consume():
        for number in range(count):
            assert await receive() == number

    await api.together(consume, produce)
    return count


async def channel(api):
    return await stream(api, MESSAGES, *api.channel(CAPACITY))


async def select(api):
    """Each message comes by the second of two channels, which holds one."""
    (_, silent), (send, receive) = api.channel(1), api.channel(1)
    return await stream(api, RACES, send, partial(api.first, silent, receive))


async def timeout(api):
    """Each message is waited for under a limit, which is never reached."""
    send, receive = api.channel(1)
    return await stream(api, WAITS, send, partial(api.in_time, receive))


async def lock(api):
    """Every visit finds the lock held, and lets the others run while it holds it."""
    shared = api.lock()

    async def contend():
        for _ in range(VISITS):
            async with shared:
                await api.pause()

    await api.together(*[contend] * CONTENDERS)
    return CONTENDERS * VISITS


JOBS = {
    "channel message": channel,
    "select of two channels": select,
    "wait under a timeout": timeout,
    "contended lock": lock,
}


@pytest.mark.parametrize("runtime", EVERY_RUNTIME)
@pytest.mark.parametrize("row", JOBS)
def test_toolkit(race, row, runtime):
    race("toolkit", row, runtime, partial(JOBS[row], Api(runtime)))
