"""Tasks, timers and the owners of tasks, as they succeed and as they fail."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any

from apis import DISTANT_LIMIT, Api


async def same(value: int) -> int:
    return value


async def same_after_a_pause(api: Api, value: int) -> int:
    await api.pause()
    return value


async def fail_after_a_pause(api: Api) -> None:
    await api.pause()
    raise LookupError


class Sleepers:
    """Coroutines that wait to be cancelled."""

    def __init__(self, api: Api, count: int) -> None:
        self.api, self.count, self.begun, self.ended = api, count, [], []
        self.all_asleep = api.toolkit.Event()

    async def sleep(self) -> None:
        self.begun.append(True)
        if len(self.begun) == self.count:
            self.all_asleep.set()
        try:
            await self.api.sleep(DISTANT_LIMIT)
        finally:
            self.ended.append(True)

    async def wait(self) -> None:
        await self.all_asleep.wait()

    async def wait_and_fail(self) -> None:
        await self.all_asleep.wait()
        raise LookupError


async def cancel_and_wait(tasks: list[Any]) -> None:
    for task in tasks:
        task.cancel()
    for task in tasks:
        try:
            await task
        except asyncio.CancelledError:
            continue


# Tasks.


async def spawn_local(api: Api, tasks: int) -> int:
    spawn = api.wl.spawn_local if api.wl else api.spawn
    for number, task in enumerate([spawn(same(number)) for number in range(tasks)]):
        assert await task == number
    return tasks


async def done_callbacks(api: Api, tasks: int) -> int:
    results = []

    def collect(task: Any) -> None:
        results.append(task.result())

    for number in range(tasks):
        task = api.spawn(same(number))
        if api.wl:
            task.call_when_done(collect)
        else:
            task.add_done_callback(collect)
    while len(results) < tasks:
        await api.pause()
    assert sum(results) == sum(range(tasks))
    return tasks


async def task_methods(api: Api, count: int) -> int:
    """What a library such as anyio asks of the running task."""
    for _ in range(count):
        task = api.toolkit.current_task()
        task.set_name("job")
        task.add_done_callback(print)
        assert task.remove_done_callback(print) == 1
        assert task.get_name() == "job" and task.get_coro() and task.get_loop()
        assert not (task.done() or task.cancelled() or task.cancelling() or task.uncancel())
    return count


async def failing_tasks(api: Api, tasks: int) -> int:
    for task in [api.spawn(fail_after_a_pause(api)) for _ in range(tasks)]:
        with contextlib.suppress(LookupError):
            await task
        assert type(task.exception()) is LookupError
    return tasks


async def cancel_tasks(api: Api, tasks: int) -> int:
    sleepers = Sleepers(api, tasks)
    handles = [api.spawn(sleepers.sleep()) for _ in range(tasks)]
    await sleepers.wait()
    await cancel_and_wait(handles)
    assert len(sleepers.ended) == tasks
    return tasks


async def uncancellable(api: Api, count: int) -> int:
    protect = api.wl.uncancellable if api.wl else asyncio.shield
    for number in range(count):
        assert await protect(same_after_a_pause(api, number)) == number
    return count


# Time. A deadline that has passed leaves only the runtime's own work to be timed.


async def sleep_until(api: Api, tasks: int) -> int:
    async def nap() -> bool:
        if api.wl:
            await api.wl.sleep_until(deadline)
        else:
            await asyncio.sleep(deadline - now())
        return now() > deadline - 0.002  # Some loops wake early.

    now = api.wl.now if api.wl else time.monotonic
    deadline = now() + 0.003
    assert all(await api.join(*[nap() for _ in range(tasks)]))
    return tasks


async def interval(api: Api, tasks: int, ticks: int = 10, period: float = 1e-7) -> int:
    async def tick_often() -> float:
        if api.wl:
            ticker = api.wl.interval(period)
            times = [await anext(ticker) for _ in range(ticks)]
        else:
            start = time.monotonic()
            times = [start + period * (tick + 1) for tick in range(ticks)]
            for due in times:
                await asyncio.sleep(due - time.monotonic())
        return times[-1] - times[0]

    assert min(await api.join(*[tick_often() for _ in range(tasks)])) > 0
    return tasks * ticks


async def timeout_block(api: Api, count: int) -> int:
    timeout = api.toolkit.timeout
    for _ in range(count):
        async with timeout(DISTANT_LIMIT) as scope:
            pass
        assert not scope.expired()
    return count


async def timeout_moved(api: Api, moves: int) -> int:
    async with api.toolkit.timeout(DISTANT_LIMIT) as scope:
        first = scope.when()
        for _ in range(moves):
            scope.reschedule(scope.when() + 1)
        assert round(scope.when() - first) == moves
    return moves


async def timeout_expires(api: Api, tasks: int, is_block: bool) -> int:
    def never() -> Awaitable[None]:
        return api.wl.pending() if api.wl else asyncio.get_running_loop().create_future()

    async def give_up() -> bool:
        try:
            if api.wl and not is_block:
                await api.wl.timeout(0, never())
            else:
                async with api.toolkit.timeout(0):
                    await never()
        except TimeoutError:
            return True
        return False

    assert all(await api.join(*[give_up() for _ in range(tasks)]))
    return tasks


# Owners.


async def join(api: Api, children: int) -> int:
    assert list(await api.join(*map(same, range(children)))) == list(range(children))
    return children


async def join_fails(api: Api, children: int) -> int:
    """`gather` leaves the other children running, so asyncio's way must cancel them."""
    sleepers = Sleepers(api, children)
    others = [sleepers.sleep() for _ in range(children)]
    others = others if api.wl else list(map(api.spawn, others))
    try:
        await api.join(*others, sleepers.wait_and_fail())
    except LookupError:
        if not api.wl:
            await cancel_and_wait(others)
    assert len(sleepers.ended) == children
    return children


