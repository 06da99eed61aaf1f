"""Futures and wakers. asyncio's way is one of the loop's own futures, with no class around it."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from apis import Api, api_of
from trial import Figures, Trial

LAPS = 10


async def ready(api: Api, count: int) -> int:
    if api.wl:
        make = api.wl.ready
        for number in range(count):
            assert await make(number) == number
    else:
        make = asyncio.get_running_loop().create_future
        for number in range(count):
            future = make()
            future.set_result(number)
            assert await future == number
    return count


def slot_with_poll(wl: Any) -> type:
    class Slot(wl.Future):
        value = waker = None

        def poll(self, cx: Any) -> Any:
            if self.value is None:
                self.waker = cx.waker
                if self.value is None:  # Another worker may have filled it meanwhile.
                    return wl.PENDING
            return wl.Ready(self.value)

        def set_result(self, value: int) -> None:
            self.value = value
            if self.waker:
                self.waker.wake()

    return Slot


def slot_with_poll_fn(wl: Any) -> type:
    class Slot:
        def __init__(self) -> None:
            self.value, self.waker = None, wl.AtomicWaker()

        def __await__(self) -> Any:
            return wl.poll_fn(self.poll).__await__()

        def poll(self, cx: Any) -> Any:
            self.waker.register(cx.waker)
            return wl.PENDING if self.value is None else wl.Ready(self.value)

        def set_result(self, value: int) -> None:
            self.value = value
            self.waker.wake()

    return Slot


async def ring(trial: Trial, tasks: int, slot_class: Callable[[Any], type]) -> Figures:
    """A number goes round a ring of tasks, each of which waits for a slot and fills the next."""
    api = api_of(trial.runtime)
    new_slot = slot_class(api.wl) if api.wl else asyncio.get_running_loop().create_future

    async def relay(slots: list[Any], place: int) -> None:
        for _ in range(LAPS):
            number = await slots[place]
            slots[place] = new_slot()
            slots[(place + 1) % tasks].set_result(number + 1)

    async def batch() -> int:
        slots = [new_slot() for _ in range(tasks)]
        relays = [api.spawn(relay(slots, place)) for place in range(tasks)]
        await api.pause()
        slots[0].set_result(0)
        await api.join(*relays)
        assert await slots[0] == tasks * LAPS
        return tasks * LAPS

    return await trial.time(batch)


async def given_up(trial: Trial, pairs: int) -> Figures:
    """A wait for many futures fails. Each must put its value back, or else clean up."""
    api = api_of(trial.runtime)

    class Claim(api.wl.Future if api.wl else object):
        def __init__(self, is_ready: bool, undone: list[bool]) -> None:
            self.is_ready, self.undone = is_ready, undone

        def poll(self, cx: Any) -> Any:
            self.waker = cx.waker
            return api.wl.Ready(True) if self.is_ready else api.wl.PENDING

        def begin_cancel(self, message: Any) -> bool:
            return False

        def close(self) -> None:
            self.undone.append(False)

        def put_back(self, value: bool) -> bool:
            self.undone.append(value)
            return True

    def fail(cx: Any) -> None:
        raise LookupError

    async def batch() -> int:
        undone = []
        if api.wl:
            claims = [Claim(is_ready, undone) for is_ready in (True, False) * pairs]
            with contextlib.suppress(LookupError):
                await api.join(*claims, api.wl.poll_fn(fail))
        else:
            make = asyncio.get_running_loop().create_future
            claims, failure = [make() for _ in range(2 * pairs)], make()
            failure.set_exception(LookupError())
            for claim in claims[::2]:
                claim.set_result(True)
            try:
                await api.join(*claims, failure)
            except LookupError:
                undone = [False if claim.cancel() else claim.result() for claim in claims]
        assert len(undone) == 2 * pairs and set(undone) == {True, False}
        return 2 * pairs

    return await trial.time(batch)


async def poll_by_hand(api: Api, pauses: int) -> int:
    async def pause_often() -> int:
        for _ in range(pauses):
            await wl.yield_now()
        return pauses

    wl, wakes = api.wl, []
    future = wl.into_future(pause_often())
    cx = wl.Context(wl.Waker.from_fn(lambda: wakes.append(True)))
    while (answer := future.poll(cx)) is wl.PENDING:
        pass
    assert answer.value == len(wakes) == pauses
    return pauses


async def own_waker(api: Api, count: int) -> int:
    wl, wakes = api.wl, []
    vtable = wl.RawWakerVTable(
        lambda data: wl.RawWaker(data, vtable), wakes.append, wakes.append, id
    )
    waker, latest = wl.Waker.from_raw(wl.RawWaker("data", vtable)), wl.AtomicWaker()
    for _ in range(count):
        latest.register(waker.clone())
        latest.take().wake_by_ref()
        assert not waker.will_wake(wl.Waker.noop())
    assert len(wakes) == count
    return count
