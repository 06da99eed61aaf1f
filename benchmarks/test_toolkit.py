"""The toolkit's pieces, beside asyncio's and trio's equivalents.

Each job returns how many operations it did.
"""

import asyncio
import contextlib
import math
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
SUBSCRIBERS, BROADCASTS = 100, 200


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


async def nothing():
    pass


class QueueHub:
    """A broadcast, as programs make one: a queue for each subscriber."""

    def __init__(self, open_channel):
        self.open_channel, self.sends = open_channel, []

    def subscribe(self):
        send, receive = self.open_channel()
        self.sends.append(send)
        return receive

    def send(self, message):
        for send in self.sends:
            send(message)


def asyncio_mailbox():
    queue = asyncio.Queue()
    return queue.put_nowait, queue.get


def trio_mailbox():
    sender, receiver = trio.open_memory_channel(math.inf)
    return sender.send_nowait, receiver.receive


class WakeloopHub:
    def __init__(self):
        self.news = wl.broadcast(CAPACITY)
        self.send = self.news.send

    def subscribe(self):
        return self.news.subscribe().recv


class Api:
    def __init__(self, runtime):
        self.runtime = runtime
        if runtime == "trio":
            self.hub, self.in_thread = partial(QueueHub, trio_mailbox), trio.to_thread.run_sync
            self.together, self.channel, self.lock = in_a_nursery, trio_channel, trio.Lock
            self.first, self.in_time, self.pause = (
                trio_first,
                trio_in_time,
                trio.lowlevel.checkpoint,
            )
        elif runtime == NATIVE:
            self.hub, self.in_thread = WakeloopHub, wl.spawn_blocking
            self.together, self.channel, self.lock = in_tasks, wakeloop_channel, wl.Lock
            self.first, self.in_time, self.pause = wakeloop_first, wakeloop_in_time, wl.yield_now
        else:
            self.hub, self.in_thread = partial(QueueHub, asyncio_mailbox), asyncio.to_thread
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


async def group_child(api):
    open_group = {"trio": lambda: trio.open_nursery(), NATIVE: wl.TaskGroup}
    for _ in range(200):
        async with open_group.get(api.runtime, asyncio.TaskGroup)() as group:
            if api.runtime == "trio":
                for _ in range(100):
                    group.start_soon(nothing)
            else:
                start = group.spawn if api.runtime == NATIVE else group.create_task
                for _ in range(100):
                    start(nothing())
    return 20_000


async def scope(api):
    """The usual life of a timeout: entered, and left long before it is due."""
    timeout = wl.timeout if api.runtime == NATIVE else asyncio.timeout
    for _ in range(200):
        for _ in range(100):
            if api.runtime == "trio":
                with trio.fail_after(30):
                    pass
            else:
                async with timeout(30):
                    pass
        await api.pause()
    return 20_000


async def broadcast(api):
    """Each message finds all the subscribers waiting."""
    hub, heard = api.hub(), []

    async def listen(receive):
        for _ in range(BROADCASTS):
            heard.append(await receive())

    async def announce():
        for number in range(BROADCASTS):
            await api.pause()
            hub.send(number)
            while len(heard) < SUBSCRIBERS * (number + 1):
                await api.pause()

    await api.together(*[partial(listen, hub.subscribe()) for _ in range(SUBSCRIBERS)], announce)
    return BROADCASTS


async def blocking_call(api):
    async def call_often():
        for _ in range(500):
            await api.in_thread(int)

    await api.together(*[call_often] * 10)
    return 5000


JOBS = {
    "channel message": channel,
    "select of two channels": select,
    "wait under a timeout": timeout,
    "timeout scope": scope,
    "child of a task group": group_child,
    "contended lock": lock,
    "broadcast to 100": broadcast,
    "call on a thread": blocking_call,
}


@pytest.mark.parametrize("runtime", EVERY_RUNTIME)
@pytest.mark.parametrize("row", JOBS)
def test_toolkit(race, row, runtime):
    race("toolkit", row, runtime, partial(JOBS[row], Api(runtime)))
