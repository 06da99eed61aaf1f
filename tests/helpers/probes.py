"""Children that show what was done to them, and small helpers."""

import asyncio
import contextlib

from support import settle

import wakeloop as wl
from wakeloop.runtime.runtime import executor_is_running

NOBODY = wl.Context(wl.Waker.noop())


class Forgetful(wl.Future):
    def poll(self, cx):
        return wl.PENDING


class Sleeper:
    """`run()` waits for ever, and has a `finally` block that takes several turns."""

    started = cleaned_up = False

    async def run(self):
        self.started = True
        try:
            await wl.pending()
        finally:
            for _ in range(3):
                await wl.yield_now()
            self.cleaned_up = True


def start(awaitable):
    """A task of the kind that this thread has."""
    if executor_is_running():
        return wl.spawn(awaitable)
    return asyncio.ensure_future(awaitable)


async def started(awaitable):
    task = start(awaitable)
    await settle()
    return task


async def cancel_and_wait(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def take(receiver):
    return await receiver.recv()


async def fail(error, turns=0):
    for _ in range(turns):
        await wl.yield_now()
    raise error


async def fail_in_cleanup(error):
    try:
        await wl.pending()
    finally:
        raise error


async def in_a_group(*children):
    async with wl.TaskGroup() as group:
        for child in children:
            group.spawn(child)


async def in_an_unordered(*children):
    async with wl.Unordered(children) as results:
        while True:
            await anext(results)


OWNERS = {
    "join": wl.join,
    "select": wl.select,
    "timeout": lambda *children: wl.timeout(1000, wl.select(*children)),
    "TaskGroup": in_a_group,
    "Unordered": in_an_unordered,
}


async def greedy():
    while True:
        await wl.ready(None)


def drain(receiver):
    messages = []
    with contextlib.suppress(wl.ChannelEmpty, wl.ChannelClosed):
        while True:
            messages.append(receiver.try_recv())
    return messages


def recorder():
    """A context, and a list that grows by one for each wake."""
    wakes = []
    return wl.Context(wl.Waker.from_fn(lambda: wakes.append("woken"))), wakes
