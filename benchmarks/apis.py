"""asyncio's API, trio's and wakeloop's own under the same names, so that a job is written once.

A process imports only the runtime that it measures.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from runtimes import NATIVE

AsyncFunction = Callable[..., Awaitable[Any]]
Channel = tuple[AsyncFunction, AsyncFunction]  # Its send and its receive.

DISTANT_LIMIT = 60


class Api:
    """asyncio's. Where the APIs differ in shape, a job asks whether there is a `wl`."""

    wl: Any = None

    def __init__(self) -> None:
        self.spawn, self.sleep = asyncio.create_task, asyncio.sleep
        self.pause, self.lock = partial(asyncio.sleep, 0), asyncio.Lock
        self.in_thread, self.join, self.toolkit = asyncio.to_thread, asyncio.gather, asyncio

    async def together(self, functions: list[AsyncFunction]) -> None:
        for task in [self.spawn(function()) for function in functions]:
            await task

    async def in_group(self, functions: list[AsyncFunction]) -> None:
        async with asyncio.TaskGroup() as group:
            for function in functions:
                group.create_task(function())

    def channel(self, capacity: int) -> Channel:
        queue = asyncio.Queue(capacity)
        return queue.put, queue.get

    async def first(self, *receives: AsyncFunction) -> Any:
        tasks = [asyncio.create_task(receive()) for receive in receives]
        done, losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for loser in losers:
            loser.cancel()
        return done.pop().result()

    async def in_time(self, receive: AsyncFunction) -> Any:
        async with asyncio.timeout(DISTANT_LIMIT):
            return await receive()


class NativeApi(Api):
    def __init__(self) -> None:
        import wakeloop as wl

        self.wl, self.spawn, self.sleep = wl, wl.spawn, wl.sleep
        self.pause, self.lock, self.in_thread = wl.yield_now, wl.Lock, wl.spawn_blocking
        self.join, self.toolkit = wl.join, wl

    async def in_group(self, functions: list[AsyncFunction]) -> None:
        async with self.wl.TaskGroup() as group:
            for function in functions:
                group.spawn(function())

    def channel(self, capacity: int) -> Channel:
        sender, receiver = self.wl.channel(capacity)
        return sender.send, receiver.recv

    async def first(self, *receives: AsyncFunction) -> Any:
        return (await self.wl.select(*[receive() for receive in receives]))[1]

    def in_time(self, receive: AsyncFunction) -> Awaitable[Any]:
        return self.wl.timeout(DISTANT_LIMIT, receive())


class TrioApi(Api):
    def __init__(self) -> None:
        import trio

        self.trio, self.sleep, self.pause = trio, trio.sleep, trio.lowlevel.checkpoint
        self.lock, self.in_thread = trio.Lock, trio.to_thread.run_sync

    async def in_group(self, functions: list[AsyncFunction]) -> None:
        async with self.trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)

    together = in_group

    def channel(self, capacity: int) -> Channel:
        sender, receiver = self.trio.open_memory_channel(capacity)
        return sender.send, receiver.receive

    async def first(self, *receives: AsyncFunction) -> Any:
        results = []

        async def compete(receive: AsyncFunction) -> None:
            results.append(await receive())
            nursery.cancel_scope.cancel()

        async with self.trio.open_nursery() as nursery:
            for receive in receives:
                nursery.start_soon(compete, receive)
        return results[0]

    async def in_time(self, receive: AsyncFunction) -> Any:
        with self.trio.fail_after(DISTANT_LIMIT):
            return await receive()


def api_of(runtime: str) -> Api:
    return {NATIVE: NativeApi, "trio": TrioApi}.get(runtime, Api)()
