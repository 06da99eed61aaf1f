"""Batches of work for tasks and the toolkit, in any API. Most have a twin in tokio/src/tasks.rs."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from apis import Api, AsyncFunction, api_of
from trial import Figures, Trial


async def time_in_api(batch: Callable[..., Awaitable[int]], trial: Trial, *size: int) -> Figures:
    return await trial.time(partial(batch, api_of(trial.runtime), *size))


async def nothing() -> None:
    pass


async def switch(api: Api, tasks: int = 100, turns: int = 200) -> int:
    async def take_turns(pause: AsyncFunction = api.pause) -> None:
        for _ in range(turns):
            await pause()
        finished.append(True)

    finished = []
    await api.together([take_turns] * tasks)
    assert len(finished) == tasks
    return tasks * turns


async def run_empty_tasks(run_all: AsyncFunction, tasks: int) -> int:
    """Only the last leaves a mark, so that the rest time nothing but the runtime."""

    async def last() -> None:
        finished.append(True)

    finished = []
    await run_all([nothing] * (tasks - 1) + [last])
    assert finished
    return tasks


def spawn(api: Api, tasks: int = 500) -> Awaitable[int]:
    return run_empty_tasks(api.together, tasks)


def group_child(api: Api, tasks: int = 100) -> Awaitable[int]:
    return run_empty_tasks(api.in_group, tasks)


async def sleep(api: Api, tasks: int = 4000) -> int:
    """With thousands of sleepers, the loop is seldom idle."""

    async def nap(seconds: float) -> None:
        for _ in range(5):
            await api.sleep(seconds)

    start = time.monotonic()
    await api.together([partial(nap, 0.001 + index % 97 / 100_000) for index in range(tasks)])
    assert time.monotonic() - start > 0.002  # Some loops wake early.
    return tasks * 5


async def pass_numbers(api: Api, count: int, send: AsyncFunction, receive: AsyncFunction) -> int:
    async def consume() -> None:
        for number in range(count):
            assert await receive() == number

    async def produce() -> None:
        for number in range(count):
            await send(number)

    await api.together([consume, produce])
    return count


async def channel(api: Api, capacity: int = 16, messages: int = 5000) -> int:
    return await pass_numbers(api, messages, *api.channel(capacity))


async def select(api: Api, channels: int = 2, messages: int = 500) -> int:
    """Each message comes by the last of the channels, which holds one."""
    sends, receives = zip(*[api.channel(1) for _ in range(channels)], strict=True)
    return await pass_numbers(api, messages, sends[-1], partial(api.first, *receives))


async def timeout(api: Api, messages: int = 1000) -> int:
    """Each message is waited for under a limit, which is never reached."""
    send, receive = api.channel(1)
    return await pass_numbers(api, messages, send, partial(api.in_time, receive))


async def lock(api: Api, tasks: int = 50, visits: int = 50, permits: int = 1) -> int:
    """Every visit finds the lock held, and lets the others run while it holds it."""
    shared = api.lock() if permits == 1 else api.toolkit.Semaphore(permits)

    async def contend() -> None:
        for _ in range(visits):
            async with shared:
                await api.pause()
        finished.append(True)

    finished = []
    await api.together([contend] * tasks)
    assert len(finished) == tasks and not shared.locked()
    return tasks * visits


async def thread_call(api: Api, tasks: int = 10, calls: int = 50) -> int:
    async def call_often() -> None:
        for _ in range(calls):
            assert await api.in_thread(int) == 0

    await api.together([call_often] * tasks)
    return tasks * calls