async def select_losers(api: Api, losers: int) -> int:
    sleepers = Sleepers(api, losers)
    children = [*[sleepers.sleep() for _ in range(losers)], sleepers.wait()]
    if api.wl:
        await api.wl.select(*children)
    else:
        tasks = list(map(api.spawn, children))
        _, left = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await cancel_and_wait(list(left))
    assert len(sleepers.ended) == losers
    return losers


async def group_fails(api: Api, children: int) -> int:
    sleepers = Sleepers(api, children)
    try:
        async with api.toolkit.TaskGroup() as group:
            spawn = group.spawn if api.wl else group.create_task
            for _ in range(children):
                spawn(sleepers.sleep())
            spawn(sleepers.wait_and_fail())
    except* LookupError:
        pass
    assert len(sleepers.ended) == children
    return children


async def group_cancelled(api: Api, children: int) -> int:
    sleepers = Sleepers(api, children)
    async with api.toolkit.TaskGroup() as group:
        spawn = group.spawn_local if api.wl else group.create_task
        tasks = [spawn(sleepers.sleep()) for _ in range(children)]
        await sleepers.wait()
        for each in [group] if api.wl else tasks:
            each.cancel()
    assert len(sleepers.ended) == children
    return children


async def unordered(api: Api, children: int) -> int:
    jobs = [same(number) for number in range(children)]
    if api.wl:
        async with api.wl.Unordered(jobs) as results:
            found = [result async for result in results]
    else:
        found = [await result for result in asyncio.as_completed(jobs)]
    assert sum(found) == sum(range(children))
    return children


async def unordered_with_a_limit(api: Api, limit: int, children: int = 500) -> int:
    """asyncio's way is a fixed number of tasks that share the jobs, so it needs none for each."""
    jobs = (same_after_a_pause(api, number) for number in range(children))
    if api.wl:
        async with api.wl.Unordered(jobs, limit=limit) as results:
            found = [result async for result in results]
    else:

        async def take_jobs() -> None:
            for job in jobs:
                await queue.put(await job)

        queue = asyncio.Queue(limit)
        takers = api.join(*[take_jobs() for _ in range(limit)])
        found = [await queue.get() for _ in range(children)]
        await takers
    assert sum(found) == sum(range(children))
    return children


async def unordered_left_early(api: Api, children: int) -> int:
    sleepers = Sleepers(api, children)
    if api.wl:
        results = api.wl.Unordered([sleepers.wait()])
        for _ in range(children):
            results.push(sleepers.sleep())
        await anext(results)
        await results.aclose()
    else:
        tasks = [api.spawn(sleepers.sleep()) for _ in range(children)]
        await next(iter(asyncio.as_completed([*tasks, sleepers.wait()])))
        await cancel_and_wait(tasks)
    assert len(sleepers.ended) == children
    return children
